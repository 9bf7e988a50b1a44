/* Producers that keep their own account. Usage: stress LEDGER SEED THREADS CALLS
 * Each thread makes CALLS calls to step0..step7 in a seeded order. After each returns, it stores the
 * count (high 40 bits) and a checksum of the order (low 24) in its line of LEDGER, a shared file that
 * outlives a kill. A line is 8 words: the thread's id, then that word. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define UNTRACED __attribute__((no_instrument_function))
#define STEP(n) __attribute__((noinline)) void step##n(void) { __asm__ volatile(""); }
STEP(0) STEP(1) STEP(2) STEP(3) STEP(4) STEP(5) STEP(6) STEP(7)
static void (*const steps[])(void) = {step0, step1, step2, step3, step4, step5, step6, step7};

static volatile uint64_t *ledger;
static uint64_t seed, calls;

UNTRACED static void *produce(void *argument) {
    uint64_t index = (uintptr_t)argument, state = seed * 64 + index, checksum = 0;
    ledger[index * 8] = gettid();
    for (uint64_t count = 1; count <= calls; count++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        steps[state >> 61]();
        checksum = (checksum * 33 + (state >> 61) + 1) & 0xffffff;
        ledger[index * 8 + 1] = count << 24 | checksum;
    }
    return NULL;
}

UNTRACED int main(int argc, char **argv) {
    int file = argc == 5 ? open(argv[1], O_RDWR) : -1;
    ledger = mmap(NULL, 64 * 64, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (ledger == MAP_FAILED)
        return 2;
    seed = strtoull(argv[2], NULL, 10);
    calls = strtoull(argv[4], NULL, 10);
    pthread_t threads[64];
    uintptr_t count = atoi(argv[3]);
    for (uintptr_t i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, produce, (void *)i);
    for (uintptr_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}
