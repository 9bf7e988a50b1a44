/* The first event, and then enough for every slow path, on a small stack. Prints the most of it that was used.
   The first argument says whose stack it is. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define UNTRACED __attribute__((no_instrument_function))
enum { SIZE = 16384, GUARD = 65536, PAINT = 0xa5 };

static unsigned char *stack, *start;
void *volatile block;

void work(void) { free(block = malloc(64)); }

/* Paints what lies below its own frame first, so that only what it calls is measured. */
UNTRACED static void job(void) {
    start = (unsigned char *)__builtin_frame_address(0) - 64;
    for (volatile unsigned char *byte = stack; byte < start; byte++)
        *byte = PAINT;
    for (int i = 0; i < 50000; i++)
        work();
    unsigned char *lowest = stack;
    while (lowest < start && *lowest == PAINT)
        lowest++;
    block = (void *)(start + 64 - lowest);
}

UNTRACED static void on_signal(int number) { job(); }

UNTRACED static void *in_thread(void *forks) {
    int status;
    if (!forks)
        job();
    else if (!fork())
        job(), dprintf(1, "%ld\n", (long)block), _exit(0);
    else
        _exit(wait(&status) < 0 || status);
    return NULL;
}

UNTRACED int main(int argc, char **argv) {
    stack = (unsigned char *)mmap(NULL, GUARD + SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + GUARD;
    mprotect(stack, SIZE, PROT_READ | PROT_WRITE);
    if (!strcmp(argv[1], "signal")) {
        sigaltstack(&(stack_t){stack, 0, SIZE}, NULL);
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
        raise(SIGUSR1);
    } else if (!strcmp(argv[1], "coroutine")) {
        static ucontext_t back, coroutine;
        getcontext(&coroutine);
        coroutine.uc_stack = (stack_t){stack, 0, SIZE}, coroutine.uc_link = &back;
        makecontext(&coroutine, job, 0);
        swapcontext(&back, &coroutine);
    } else {
        pthread_t thread;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        if (pthread_attr_setstack(&attributes, stack, SIZE) ||
            pthread_create(&thread, &attributes, in_thread, strcmp(argv[1], "forked") ? NULL : argv))
            return 2;
        pthread_join(thread, NULL);
    }
    printf("%ld\n", (long)block);
}
