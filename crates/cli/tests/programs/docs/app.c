/* Stands for the reader's program in the examples of the docs. With the argument `long` it runs for
 * three seconds. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *volatile block;

void step(void) {
    free(block = malloc(1 << 20));
    usleep(10000);
}

/* Even the short run allocates enough that `alloc-sample=512K` cannot miss all of it. */
void *work(void *is_long) {
    for (int i = 0; i < (is_long ? 300 : 12); i++)
        step();
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t worker;
    pthread_create(&worker, NULL, work, argc > 1 && !strcmp(argv[1], "long") ? argv : NULL);
    pthread_setname_np(worker, "worker-1");
    return pthread_join(worker, NULL);
}
