// A worker serves 1,000 requests, and each frees what it takes. A larger block sets the peak.
// -DLEAK loses each request's block. -DDIES=abort() or -DDIES=exit(3) ends the worker early.
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

void *volatile block;

void serve(void) {
    block = malloc(500);
#ifndef LEAK
    free(block);
#endif
}

int main(void) {
    free(block = malloc(8 << 20));
    if (fork() > 0)
        return wait(NULL) < 0;
    for (int request = 0; request < 1000; request++) {
        serve();
#ifdef DIES
        if (request == 300)
            DIES;
#endif
    }
}
