/* Forks in the way that argv[1] names, none of which runs the fork handlers.
 * Parent and child then each make CALLS calls at the same time. */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CALLS = 50000 };
static char stack[1 << 18] __attribute__((aligned(16)));
static volatile long forked_in_handler = -1;
static volatile int is_shared;

void in_parent(void) {}
void in_child(void) {}

int child(void *status) {
    for (int i = 0; i < CALLS; i++) in_child();
    _exit((intptr_t)status);
}

void on_signal(int signal) { forked_in_handler = _Fork(); }

__attribute__((no_instrument_function)) int share(void *unused) { return is_shared = 1; }

long fork_by(const char *way) {
    if (!strcmp(way, "_Fork")) return _Fork();
    if (!strcmp(way, "handler")) return signal(SIGUSR1, on_signal), raise(SIGUSR1), forked_in_handler;
    if (!strcmp(way, "clone")) return clone(child, stack + sizeof stack, SIGCHLD, (void *)7);
#ifdef SYS_fork
    if (!strcmp(way, "SYS_fork")) return syscall(SYS_fork);
#endif
    if (!strcmp(way, "SYS_clone3")) {
        uint64_t arguments[8] = {[4] = SIGCHLD};
        long pid = syscall(SYS_clone3, arguments, sizeof arguments);
        /* Docker's sandbox refuses it. */
        if (pid != -1 || errno != ENOSYS) return pid;
    }
    return syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

int main(int argc, char **argv) {
    int status;
    /* What is no fork, or fails, is left as it is. */
    assert(syscall(SYS_clone3, 8, 64) == -1 && (errno == EFAULT || errno == ENOSYS));
    assert(syscall(SYS_clone, CLONE_THREAD, 0, 0, 0, 0) == -1 && errno == EINVAL);
    assert(clone(child, NULL, SIGCHLD, NULL) == -1 && errno == EINVAL);
    assert(waitpid(clone(share, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL), NULL, 0) > 0 && is_shared);

    long pid = fork_by(argv[1]);
    if (pid == 0) child((void *)7);
    for (int i = 0; i < CALLS; i++) in_parent();
    assert(waitpid(pid, &status, 0) == pid && status == 7 << 8);
}
