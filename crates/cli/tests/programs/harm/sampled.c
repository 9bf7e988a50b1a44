/* Programs that samples could harm. Each checks its own side. */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

void spin(void) {
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < 60000000);
}

void on_signal(int signal) { spin(); }

/* Spins with an alternate stack of that size: in a handler, if the stack has room for one. */
void *with_signal_stack(void *size) {
    char room[8192];
    stack_t stack = {.ss_sp = room, .ss_size = (size_t)size}, seen;
    assert(sigaltstack(&(stack_t){.ss_sp = room, .ss_size = 100}, NULL) == -1 && errno == ENOMEM);
    /* Where the kernel is strict about the size, there is nothing to harm. */
    if (sigaltstack(&stack, NULL) == 0) {
        assert(sigaltstack(NULL, &seen) == 0 && seen.ss_sp == room && seen.ss_size == stack.ss_size);
    }
    if (stack.ss_size > 2048) raise(SIGUSR1);
    spin();
    assert(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
    assert(sigaltstack(NULL, &seen) == 0 && seen.ss_flags == SS_DISABLE);
    return NULL;
}

/* Kills the process, and whatever it runs, if it makes a thread. */
void forbid_threads(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone3, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    assert(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){5, rules}) == 0);
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "signal_stacks")) {
        pthread_t thread;
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
        with_signal_stack((void *)2048);
        pthread_create(&thread, NULL, with_signal_stack, (void *)5000);
        pthread_join(thread, NULL);
    } else if (!strcmp(argv[1], "no_threads")) {
        forbid_threads();
        execl(argv[0], argv[0], "spin", NULL);
    } else {
        spin();
    }
}
