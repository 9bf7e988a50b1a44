/* Calls beat() once a millisecond, and is killed right after the last. Usage: beat BEATS */
#include <signal.h>
#include <stdlib.h>
#include <time.h>

__attribute__((noinline)) void beat(void) { __asm__ volatile(""); }

int main(int argc, char **argv) {
    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    for (long left = argc == 2 ? atol(argv[1]) : 0; left > 0; left--) {
        due.tv_nsec += 1000000;
        due.tv_sec += due.tv_nsec / 1000000000;
        due.tv_nsec %= 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        beat();
    }
    raise(SIGKILL);
}
