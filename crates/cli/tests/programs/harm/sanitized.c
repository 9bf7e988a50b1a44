/* A correct program with threads, for the sanitizers to find nothing in. With an argument it leaks. */
#include <pthread.h>
#include <stdlib.h>

void work(void) { free(malloc(10)); }

void *run(void *unused) {
    for (int i = 0; i < 1000; i++) work();
    return NULL;
}

void *leak(void *unused) { return malloc(1234) ? NULL : unused; }

int main(int argc, char **argv) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, argc > 1 && i == 0 ? leak : run, NULL);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}
