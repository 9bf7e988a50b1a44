/* A program with no instrumentation. Each mode says what it calls; main then calls after() 10 times. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <fenv.h>
#include <immintrin.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
/* Keeps a call from being a tail call. */
#define THEN() __asm__ volatile("" ::: "memory")
enum { MANY = 1000000 };

static volatile int sink, handled;

KEEP void after(void) { sink++; }
KEEP void leaf(void) { sink++; }
KEEP void landed(void) { sink += 2; }

KEEP void spin(long nanoseconds) {
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    do
        clock_gettime(CLOCK_MONOTONIC, &now);
    while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < nanoseconds);
}

KEEP void *many(void *unused) {
    for (int i = 0; i < MANY; i++)
        leaf();
    return unused;
}

/* leaf a million times, spin 3000 times for 10 microseconds, and a sleep of 100 ms in this function itself. */
KEEP void mixed(void) {
    many(0);
    for (int i = 0; i < 3000; i++)
        spin(10000);
    usleep(100000);
    THEN();
}

/* even 501 times and odd 500 times, by tail calls. The last one sleeps for 50 ms, by a tail call too. */
KEEP int odd(int n);
KEEP int even(int n) { return n ? odd(n - 1) : usleep(50000); }
KEEP int odd(int n) { return even(n - 1); }

/* leaf a million times on each of 4 threads, and once in a destructor on each of 300 more. */
static void at_thread_exit(void *unused) {
    leaf();
    THEN();
}
static pthread_key_t key;
static void *brief(void *value) { return (void *)(long)pthread_setspecific(key, value); }
KEEP void threads(void) {
    pthread_t ids[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&ids[i], 0, many, 0);
    for (int i = 0; i < 4; i++)
        pthread_join(ids[i], 0);
    pthread_key_create(&key, at_thread_exit);
    for (int i = 0; i < 300; i++) {
        pthread_create(ids, 0, brief, &key);
        pthread_join(ids[0], 0);
    }
}

/* leaf a million times before the forks, in each of 3 children, and after them. */
KEEP void forks(void) {
    many(0);
    for (int i = 0; i < 3; i++)
        if (!fork())
            _exit(!!many(0));
    many(0);
    while (wait(0) > 0) {
    }
    if (system("exit 3") != 3 << 8)
        abort();
}

/* leaf 3 million times under a fast timer. It prints how often on_signal ran, which calls landed. */
KEEP void on_signal(int signal) {
    landed();
    handled++;
}
KEEP void timer(void) {
    struct itimerval fast = {{0, 200}, {0, 200}}, off = {0};
    signal(SIGALRM, on_signal);
    setitimer(ITIMER_REAL, &fast, 0);
    for (int i = 0; i < 3; i++)
        many(0);
    setitimer(ITIMER_REAL, &off, 0);
    printf("%d\n", handled);
}

/* interrupted calls leaf after each of 100 signals, whose stack lies above its own frame. */
KEEP void interrupted(void) {
    for (int i = 0; i < 100; i++) {
        raise(SIGUSR1);
        leaf();
    }
    THEN();
}
KEEP void high_stack(void) {
    char memory[1 << 16];
    stack_t stack = {.ss_sp = memory, .ss_size = sizeof memory}, none = {.ss_flags = SS_DISABLE};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
    sigaltstack(&stack, 0);
    sigaction(SIGUSR1, &action, 0);
    interrupted();
    sigaltstack(&none, 0);
}

/* Values that calls pass, return, or with gcc's -fipa-ra leave in registers that the callee could clobber. */
KEEP static long plus(long a) { return a + sink; }
KEEP double blend(double a, double b, double c, double d, double e, double f, double g, double h) {
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h;
}
KEEP long double third(long double a) { return a / 3; }
KEEP __int128 wide(long a, long b, long c, long d, long e, long f) { return (__int128)(a + b * c) << 64 | (d + e * f); }
KEEP __attribute__((target("avx"))) __m256d twice(__m256d a) { return a + a; }
KEEP __attribute__((target("avx"))) double vectors(double a) { return twice(twice((__m256d){1, 2, 3, a}))[3]; }
KEEP void registers(void) {
    long a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8, j = 9, k = 10;
    double x = 0.5, y = 0.25;
    long double z = 1;
    for (int i = 0; i < 30000; i++) {
        a = plus(a ^ k), b += a, c ^= b, d += c, e ^= d, f += e, g ^= f, h += g, j ^= h, k = (k + j) & 0xffff;
        y += x * 0.125;
    }
    for (int i = 0; i < 30000; i++) {
        x = blend(x, y, 1, 2, 3, 4, 5, i) / 64 + (__builtin_cpu_supports("avx") ? vectors(i) : 0);
        z = third(z + i);
        k += wide(i, 2, 3, 4, 5, i) >> 60;
    }
    feclearexcept(FE_ALL_EXCEPT);
    for (int i = 0; i < 30000; i++)
        leaf();
    printf("%ld %ld %ld %ld %a %a %La %d\n", b, e, h, k, x, y, z, fetestexcept(FE_ALL_EXCEPT));
}

