// `load` makes 20,000 allocations, and each of 100 calls of `request` makes 2.
// With -DEXTRA it makes 3. `wait_for_disk` sleeps for as many milliseconds as the argument says.
#include <stdlib.h>
#include <unistd.h>

void *volatile block;

void load(void) {
    for (int i = 0; i < 20000; i++)
        free(block = malloc(16));
}

void request(void) {
    free(block = malloc(32));
    free(block = malloc(64));
#ifdef EXTRA
    free(block = malloc(8));
#endif
}

void wait_for_disk(int ms) {
    usleep(ms * 1000);
}

int main(int argc, char **argv) {
    load();
    for (int i = 0; i < 100; i++)
        request();
    if (argc > 1)
        wait_for_disk(atoi(argv[1]));
#ifdef STATUS
    return STATUS;
#endif
}
