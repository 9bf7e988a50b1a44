/* Threads at awkward moments. The argument names the moment. It runs until its input ends, and then prints "ok".
 * With -DPLUGIN it is a library that takes long to relocate. */
#define _GNU_SOURCE
#include <stdlib.h>
#ifdef PLUGIN
void *const allocator[] = {malloc, free};
static int one(void) { return 1; }
static void *choose(void) {
    for (volatile long turn = 0; turn < 10000000; turn++) {}
    return one;
}
static int chosen(void) __attribute__((ifunc("choose")));
int use(void) { return chosen(); }
#else
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static char buffer[1 << 20];
static int ends[2];

static void *loads(void *plugin) {
    for (;; usleep(300)) dlclose(dlopen(plugin, RTLD_NOW));
}

static void *forks(void *_) {
    signal(SIGCHLD, SIG_IGN);
    for (;;)
        if (!fork()) _exit(0);
}

static void *writes(void *_) { exit(10 + (write(ends[0], buffer, sizeof buffer) < 0)); }
static void *receives(void *_) { exit(20 + (recv(ends[0], buffer, 100, MSG_WAITALL) < 0)); }

int main(int argc, char **argv) {
    pthread_t thread;
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    write(ends[1], buffer, 10);
    if (!strcmp(argv[1], "loads")) pthread_create(&thread, NULL, loads, argv[2]);
    if (!strcmp(argv[1], "halfway")) pthread_create(&thread, NULL, writes, NULL), pthread_create(&thread, NULL, receives, NULL);
    if (!strcmp(argv[1], "forks")) pthread_create(&thread, NULL, forks, NULL);
    usleep(20000);
    puts("ready");
    fflush(stdout);
    puts(read(0, buffer, 1) == 0 ? "ok" : "read has failed");
    fflush(stdout);
    _exit(0);
}
#endif
