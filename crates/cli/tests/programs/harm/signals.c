/* Shows what a program inherits, and which signals reach it. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Runs a command with some signals ignored, some blocked, and no standard input. */
int start_oddly(char **command) {
    sigset_t blocked;
    sigemptyset(&blocked), sigaddset(&blocked, SIGUSR2), sigaddset(&blocked, SIGTERM);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    signal(SIGPIPE, SIG_IGN), signal(SIGHUP, SIG_IGN), signal(SIGCHLD, SIG_IGN);
    close(0);
    return execv(command[0], command);
}

void show_inheritance(void) {
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number <= SIGRTMAX; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN) printf("ignores %d\n", number);
        if (sigismember(&blocked, number) == 1) printf("blocks %d\n", number);
    }
    if (fcntl(0, F_GETFD) == -1) puts("no input");
}

/* Prints each signal as it comes, until the last real-time one. */
void show_signals(void) {
    sigset_t all;
    siginfo_t signal;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    dprintf(1, "ready %d\n", getpid());
    while (sigwaitinfo(&all, &signal) != SIGRTMAX) {
        if (signal.si_code == SI_QUEUE) dprintf(1, "%d with %d\n", signal.si_signo, signal.si_value.sival_int);
        else dprintf(1, "%d\n", signal.si_signo);
    }
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "oddly")) return start_oddly(argv + 2);
    if (!strcmp(argv[1], "inheritance")) show_inheritance();
    if (!strcmp(argv[1], "apart")) setpgid(0, 0), show_signals();
    if (!strcmp(argv[1], "show")) show_signals();
    if (!strcmp(argv[1], "sleep")) dprintf(1, "ready %d\n", getpid()), pause();
}
