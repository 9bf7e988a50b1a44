// Linked with linked.c, and with its own copies of the C++ library and the unwinder.
#include <new>

void kept() {
    delete new long;
    new (std::nothrow) char[40];
}

int main() {
    kept();
    try {
        new char[1ul << 40];
    } catch (const std::bad_alloc &) {
        return 0;
    }
    return 1;
}
