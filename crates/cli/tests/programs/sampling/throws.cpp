// Throws a known number of each type from each place.
#include <exception>
#include <stdexcept>
#include <thread>
#include <vector>

#define OWN_FRAME extern "C" __attribute__((noinline))

namespace shop {
template <typename T> struct Missing {};
}

OWN_FRAME void parse() { throw std::runtime_error("bad"); }
OWN_FRAME void validate() { throw std::runtime_error("worse"); }
OWN_FRAME void find() { throw shop::Missing<int>(); }
OWN_FRAME void count() { throw 7; }
OWN_FRAME void look_past_the_end() { (void)std::vector<int>().at(1); }

OWN_FRAME void pass_on() {
    try {
        find();
    } catch (...) {
        throw;
    }
}

OWN_FRAME void throw_stored() { std::rethrow_exception(std::make_exception_ptr(2.5)); }

OWN_FRAME void repeat(int times, void (*work)()) {
    for (int index = 0; index < times; index++) {
        try {
            work();
        } catch (...) {
            continue;
        }
        std::terminate();
    }
}

int main() {
    std::thread other(repeat, 300, parse);
    repeat(20, validate);
    repeat(5, count);
    repeat(4, pass_on);
    repeat(3, throw_stored);
    repeat(2, look_past_the_end);
    other.join();
}
