// With -DLIBRARY, a library that computes for 200 ms, on the caller's thread and on one of its own. Without, a program
// whose `main` ends in a tail call of it, or with -DSLEEP, sleeps after it. -DHOOKED moves the computing
// into a function of its own.
#include <pthread.h>
#include <time.h>
#include <unistd.h>

int work(void);

#ifdef LIBRARY
static volatile long sum;

static inline __attribute__((always_inline)) void compute(void) {
    for (struct timespec used = {0}; used.tv_sec == 0 && used.tv_nsec < 200000000;) {
        for (int step = 0; step < 100000; step++) sum += step;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
}

#ifdef HOOKED
__attribute__((noinline)) void hooked(void) { compute(); }
#define compute hooked
#endif

void *help(void *unused) {
    compute();
    return unused;
}

int work(void) {
    pthread_t helper;
    pthread_create(&helper, NULL, help, NULL);
    compute();
    return pthread_join(helper, NULL) != 0;
}
#elif defined SLEEP
int main(void) { return work() + usleep(500000); }
#else
int main(void) { return work(); }
#endif
