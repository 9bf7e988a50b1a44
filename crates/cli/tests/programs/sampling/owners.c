/* Spends its time in calls that do nothing, or in the allocator. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

__attribute__((noipa)) void nothing(void) {}

__attribute__((noipa)) void call(void) {
    for (int index = 0; index < 10000; index++) nothing();
}

/* `calloc` has to clear the block, which takes far longer than recording it. */
__attribute__((noipa)) void allocate(size_t size) {
    for (int index = 0; index < 1000; index++) {
        void *volatile block = calloc(1, size);
        free(block);
    }
}

int main(int argc, char **argv) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;) argc > 1 ? allocate(atoi(argv[1])) : call();
}
