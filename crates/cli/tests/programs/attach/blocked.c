/* A thread for each way to block. No signal is ever sent, so none may return early or fail.
 * It runs until its input ends, and then prints "ok". */
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { SHORT_MS = 40, WAYS = 12 };
static const struct timespec SHORT = {0, SHORT_MS * 1000000};
static int quiet[2], epoll;

static double now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

/* Whether it ended by its timeout. Some have none. */
__attribute__((noinline)) int block(long way) {
    struct epoll_event event;
    struct timeval limit = {0, SHORT_MS * 1000};
    sigset_t none, one;
    sigemptyset(&none), sigemptyset(&one), sigaddset(&one, SIGUSR1);
    char byte;
    sem_t never;
    switch (way) {
    case 0: return epoll_wait(epoll, &event, 1, SHORT_MS) == 0;
    case 1: return epoll_pwait(epoll, &event, 1, -1, &none) == 0;
    case 2: return nanosleep(&SHORT, NULL) == 0;
    case 3: return poll(NULL, 0, SHORT_MS) == 0;
    case 4: return ppoll(NULL, 0, &SHORT, &one) == 0;
    case 5: return select(0, NULL, NULL, NULL, &limit) == 0;
    case 6: return sigtimedwait(&one, NULL, &SHORT) < 0 && errno == EAGAIN;
    case 7: return recv(quiet[0], &byte, 1, 0) < 0 && errno == EAGAIN;
    case 8: return read(quiet[1], &byte, 1) == 2;
    case 9: return sigsuspend(&none) == 0;
    case 10: return sem_init(&never, 0, 0) || sem_wait(&never) == 1;
    default: return pause() == 0;
    }
}

static void *keep_blocking(void *way) {
    for (;;) {
        double start = now_ms();
        sigset_t mask;
        /* A socket counts its timeout in the kernel's ticks. */
        if (!block((long)way) || now_ms() - start < SHORT_MS - 11) {
            fprintf(stderr, "way %ld ended after %.1f ms: %m\n", (long)way, now_ms() - start);
            exit(1);
        }
        pthread_sigmask(SIG_BLOCK, NULL, &mask);
        if (!sigisemptyset(&mask)) {
            fprintf(stderr, "way %ld has another mask\n", (long)way);
            exit(1);
        }
    }
}

/* With an argument, that one way is taken on the first thread, which is then the only one to borrow. */
int main(int argc, char **argv) {
    struct timeval limit = {0, SHORT_MS * 1000};
    socketpair(AF_UNIX, SOCK_STREAM, 0, quiet);
    setsockopt(quiet[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    epoll = epoll_create1(0);
    for (long way = 0; way < WAYS && argc == 1; way++) {
        pthread_t thread;
        pthread_create(&thread, NULL, keep_blocking, (void *)way);
    }
    puts("ready");
    fflush(stdout);
    if (argc > 1) keep_blocking((void *)atol(argv[1]));
    char byte;
    errno = ENOTSUP;
    puts(read(0, &byte, 1) == 0 && errno == ENOTSUP ? "ok" : "read or errno has changed");
}
