/* Allocates at the end of many kinds of call path, as C or as C++. Each block has a size of its own,
 * and a line of output gives that size and the callers that the system's unwinder finds.
 * The arguments are plugins built from hop.c, which are loaded and unloaded in turn. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>
#include <unwind.h>

#define APART __attribute__((noinline))
#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

static unsigned long long state = 1;
static size_t size = 1000000;
static void (*hop)(void (*)(int), int);

static unsigned pick(unsigned count) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)(state >> 33) % count;
}

static _Unwind_Reason_Code print_frame(struct _Unwind_Context *context, void *skip) {
    int is_exact;
    unsigned long ip = _Unwind_GetIPInfo(context, &is_exact);
    if ((*(int *)skip)-- <= 0 && ip)
        printf(" %lu", ip - !is_exact);
    return _URC_NO_REASON;
}

static APART void allocate(void) {
    void *block = malloc(++size);
    USE(block);
    free(block);
    int skip = 1;
    printf("%zu", size);
    _Unwind_Backtrace(print_frame, &skip);
    puts("");
    USE(skip);
}

static void descend(int depth);

/* Two functions with equal frames: only a return address tells their paths apart. */
static APART void one(int depth) { descend(depth); USE(1); }
static APART void other(int depth) { descend(depth); USE(2); }

static APART void large(int depth) {
    char room[70000];
    USE(room);
    descend(depth);
    USE(room);
}

/* Its room keeps the stale return addresses of earlier paths. */
static APART void variable(int depth) {
    void *room = alloca(16 + 16 * pick(8));
    USE(room);
    descend(depth);
    USE(room);
}

static APART void realigned(int depth) {
    char fixed[64] __attribute__((aligned(64)));
    void *room = alloca(16 + 16 * pick(8));
    USE(fixed);
    USE(room);
    descend(depth);
    USE(fixed);
}

static int compare(const void *depth, const void *same) {
    descend(*(const int *)depth);
    return depth == same;
}

static APART void through_libc(int depth) {
    int depths[] = {depth, depth};
    qsort(depths, 2, sizeof depth, compare);
}

static int signal_depth;
static void on_signal(int number) { descend(signal_depth); USE(number); }

static APART void through_signal(int depth) {
    signal_depth = depth;
    raise(SIGUSR1);
    USE(depth);
}

static APART void through_plugin(int depth) { hop(descend, depth); USE(depth); }

#ifdef __cplusplus
struct Unwound {
    int depth;
    ~Unwound() { descend(depth); }
};

static APART void last(int depth) {
    try {
        Unwound unwound{depth};
        throw depth;
    } catch (int) {
        allocate();
    }
}
#else
static APART void last(int depth) { descend(depth); }
#endif

static APART void descend(int depth) {
    static void (*const paths[])(int) = {
        one, other, large, variable, realigned, through_libc, through_signal, through_plugin, last,
    };
    for (int i = 0; i < 2; i++) {
        if (depth == 0)
            allocate();
        else
            paths[pick(sizeof paths / sizeof *paths)](depth - 1);
    }
    USE(depth);
}

static void start(void) { descend(6); }
static void *in_thread(void *unused) { start(); return unused; }

int main(int argc, char **argv) {
    static char signal_stack[4 << 20], coroutine_stack[4 << 20];
    static struct sigaction action;
    static stack_t alternate;
    alternate.ss_sp = signal_stack;
    alternate.ss_size = sizeof signal_stack;
    sigaltstack(&alternate, NULL);
    action.sa_handler = on_signal;
    action.sa_flags = SA_NODEFER | SA_ONSTACK;
    sigaction(SIGUSR1, &action, NULL);

    for (int i = 1; i < argc; i++) {
        void *plugin = dlopen(argv[i], RTLD_NOW);
        hop = (void (*)(void (*)(int), int))dlsym(plugin, "hop");
        start();

        pthread_t thread;
        pthread_create(&thread, NULL, in_thread, NULL);
        pthread_join(thread, NULL);

        static ucontext_t here, coroutine;
        getcontext(&coroutine);
        coroutine.uc_stack.ss_sp = coroutine_stack;
        coroutine.uc_stack.ss_size = sizeof coroutine_stack;
        coroutine.uc_link = &here;
        makecontext(&coroutine, start, 0);
        swapcontext(&here, &coroutine);
        /* Every other one goes without a hook seeing it, as glibc's own modules do. */
        void *own_dlclose = dlsym(dlopen("libc.so.6", RTLD_NOW), "dlclose");
        (i % 2 == 0 && own_dlclose ? (int (*)(void *))own_dlclose : dlclose)(plugin);
    }
}
