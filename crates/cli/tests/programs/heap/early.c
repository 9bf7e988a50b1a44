/* A library whose constructor runs before that of a preloaded one. The process's first allocation
 * comes while the C library holds a lock: that of atexit, pthread_atfork or setenv, as FIRST says. */
#include <pthread.h>
#include <stdlib.h>

static void *block;

static void nothing(void) {}

/* One block of 1,234 bytes, kept, and one of 99, freed as the process ends. */
__attribute__((constructor)) static void library_starts(void) {
    const char *first = getenv("FIRST");
    for (int i = 0; first && i < 200; i++) {
        if (*first == 'a')
            atexit(nothing);
        else if (*first == 'p')
            pthread_atfork(nothing, nothing, nothing);
        else
            setenv("EARLY", "1", 1);
    }
    if (!malloc(1234) || !(block = malloc(99)))
        abort();
}

__attribute__((destructor)) static void library_ends(void) { free(block); }
