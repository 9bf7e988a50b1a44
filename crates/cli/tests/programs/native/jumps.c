/* Ways to leave a function without returning. In every mode, main then calls after() 10 times. */
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <ucontext.h>

#define KEEP __attribute__((noinline))
enum { STACK = 1 << 18 };

static volatile int sink;
static sigjmp_buf target;

KEEP void after(void) { sink++; }
KEEP void landed(void) { sink++; }
KEEP void leaf(void) { sink++; }

KEEP void jump(int form) {
    if (form == 0)
        longjmp(target, 1);
    if (form == 1)
        _longjmp(target, 1);
    siglongjmp(target, 1);
}

static inline __attribute__((always_inline)) void inlined(int form) { jump(form); }

/* landed: 3 calls from forms. */
KEEP void forms(void) {
    for (volatile int form = 0; form < 3; form++) {
        if (!sigsetjmp(target, 1))
            inlined(form);
        landed();
    }
}

/* The jump lands in an outer call of the function that makes it. landed: 1 call, 4 deep in nest. */
KEEP void nest(int depth) {
    if (depth == 4 && sigsetjmp(target, 0)) {
        landed();
        return;
    }
    if (depth == 10)
        jump(0);
    nest(depth + 1);
    sink++;
}

KEEP void escape(int signal) { siglongjmp(target, signal); }
KEEP void fault(void) { raise(SIGUSR1); }

/* landed: 10 calls from on_signal_stack. */
KEEP void *on_signal_stack(void *memory) {
    stack_t stack = {.ss_sp = memory, .ss_size = STACK};
    struct sigaction action = {.sa_handler = escape, .sa_flags = SA_ONSTACK};
    sigaltstack(&stack, NULL);
    sigaction(SIGUSR1, &action, NULL);
    for (volatile int i = 0; i < 10; i++) {
        if (!sigsetjmp(target, 1))
            fault();
        landed();
    }
    return NULL;
}

/* Once with the signal stack above the thread's own, and once below. */
KEEP void signal_stacks(void) {
    static _Alignas(4096) char memory[2][STACK];
    for (int own = 0; own < 2; own++) {
        pthread_t thread;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstack(&attributes, memory[own], STACK);
        pthread_create(&thread, &attributes, on_signal_stack, memory[!own]);
        pthread_join(thread, NULL);
    }
}

/* Most of these signals interrupt a hook. landed: 200 calls from timeouts. */
KEEP void timeouts(void) {
    signal(SIGALRM, escape);
    for (volatile int i = 0; i < 200; i++) {
        if (!sigsetjmp(target, 1)) {
            struct itimerval once = {.it_value = {0, 300}};
            setitimer(ITIMER_REAL, &once, NULL);
            for (;;)
                leaf();
        }
        landed();
    }
}

static volatile sig_atomic_t handled;

KEEP void jump_within(int signal) {
    if (!sigsetjmp(target, 0))
        jump(signal);
    handled++;
}

/* These jumps stay inside the handler, so the interrupted hook goes on. Prints how often landed ran. */
KEEP void within_handler(void) {
    struct itimerval often = {{0, 300}, {0, 300}}, never = {{0, 0}, {0, 0}};
    long count = 0;
    signal(SIGALRM, jump_within);
    setitimer(ITIMER_REAL, &often, NULL);
    for (; handled < 200; count++)
        landed();
    setitimer(ITIMER_REAL, &never, NULL);
    printf("%ld", count);
}

static ucontext_t home, outer, inner;

KEEP void go_back(void) { setcontext(&home); }

/* landed: 5 calls from retry. */
KEEP void retry(void) {
    static volatile int rounds;
    getcontext(&home);
    landed();
    if (++rounds < 5)
        go_back();
}

KEEP void sum(int a, int b, int c, int d, int e, int f, int g, int h) {
    printf("%d\n", a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h);
}

KEEP void prepare(ucontext_t *context, void *stack, size_t size, ucontext_t *link) {
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    context->uc_link = link;
}

/* Its child's stack lies in its own, and the child returns to it through uc_link. */
KEEP void parent(void) {
    char stack[STACK / 2];
    for (int i = 0; i < 3; i++) {
        prepare(&inner, stack, sizeof stack, &outer);
        makecontext(&inner, (void (*)(void))sum, 8, 1, 2, 3, 4, 5, 6, 7, 8);
        swapcontext(&outer, &inner);
        landed();
    }
}

/* Prints 204 three times. landed: 3 calls from parent. */
KEEP void links(void) {
    prepare(&outer, malloc(STACK), STACK, &home);
    makecontext(&outer, parent, 0);
    swapcontext(&home, &outer);
}

KEEP void wander(void) {
    for (;;) {
        landed();
        swapcontext(&outer, &home);
    }
}

KEEP void *host(void *unused) {
    swapcontext(&home, &outer);
    leaf();
    return unused;
}

/* One call of wander runs on 4 threads. landed: 4 calls from wander; leaf: 4 from host. */
KEEP void migrate(void) {
    prepare(&outer, malloc(STACK), STACK, NULL);
    makecontext(&outer, wander, 0);
    for (int i = 0; i < 4; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, host, NULL);
        pthread_join(thread, NULL);
    }
}

KEEP void stay_out(void) { swapcontext(&outer, &home); }

KEEP void abandon(void) {
    char stack[STACK / 2];
    prepare(&outer, stack, sizeof stack, NULL);
    makecontext(&outer, stay_out, 0);
    swapcontext(&home, &outer);
}

KEEP void reuse(void) {
    volatile char room[4096];
    room[0] = 0;
    if (!sigsetjmp(target, 0))
        jump(room[0]);
    landed();
}

/* A jump lands where the stack of an abandoned coroutine was. landed: 1 call from reuse. */
KEEP void abandoned(void) {
    abandon();
    reuse();
    sink++;
}

KEEP void last(void) { puts("last"); }

/* With no uc_link, the end of the context is the end of the program. */
KEEP void unlinked(void) {
    prepare(&outer, malloc(STACK), STACK, NULL);
    makecontext(&outer, last, 0);
    setcontext(&outer);
}

#define MODE(function, ...)                                                                                  \
    if (!strcmp(argv[argc - 1], #function))                                                                  \
    function(__VA_ARGS__)

int main(int argc, char **argv) {
    MODE(forms);
    MODE(nest, 1);
    MODE(signal_stacks);
    MODE(timeouts);
    MODE(within_handler);
    MODE(retry);
    MODE(links);
    MODE(migrate);
    MODE(abandoned);
    MODE(unlinked);
    for (int i = 0; i < 10; i++)
        after();
}
