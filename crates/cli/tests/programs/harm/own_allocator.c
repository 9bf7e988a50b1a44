/* A program with an instrumented allocator of its own, under both of the names that glibc has for one.
 * It aborts if it is asked for memory while it is in use, which with a real lock would be a deadlock. */
#include <stdlib.h>
#include <string.h>

#define PLAIN __attribute__((no_instrument_function))
static char memory[64 << 20] __attribute__((aligned(16)));
static size_t used;
static __thread int is_in_use;

void *carve(size_t size) {
    char *block = memory + __atomic_fetch_add(&used, (size + 31) & ~15ul, __ATOMIC_RELAXED) + 16;
    ((size_t *)block)[-1] = size;
    return block;
}

PLAIN void *malloc(size_t size) {
    if (is_in_use++) abort();
    void *block = carve(size);
    is_in_use--;
    return block;
}

PLAIN void *calloc(size_t count, size_t size) { return malloc(count * size); }

PLAIN void *realloc(void *old, size_t size) {
    size_t kept = old ? ((size_t *)old)[-1] : 0;
    return memcpy(malloc(size), old ? old : "", kept < size ? kept : size);
}

PLAIN void free(void *block) {}

void *__libc_malloc(size_t) __attribute__((alias("malloc")));
void *__libc_calloc(size_t, size_t) __attribute__((alias("calloc")));
void *__libc_realloc(void *, size_t) __attribute__((alias("realloc")));
void __libc_free(void *) __attribute__((alias("free")));

PLAIN int main(void) {
    for (int i = 0; i < 1000; i++) free(malloc(10));
}
