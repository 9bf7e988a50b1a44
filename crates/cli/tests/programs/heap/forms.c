/* Every form of allocation. Each function named in the test makes the allocations that it states,
 * and the program fails if a result or errno is not what the C library promises.
 * Build with -O0 -fno-builtin -pthread. */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static volatile size_t too_much = SIZE_MAX / 2 - 4096;

/* One block of 11 bytes, kept. */
__attribute__((constructor)) static void before_main(void) { assert(malloc(11)); }

/* Four blocks of 6,000 bytes in all, none kept. */
static void plain(void) {
    errno = EDOM;
    char *zeros = calloc(10, 100);
    assert(zeros[999] == 0);
    char *text = strcpy(realloc(NULL, 1000), "kept");
    text = realloc(text, 1500);
    text = reallocarray(text, 25, 100);
    assert(strcmp(text, "kept") == 0);
    free(text);
    free(zeros);
    free(NULL);
    assert(errno == EDOM);
}

/* Four blocks of 4,096 bytes, all kept. */
static void aligned(void) {
    void *blocks[] = {memalign(256, 4096), aligned_alloc(256, 4096), valloc(4096), NULL};
    assert(posix_memalign(&blocks[3], 256, 4096) == 0);
    for (int i = 0; i < 4; i++)
        assert(blocks[i] && (uintptr_t)blocks[i] % 256 == 0);
}

/* One block of 4,096 bytes, kept. */
static void paged(void) { assert(pvalloc(4096)); }

/* One block of 77 bytes, kept through every failure. */
static void failing(void) {
    void *block = malloc(77), *none = NULL;
    assert(!realloc(block, too_much));
    errno = 0;
    assert(!reallocarray(block, too_much, 4) && errno == ENOMEM);
    assert(!malloc(too_much) && !calloc(too_much, 4));
    assert(posix_memalign(&none, 3, 8) == EINVAL && !none);
}

/* The block of 55 bytes is not kept. An allocator may give an empty one in its place. */
static void shrinking(void) { free(realloc(malloc(55), 0)); }

static pthread_key_t key;

/* Three blocks of 33 bytes for each thread, one in each round of destructors. The last is kept. */
static void at_thread_exit(void *block) {
    char round = *(char *)block;
    free(block);
    char *next = malloc(33);
    *next = round + 1;
    if (round < 2)
        pthread_setspecific(key, next);
}

/* One block of 22 bytes for each thread, not kept. */
static void *in_thread(void *unused) {
    pthread_setspecific(key, calloc(1, 22));
    return unused;
}

int main(void) {
    plain();
    aligned();
    paged();
    failing();
    shrinking();
    pthread_key_create(&key, at_thread_exit);
    for (int i = 0; i < 10; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, in_thread, NULL);
        pthread_join(thread, NULL);
    }
}