/* Prints the names in a backtrace from the handler of a fault in a function's first instruction. */
static void on_fault(int signal) {
    void *frames[16];
    Dl_info info;
    for (int i = 0, count = backtrace(frames, 16); i < count; i++)
        if (dladdr(frames[i], &info) && info.dli_sname && !strstr(info.dli_fname, "libc.so"))
            puts(info.dli_sname);
    exit(0);
}
KEEP int load(volatile int *pointer) { return *pointer + 1; }
KEEP void crash(void) {
    static volatile int *volatile nowhere;
    sink = load(nowhere);
}

/* Loads a plugin 20 times, beside a second thread. Its constructor and this each call plugin_work 5000 times. */
static void *wait_for_ever(void *unused) { return (void *)(long)pause(); }
KEEP void plugins(const char *path) {
    pthread_t id;
    pthread_create(&id, 0, wait_for_ever, 0);
    for (int i = 0; i < 20; i++) {
        void *plugin = dlopen(path, RTLD_NOW);
        void (*work)(void) = dlsym(plugin, "plugin_work");
        for (int call = 0; call < 5000; call++)
            work();
        dlclose(plugin);
    }
}

/* Cancels 200 threads in the middle of their calls, half of them at any instruction. Prints how many cleaned up. */
static void clean_up(void *unused) { handled++; }
static void *until_cancelled(void *is_asynchronous) {
    pthread_cleanup_push(clean_up, 0);
    pthread_setcanceltype(is_asynchronous ? PTHREAD_CANCEL_ASYNCHRONOUS : PTHREAD_CANCEL_DEFERRED, 0);
    for (;;)
        is_asynchronous ? leaf() : (void)!read(-1, 0, 0);
    pthread_cleanup_pop(0);
}
KEEP void cancel(void) {
    for (long i = 0; i < 200; i++) {
        pthread_t id;
        pthread_create(&id, 0, until_cancelled, (void *)(i % 2));
        while (!sink && i % 2)
            sched_yield();
        usleep(300);
        pthread_cancel(id);
        pthread_join(id, 0);
        sink = 0;
    }
    printf("%d\n", handled);
}

/* Says its word and waits for a file of that name, after each of three runs of a million calls of leaf. */
KEEP void steps(void) {
    const char *words[] = {"first", "second", "third"};
    for (int i = 0; i < 3; i++) {
        for (int call = 0; call < 1000000; call++)
            leaf();
        printf("%s %d\n", words[i], getpid());
        fflush(stdout);
        while (access(words[i], F_OK))
            usleep(1000);
    }
}

/* Copies in the C library, until the process has run for 0.2 s. */
KEEP void copies(void) {
    static char from[1 << 16], to[1 << 16];
    void *(*volatile copy)(void *, const void *, size_t) = memcpy;
    while (clock() < CLOCKS_PER_SEC / 5)
        for (int i = 0; i < 100; i++)
            copy(to, from, sizeof to);
    THEN();
}

#define IS(mode) if (!strcmp(argv[1], mode))
int main(int argc, char **argv) {
    IS("mixed") mixed();
    IS("tails") even(1000);
    IS("threads") threads();
    IS("forks") forks();
    IS("timer") timer();
    IS("high_stack") high_stack();
    IS("registers") registers();
    IS("backtrace") signal(SIGSEGV, on_fault), crash();
    IS("crash") crash();
    IS("plugins") plugins(argv[2]);
    IS("cancel") cancel();
    IS("copies") copies();
    IS("steps") steps();
    IS("kill") many(0), raise(SIGKILL);
    IS("library") for (int i = 0; i < 100000; i++) sink += strtol("12", 0, 10);
    for (int i = 0; i < 10; i++)
        after();
    return 0;
}
