/* Serves one command for each line of its input, and answers with a line. */
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
volatile unsigned long state = 1;
void *volatile kept, *volatile old;

KEEP void step(void) { state = state * 3 + 1; }
const unsigned char *volatile first_byte = (const unsigned char *)step;
KEEP void *request(void *steps) {
    for (long index = 0; index < (long)steps; index++) step();
    return NULL;
}
KEEP void leak(void) { kept = malloc(1000); }
KEEP void spin(long ms) {
    for (clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000); clock() < end;)
        for (int index = 0; index < 100000; index++) state = state * 5 + 1;
}
KEEP void nap(long ms) {
    usleep(ms * 1000);
    state++;
}

static void forbid(int call, unsigned verdict) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, verdict),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules});
}

int main(int argc, char **argv) {
    /* The tests run this to have `record` meet a kernel that refuses perf events. */
    if (argc > 1) {
        forbid(SYS_perf_event_open, SECCOMP_RET_ERRNO | 1);
        execv(argv[1], argv + 1);
    }
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    old = malloc(5000);
    puts("ready");
    fflush(stdout);
    char line[64], word[64];
    for (long number; fgets(line, sizeof line, stdin) && sscanf(line, "%s %ld", word, &number) > 0; fflush(stdout)) {
        pthread_t thread;
        if (!strcmp(word, "steps")) request((void *)number);
        if (!strcmp(word, "thread")) pthread_create(&thread, NULL, request, (void *)number), pthread_join(thread, NULL);
        if (!strcmp(word, "leak")) while (number--) leak();
        if (!strcmp(word, "churn")) while (number--) leak(), free(kept);
        if (!strcmp(word, "free")) free(old);
        if (!strcmp(word, "spin")) spin(number);
        if (!strcmp(word, "nap")) nap(number);
        if (!strcmp(word, "sandbox")) forbid(SYS_mremap, SECCOMP_RET_KILL_PROCESS);
        if (!strcmp(word, "debugger")) ptrace(PTRACE_TRACEME, 0, 0, 0);
        if (!strcmp(word, "exit")) exit(number);
        if (!strcmp(word, "exec")) execv("/proc/self/exe", argv);
        /* The child says whether its `step` begins as the file's does. */
        if (!strcmp(word, "fork") && !fork()) request((void *)50), _exit(*first_byte == 0xe9);
        if (!strcmp(word, "fork")) wait((int *)&number), printf("child %d, ", (int)number);
        puts("done");
    }
    puts("ok");
}
