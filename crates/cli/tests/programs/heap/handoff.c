/* Four threads pass blocks through eight slots, so that one allocates, another reallocates and a
 * third frees, and addresses are reused at once. make() allocates 100,000 blocks of 24 bytes, and
 * grow() reallocates each to 200. None is kept. Build with -O0 -fno-builtin -pthread. */
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

static _Atomic(void *) small[4], large[4];

static void *make(void) { return malloc(24); }
static void *grow(void *block) { return block ? realloc(block, 200) : NULL; }

static void *work(void *unused) {
    for (int i = 0; i < 25000; i++) {
        void *block = atomic_exchange(&small[i % 4], make());
        free(atomic_exchange(&large[i % 4], grow(block)));
    }
    return unused;
}

int main(void) {
    pthread_t threads[4];
    mallopt(M_ARENA_MAX, 1);
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < 4; i++) {
        free(grow(small[i]));
        free(large[i]);
    }
}
