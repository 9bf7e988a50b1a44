// Allocates only through the standard library, and throws 25 times.
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

struct Refused {};
using Shelves = std::map<std::string, std::vector<std::string>>;

__attribute__((noinline)) void stock(Shelves &shelves, std::map<std::string, std::string> &, int number) {
    if (number % 4 == 0) throw Refused();
    auto &shelf = shelves[std::to_string(number)]; // node
    shelf.reserve(10); // room
    asm volatile("");
}

int main() {
    Shelves shelves;
    std::map<std::string, std::string> unused;
    for (int number = 0; number < 100; number++) {
        try {
            stock(shelves, unused, number); // call
        } catch (Refused) {
        }
    }
}
