// Reaps children that live for microseconds, in each way that the C library has. Child N is killed by signal 15
// if N is even, and otherwise exits with status N. Each stops once first, which is no end.
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void work(void) {}

static ssize_t die(void *cookie, const char *bytes, size_t count) {
    (void)cookie, (void)bytes, (void)count;
    return raise(SIGTERM);
}

static void on_child(int number) {
    (void)number;
    while (waitpid(-1, NULL, WNOHANG) > 0) {}
}

int main(void) {
    for (int number = 0; number < 16; number++) {
        pid_t child = fork();
        if (child == 0) {
            work();
            raise(SIGSTOP);
            if (number == 4) {
                // The last flush of `exit` kills it, after it has said that it exits.
                usleep(50000);
                cookie_io_functions_t functions = {.write = die};
                fputs("x", fopencookie(NULL, "w", functions));
                exit(0);
            }
            number % 2 ? _exit(number) : (void)raise(SIGTERM);
        }
        int status, expected = number % 2 ? number << 8 : SIGTERM;
        siginfo_t info;
        assert(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
        assert(waitid(P_PID, child, &info, WEXITED | WNOHANG) == 0 && info.si_pid == 0);
        if (number / 2 == 7)
            signal(SIGCHLD, on_child);
        kill(child, SIGCONT);
        errno = EDOM;
        switch (number / 2) {
        case 0: assert(wait(NULL) == child && errno == EDOM); break;
        case 1: assert(wait(&status) == child && status == expected); break;
        case 2: assert(waitpid(child, &status, 0) == child && status == expected); break;
        case 3: assert(wait3(&status, 0, NULL) == child && status == expected); break;
        case 4: assert(wait4(child, NULL, 0, NULL) == child); break;
        case 5: assert(waitid(P_PID, child, &info, WEXITED) == 0 && info.si_pid == child); break;
        case 6: assert(waitid(P_ALL, 0, NULL, WEXITED) == 0); break;
        default: while (kill(child, 0) == 0) {}
        }
        signal(SIGCHLD, SIG_DFL);
    }
    assert(wait(NULL) == -1 && errno == ECHILD);
}
