/* Programs for the sampler's clocks. The first argument picks one, and each checks its own side. */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define TEN(x) x x x x x x x x x x
#define OWN_FRAME __attribute__((noipa))

static long used_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

#ifdef __x86_64__
#define SQUARE "imul %0, %0\n"
#else
#define SQUARE "mul %0, %0, %0\n"
#endif

/* It has so many instructions that two samples in a row seldom share one. */
OWN_FRAME void compute(long microseconds) {
    unsigned long value = 3;
    for (long end = used_us() + microseconds; used_us() < end;)
        for (int round = 0; round < 200; round++) __asm__ volatile(TEN(TEN(TEN(SQUARE))) : "+r"(value));
}

OWN_FRAME void read_zeros(long microseconds) {
    static char buffer[1 << 20];
    int zeros = open("/dev/zero", O_RDONLY);
    for (long end = used_us() + microseconds; used_us() < end;) assert(read(zeros, buffer, sizeof buffer) > 0);
}

OWN_FRAME void *worker(void *microseconds) {
    compute((long)microseconds);
    return NULL;
}

static void in_thread(void *(*routine)(void *), long argument) {
    pthread_t thread;
    assert(pthread_create(&thread, NULL, routine, (void *)argument) == 0 && pthread_join(thread, NULL) == 0);
}

static int has_succeeded(pid_t child) {
    int status;
    return waitpid(child, &status, 0) == child && status == 0;
}

/* A system call that no library can stand in front of. */
static long directly(long number, long a, long b, long c, long d) {
#ifdef __x86_64__
    register long r10 __asm__("r10") = d;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10) : "rcx", "r11", "memory");
    return number;
#else
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c,
                     x3 __asm__("x3") = d;
    __asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
#endif
}

static void add_filter(const char *action, const char *how) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 1, 0),
        /* A sandbox may forbid even the question whether there is one. */
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, !strcmp(how, "prctl") || !strcmp(how, "syscall") ? SYS_prctl : -1, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, !strcmp(action, "kill")     ? SECCOMP_RET_KILL_PROCESS
                                  : !strcmp(action, "refuse") ? SECCOMP_RET_ERRNO | EPERM
                                                              : SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {5, rules};
    assert(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    if (!strcmp(how, "prctl")) assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    else if (!strcmp(how, "syscall")) assert(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0);
    else assert(directly(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)&filter, 0) == 0);
}

static void mask_all(int how) {
    unsigned long all = -1;
    assert(directly(SYS_rt_sigprocmask, how, (long)&all, 0, 8) == 0);
}

/* Each generation passes on a mask with all signals blocked, which a program without the library lifts. */
static void execute(char *self, int generations) {
    char next[12];
    sprintf(next, "%d", generations - 1);
    pid_t child = fork();
    compute(2000);
    if (child == 0) {
        if (generations % 2) mask_all(SIG_BLOCK);
        compute(2000);
        execle(self, self, "unblock", NULL, (char *[]){NULL});
    }
    assert(has_succeeded(child));
    assert(execl("/no such program", "", NULL) == -1 && errno == ENOENT);
    if (generations > 0) execl(self, self, "exec", next, NULL);
}

static volatile int is_done;

static void *start_threads(void *count) {
    for (long index = 0; index < (long)count; index++) in_thread(worker, 1000);
    is_done = 1;
    return NULL;
}

/* The lowest free number stays the same, and a daemon may close all the others. */
static void watch_descriptors(void) {
    pthread_t thread;
    for (int number = 3; number < 64; number++) close(number);
    assert(pthread_create(&thread, NULL, start_threads, (void *)100) == 0);
    while (!is_done) {
        assert(dup(0) == 3 && close(3) == 0);
        assert(close(3) == -1 && close(4) == -1);
    }
}

int main(int argc, char **argv) {
    const char *mode = argv[1];
    if (!strcmp(mode, "may_open")) {
        struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE, .size = sizeof event, .exclude_kernel = 1};
        pid_t child = fork();
        if (child == 0) _exit(syscall(SYS_perf_event_open, &event, 0, -1, -1, 0) < 0);
        puts(has_succeeded(child) ? "perf_event" : "timer");
    } else if (!strcmp(mode, "compute")) {
        compute(100000);
        in_thread(worker, 100000);
    } else if (!strcmp(mode, "short_threads")) {
        start_threads((void *)100);
    } else if (!strcmp(mode, "system_time")) {
        compute(150000);
        read_zeros(150000);
    } else if (!strcmp(mode, "filtered")) {
        add_filter(argv[2], "directly");
        execv(argv[3], argv + 3);
        return 1;
    } else if (!strcmp(mode, "sandbox")) {
        add_filter("kill", argv[2]);
        compute(150000);
        if (!strcmp(argv[2], "directly")) in_thread(worker, 20000);
    } else if (!strcmp(mode, "exec")) {
        execute(argv[0], atoi(argv[2]));
    } else if (!strcmp(mode, "unblock")) {
        mask_all(SIG_UNBLOCK);
    } else if (!strcmp(mode, "blocked")) {
        /* At 10,000 a second, the signals would overfill this queue. */
        assert(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){2048, 2048}) == 0);
        compute(100000);
        mask_all(SIG_BLOCK);
        compute(300000);
        mask_all(SIG_UNBLOCK);
        compute(20000);
    } else if (!strcmp(mode, "descriptors")) {
        watch_descriptors();
    } else if (!strcmp(mode, "sleep")) {
        for (int round = 0; round < 100; round++) {
            compute(300);
            assert(poll(NULL, 0, 1) == 0);
        }
    } else {
        abort();
    }
}
