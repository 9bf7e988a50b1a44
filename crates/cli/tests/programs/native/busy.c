/* Burns known amounts of CPU time, for the sampler. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
static volatile long sink;

static long cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

KEEP void burn(long ms) {
    for (long end = cpu_ms() + ms; cpu_ms() < end;)
        for (int i = 0; i < 100000; i++)
            sink++;
}

#define BURNER(name, ms)                                                                                     \
    KEEP void name(void) {                                                                                   \
        burn(ms);                                                                                            \
        sink++;                                                                                              \
    }
BURNER(in_main, 300)
BURNER(in_blocked_thread, 200)
BURNER(in_c11_thread, 100)
BURNER(in_child, 100)
BURNER(after_exec, 150)

void *blocked_thread(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    in_blocked_thread();
    pthread_exit(unused);
}

int c11_thread(void *unused) {
    in_c11_thread();
    return unused ? 0 : 7;
}

void *sleeper(void *unused) { return usleep(300000) ? "interrupted" : unused; }

static volatile sig_atomic_t own_signals, foreign_signals;

void on_signal(int signal, siginfo_t *info, void *context) {
    (void)context;
    if (signal == SIGPROF && info->si_code == SI_KERNEL)
        own_signals++;
    else
        foreign_signals++;
}

int main(int argc, char **argv) {
    if (argc > 1) {
        after_exec();
        return 0;
    }
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    for (int signal = 1; signal <= SIGRTMAX; signal++)
        if (signal != SIGCHLD && signal != SIGSEGV)
            sigaction(signal, &action, NULL);
    struct itimerval often = {{0, 10000}, {0, 10000}}, never = {{0, 0}, {0, 0}};
    setitimer(ITIMER_PROF, &often, NULL);

    pthread_t blocked;
    thrd_t c11;
    int c11_result;
    pthread_create(&blocked, NULL, blocked_thread, NULL);
    thrd_create(&c11, c11_thread, NULL);
    /* glibc passes this on to every thread with the signal that the sampler shares. */
    if (setuid(getuid()))
        return 1;
    in_main();
    pthread_join(blocked, NULL);
    thrd_join(c11, &c11_result);
    setitimer(ITIMER_PROF, &never, NULL);

    pthread_t sleeping;
    void *was_interrupted;
    int status;
    pthread_create(&sleeping, NULL, sleeper, NULL);
    if (!fork()) {
        in_child();
        execl(argv[0], argv[0], "again", (char *)NULL);
        _exit(1);
    }
    wait(&status);
    pthread_join(sleeping, &was_interrupted);
    printf("own %d, foreign %d, c11 %d, child %d, interrupted %d\n", own_signals > 0, foreign_signals, c11_result,
           status, was_interrupted != NULL);
}
