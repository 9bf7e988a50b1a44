/* Ways to be off the processor, by the first argument. */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define UNSEEN __attribute__((no_instrument_function))

static int channel[2], back[2];

UNSEEN static long used_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

UNSEEN static void compute(long nanoseconds) {
    for (long end = used_ns() + nanoseconds; used_ns() < end;) {}
}

UNSEEN static void stay_on_one_processor(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert(sched_setaffinity(0, sizeof one, &one) == 0);
}

UNSEEN static void *rival(void *unused) {
    for (;;) {}
    return unused;
}

/* Computes and sleeps in turn, beside a thread that wants the same processor. Prints its processor time. */
static void work(void) {
    long start = used_ns();
    for (int round = 0; round < 20; round++) {
        compute(10000000);
        usleep(5000);
    }
    printf("%ld\n", used_ns() - start);
}

/* The C library reads for itself here, past any wrapper. */
static void read_a_line(void) {
    char line[9];
    FILE *late = popen("sleep 0.5; echo", "r");
    assert(fgets(line, sizeof line, late) && pclose(late) == 0);
}

static void nap(void) { usleep(100000); }

static void reap(void) { waitpid(-1, NULL, 0); }

static void *echo(void *unused) {
    for (char byte; read(channel[0], &byte, 1) == 1;) assert(write(back[1], &byte, 1) == 1);
    return unused;
}

/* Switches threads some 200,000 times while `record` is stopped. */
static void flood(void) {
    char byte = 0;
    assert(kill(getppid(), SIGSTOP) == 0);
    for (int round = 0; round < 100000; round++) assert(write(channel[1], &byte, 1) + read(back[0], &byte, 1) == 2);
    assert(kill(getppid(), SIGCONT) == 0);
}

static void on_signal(int number) { (void)number; }

static void *die_holding(void *mutex) { return (void *)(long)pthread_mutex_lock(mutex); }

static ssize_t (*volatile writer)(int, const void *, size_t) = write;

UNSEEN static void *doze(void *unused) {
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    for (;;) usleep(1);
    return unused;
}

/* Computes inside `read`, after a sleep that no wrapper sees. */
static void shuffle(void) {
    static char noise[30 << 20];
    assert(read(open("/dev/urandom", O_RDONLY), noise, sizeof noise) > 0);
}

/* What the wrappers must pass on unchanged. */
static void manners(void) {
    pthread_t thread;
    void *result;
    assert(pthread_create(&thread, NULL, echo, NULL) == 0 && usleep(20000) == 0);
    assert(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);

    struct sigaction action = {.sa_handler = on_signal};
    assert(sigaction(SIGALRM, &action, NULL) == 0 && ualarm(20000, 20000) == 0);
    assert(read(back[0], &result, 1) == -1 && errno == EINTR);
    ualarm(0, 0);
    errno = EDOM;
    assert(usleep(1000) == 0 && errno == EDOM);

    pthread_mutex_t mutex;
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_ERRORCHECK);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mutex, &kind);
    assert(pthread_create(&thread, NULL, die_holding, &mutex) == 0 && pthread_join(thread, NULL) == 0);
    assert(pthread_mutex_lock(&mutex) == EOWNERDEAD && pthread_mutex_consistent(&mutex) == 0);
    assert(pthread_mutex_lock(&mutex) == EDEADLK && pthread_mutex_unlock(&mutex) == 0);
    assert(pthread_create(&thread, NULL, die_holding, &mutex) == 0 && pthread_join(thread, NULL) == 0);
    assert(pthread_mutex_lock(&mutex) == EOWNERDEAD && pthread_mutex_unlock(&mutex) == 0);
    assert(pthread_mutex_lock(&mutex) == ENOTRECOVERABLE);

    assert(writer == write);
    for (int round = 0; round < 600; round++) {
        assert(pthread_create(&thread, NULL, doze, NULL) == 0 && usleep(100 + round) == 0);
        assert(pthread_cancel(thread) == 0 && pthread_join(thread, NULL) == 0);
    }
}

/* Runs a command that cannot have perf events, as in a container. */
UNSEEN static void forbid(char **command) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {4, rules};
    assert(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    execv(command[0], command);
}

UNSEEN int main(int count, char **words) {
    pthread_t thread;
    assert(count > 1 && pipe(channel) == 0 && pipe(back) == 0);
    if (!strcmp(words[1], "share")) {
        stay_on_one_processor();
        assert(pthread_create(&thread, NULL, rival, NULL) == 0);
        work();
    } else if (!strcmp(words[1], "flood")) {
        stay_on_one_processor();
        nap();
        assert(pthread_create(&thread, NULL, echo, NULL) == 0);
        flood();
        /* The kernel gives the number with the next record that has room. */
        for (int naps = 0; naps < 10; naps++) nap();
    } else if (!strcmp(words[1], "fork")) {
        if (fork() == 0) nap();
        reap();
    } else if (!strcmp(words[1], "stdio")) {
        read_a_line();
    } else if (!strcmp(words[1], "manners")) {
        manners();
        /* This mode forbids even the cycle counter. */
        assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0 && write(1, "strict", 6) == 6);
        syscall(SYS_exit, 0);
    } else if (!strcmp(words[1], "noise")) {
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 300000000}, NULL);
        shuffle();
    } else {
        forbid(words + 1);
    }
}
