/* Things that programs do to a tracer. The first argument picks one; each states its calls to work(). */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNTRACED __attribute__((no_instrument_function))

void work(void) {}
void in_child(void) {}

UNTRACED static void repeat(long count) {
    while (count--)
        work();
}

/* Says `word`, and waits until a file of that name exists. */
UNTRACED static void meet(const char *word) {
    printf("%s %d\n", word, getpid());
    fflush(stdout);
    while (access(word, F_OK))
        usleep(2000);
}

UNTRACED static void print_peak_memory(void) {
    char line[128];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, "VmHWM:", 6))
            printf("%ld\n", atol(line + 6));
}

/* 1000 calls, and then ends as told, inside this function. */
void end(const char *how) {
    repeat(1000);
    if (!strcmp(how, "_exit"))
        _exit(7);
    if (!strcmp(how, "exec"))
        execlp("sleep", "sleep", "0.5", (char *)NULL);
    if (!strcmp(how, "segv"))
        *(volatile int *)NULL = 0;
    if (!strcmp(how, "abort"))
        abort();
    if (!strcmp(how, "wait"))
        meet("idle");
}

static pthread_barrier_t barrier;

UNTRACED static void *once(void *together) {
    work();
    if (together)
        pthread_barrier_wait(&barrier);
    return NULL;
}

UNTRACED static void *for_ever(void *unused) {
    for (;;) {
        repeat(100);
        usleep(10);
    }
    return unused;
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    pthread_t threads[1000];
    if (!strcmp(mode, "end"))
        end(argv[2]);
    if (!strcmp(mode, "steps")) /* 1000 calls before each of three meetings */
        for (const char *const *word = (const char *const[]){"first", "second", "third", NULL}; *word; word++) {
            repeat(1000);
            meet(*word);
        }
    if (!strcmp(mode, "flood")) { /* as many calls as told, after a meeting */
        meet("ready");
        repeat(atol(argv[2]));
        print_peak_memory();
    }
    if (!strcmp(mode, "short")) { /* 10,000 calls, on as many threads in turn */
        for (int i = 0; i < 10000; i++) {
            pthread_create(threads, NULL, once, NULL);
            pthread_join(threads[0], NULL);
        }
        print_peak_memory();
    }
    if (!strcmp(mode, "live")) { /* 1,000 calls, on as many threads at once */
        pthread_barrier_init(&barrier, NULL, 1000);
        for (int i = 0; i < 1000; i++)
            pthread_create(&threads[i], NULL, once, &barrier);
        for (int i = 0; i < 1000; i++)
            pthread_join(threads[i], NULL);
        print_peak_memory();
    }
    if (!strcmp(mode, "fork")) { /* forks 20 times, then exits, while three threads trace */
        for (int i = 0; i < 3; i++)
            pthread_create(&threads[i], NULL, for_ever, NULL);
        for (int i = 0, status; i < 20; i++) {
            if (!fork()) {
                in_child();
                exit(0);
            }
            if (wait(&status) < 0 || status)
                return 1;
        }
    }
    if (!strcmp(mode, "descriptors")) { /* 2000 calls; between, every descriptor becomes the file `mine` */
        repeat(1000);
        usleep(200000);
        int mine = open("mine", O_WRONLY | O_CREAT, 0600);
        for (int i = 3; i < 1024; i++)
            dup2(mine, i);
        repeat(1000);
        usleep(100000);
    }
    if (!strcmp(mode, "chdir")) { /* 2000 calls, half of them in the folder `elsewhere` */
        repeat(1000);
        if (chdir("elsewhere"))
            return 1;
        repeat(1000);
    }
    if (!strcmp(mode, "orphan") && !fork()) { /* a child that goes elsewhere, and makes its one call late */
        if (chdir("elsewhere"))
            return 1;
        usleep(atol(argv[2]) * 1000);
        in_child();
        close(creat("done", 0600));
    }
    if (!strcmp(mode, "launcher")) { /* leaves a child behind, and becomes another program */
        if (!fork()) {
            usleep(1200000);
            _exit(0);
        }
        execlp("sleep", "sleep", "1", (char *)NULL);
    }
    return 0;
}
