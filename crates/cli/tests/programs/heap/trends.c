/* One line leaks, beside others that only hold memory. The argument multiplies all sizes. */
#include <stdlib.h>
#include <time.h>

enum { ROUNDS = 400, SLOTS = 40 };
void *volatile kept;

__attribute__((noinline)) void warm_up(size_t unit) {
    for (int block = 0; block < 1000; block++) kept = malloc(unit); // warm
}

__attribute__((noinline)) void serve(int round, size_t unit) {
    static void *cache[SLOTS], *log;
    free(cache[round % SLOTS]);
    cache[round % SLOTS] = malloc(8 * unit); // cache
    free(kept = malloc(50 * unit)); // scratch
    kept = malloc(unit); // leak
    if (round < 20) log = realloc(log, round + 1); // log
}

int main(int argc, char **argv) {
    size_t unit = atol(argv[1]);
    struct timespec time;
    warm_up(unit);
    /* Each round has its own time, so that a late one is made up for. */
    clock_gettime(CLOCK_MONOTONIC, &time);
    for (int round = 0; round < ROUNDS; round++) {
        serve(round, unit); // call
        time.tv_nsec += 3000000;
        time.tv_sec += time.tv_nsec / 1000000000, time.tv_nsec %= 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
    }
}
