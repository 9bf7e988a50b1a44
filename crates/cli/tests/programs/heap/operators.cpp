// Every form of new and delete, as a program or as a plugin. Build with -O0 -std=c++17.
#include <cassert>
#include <cstdint>
#include <cstdlib>
#include <new>

static const std::align_val_t alignment{128};
static const std::size_t size = 256;

// Twelve blocks of 256 bytes, none kept.
static void paired() {
    operator delete(operator new(size));
    operator delete[](operator new[](size));
    operator delete(operator new(size), size);
    operator delete[](operator new[](size), size);
    operator delete(operator new(size, std::nothrow), std::nothrow);
    operator delete[](operator new[](size, std::nothrow), std::nothrow);
    operator delete(operator new(size, alignment), alignment);
    operator delete[](operator new[](size, alignment), alignment);
    operator delete(operator new(size, alignment), size, alignment);
    operator delete[](operator new[](size, alignment), size, alignment);
    operator delete(operator new(size, alignment, std::nothrow), alignment, std::nothrow);
    operator delete[](operator new[](size, alignment, std::nothrow), alignment, std::nothrow);
}

// One block of 256 bytes, kept.
static void kept() { assert(reinterpret_cast<std::uintptr_t>(operator new(size, alignment)) % 128 == 0); }

static void failing() {
    static int calls;
    volatile std::size_t too_much = SIZE_MAX / 4;
    assert(!operator new(too_much, std::nothrow));
    std::set_new_handler([] {
        if (++calls == 2)
            std::set_new_handler(nullptr);
    });
    try {
        operator delete(operator new(too_much));
        std::abort();
    } catch (const std::bad_alloc &) {
        assert(calls == 2);
    }
}

extern "C" void run(int may_fail) {
    paired();
    kept();
    if (may_fail)
        failing();
}

int main(int argc, char **) { run(argc > 1); }
