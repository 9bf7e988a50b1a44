/* Right answer: with the argument N, left and right are each called 2^N - 1 times, every call by a
   path of its own. */
#include <stdlib.h>

void right(int depth);

__attribute__((noinline)) void left(int depth) {
    if (depth > 1) {
        left(depth - 1);
        right(depth - 1);
    }
}

__attribute__((noinline)) void right(int depth) {
    if (depth > 1) {
        left(depth - 1);
        right(depth - 1);
    }
}

int main(int argc, char **argv) {
    int depth = argc > 1 ? atoi(argv[1]) : 10;
    left(depth);
    right(depth);
    return 0;
}
