/* A preloaded library that allocates where a tracer least wants it: in dlsym, and in a calloc that
 * is built on malloc. Build with -O2 -fno-builtin, so that dlsym ends in a jump and RTLD_NEXT keeps
 * its meaning. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

void *calloc(size_t count, size_t size) {
    size_t bytes;
    void *block = __builtin_mul_overflow(count, size, &bytes) ? NULL : malloc(bytes);
    return block ? memset(block, 0, bytes) : NULL;
}

static char *first;

void *dlsym(void *handle, const char *name) {
    if (!first)
        first = strcpy(malloc(8), "first");
    free(realloc(calloc(4, 8), 100));
    void *(*next)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    return next(handle, name);
}

__attribute__((destructor)) static void check_first(void) {
    if (!first || strcmp(first = realloc(first, 5000), "first") != 0)
        abort();
    free(first);
}
