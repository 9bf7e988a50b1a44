// `poll_once` is called between 2,000 and 2,399 times, by chance, and -DMORE adds to that.
// `answer` is called 100 times, and allocates once, or with -DEXTRA twice.
#include <stdlib.h>
#include <sys/random.h>
#ifndef MORE
#define MORE 0
#endif

void *volatile block;

void poll_once(void) {}

void answer(void) {
    free(block = malloc(24));
#ifdef EXTRA
    free(block = malloc(24));
#endif
}

int main(void) {
    unsigned chance;
    getrandom(&chance, sizeof chance, 0);
    for (unsigned round = 0; round < 2000 + MORE + chance % 400; round++)
        poll_once();
    for (int request = 0; request < 100; request++)
        answer();
}
