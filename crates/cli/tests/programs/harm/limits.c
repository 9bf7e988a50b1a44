/* A program that limits or locks its memory, or sandboxes its child. The first argument picks one. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNTRACED __attribute__((no_instrument_function))
#define IF(call, action) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), BPF_STMT(BPF_RET | BPF_K, action)
#define ALLOW(call) IF(call, SECCOMP_RET_ALLOW)
#define FILTER(otherwise, ...) \
    do { \
        struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), __VA_ARGS__, \
                                      BPF_STMT(BPF_RET | BPF_K, otherwise)}; \
        struct sock_fprog filter = {sizeof rules / sizeof *rules, rules}; \
        if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) \
            _exit(3); \
    } while (0)

void *volatile block;
void work(void) { free(block = malloc(100)); }
void *in_thread(void *unused) { return work(), unused; }

UNTRACED static long status_kib(const char *name) {
    char line[128];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status) && strncmp(line, name, strlen(name))) {}
    return atol(line + strlen(name) + 1);
}

/* The child makes 100,000 calls, which is more than its first ring holds. */
UNTRACED static int in_child(const char *how) {
    block = malloc(1); /* the first one needs system calls of its own */
    if (!fork()) {
        if (!strcmp(how, "no-files"))
            close(2), setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0});
        if (!strcmp(how, "little-space") || !strcmp(how, "no-space")) {
            rlim_t limit = (status_kib("VmSize") << 10) + (*how == 'l' ? 4 << 20 : -(4 << 20));
            setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit});
        }
        if (!strcmp(how, "other-user") && (chroot(".") || setuid(65534)))
            _exit(4);
        if (!strcmp(how, "sandbox")) /* all that the manual says a forked child needs */
            FILTER(SECCOMP_RET_KILL_PROCESS, ALLOW(mmap), ALLOW(mremap), ALLOW(munmap), ALLOW(mprotect),
                   ALLOW(madvise), ALLOW(futex), ALLOW(rt_sigprocmask), ALLOW(getpid), ALLOW(getppid),
                   ALLOW(gettid), ALLOW(clock_gettime), ALLOW(exit_group));
        for (int i = 0; i < 100000; i++)
            work();
        _exit(0);
    }
    int status;
    return wait(&status) < 0 || status;
}

int main(int argc, char **argv) {
    const char *mode = argv[1];
    if (!strcmp(mode, "child"))
        return in_child(argv[2]);
    if (!strcmp(mode, "address-space")) { /* 2 calls; prints the most address space that it has had */
        setrlimit(RLIMIT_AS, &(struct rlimit){1L << 30, 1L << 30});
        pthread_t thread;
        if (!(block = malloc(10 << 20)) || pthread_create(&thread, NULL, in_thread, NULL))
            return 1;
        pthread_join(thread, NULL);
        work();
        printf("%ld\n", status_kib("VmPeak"));
    }
    if (!strcmp(mode, "lock-within")) { /* 100 calls; prints how much is locked, under a limit in KiB */
        /* Root may exceed the limit, until it gives up its capabilities. */
        struct __user_cap_data_struct none[2] = {0};
        rlim_t limit = atol(argv[2]) << 10;
        if (syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3}, none) ||
            setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit, limit}))
            return perror("setting the limit"), 1;
        if (mlockall(MCL_CURRENT | MCL_FUTURE) && errno != ENOMEM)
            return perror("mlockall"), 1;
        long before = status_kib("VmLck");
        if (!(block = malloc(256 << 10)) || before && status_kib("VmLck") < before + 256)
            return fputs("later memory is not locked\n", stderr), 1;
        for (int i = 0; i < 100; i++)
            work();
        printf("%ld\n", before);
    }
    if (!strcmp(mode, "lock")) { /* 100 calls; prints how much is locked, or would be if that were allowed */
        int is_locked = !mlockall(MCL_CURRENT | MCL_FUTURE);
        for (int i = 0; i < 100; i++)
            work();
        printf("%ld\n", status_kib(is_locked ? "VmRSS" : "VmSize"));
    }
    if (!strcmp(mode, "exec")) { /* runs the rest where System V memory is missing, and a socket is death */
        FILTER(SECCOMP_RET_ALLOW, IF(shmget, SECCOMP_RET_ERRNO | ENOSYS), IF(socket, SECCOMP_RET_KILL_PROCESS));
        execvp(argv[2], argv + 2);
        return 127;
    }
    return 0;
}
