/* An allocator in the program itself. Optimized, its callers keep values in the registers that it spares. */
#include <stdio.h>
#include <string.h>

static _Alignas(16) char arena[8 << 20];
static size_t used;
static volatile int frees;

__attribute__((noinline)) void *malloc(size_t size) {
    if (size > sizeof arena) return NULL;
    size_t *block = (size_t *)(arena + used) + 2;
    block[-1] = size;
    used += (size + 31) / 16 * 16;
    return block;
}

__attribute__((noinline)) void free(void *block) { frees++; }
__attribute__((noinline)) void *calloc(size_t count, size_t size) { return malloc(count * size); }

__attribute__((noinline)) void *realloc(void *old, size_t size) {
    void *block = malloc(size);
    if (old) memcpy(block, old, size < ((size_t *)old)[-1] ? size : ((size_t *)old)[-1]);
    free(old);
    return block;
}

__attribute__((noinline)) double work(double share) {
    double sum __attribute__((vector_size(32))) = {0};
    for (int round = 0; round < 500; round++) {
        void *block = malloc(40);
        if (round % 5) free(block);
        sum += share * round;
    }
    return (sum[0] + sum[3]) / 2;
}

__attribute__((noinline)) void others(void) {
    free(realloc(calloc(3, 10), 70));
    frees++;
}

int main(int argc, char **argv) {
    others();
    return work(argc / 2.0) != 62375;
}
