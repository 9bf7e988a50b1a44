/* Trees of processes and threads. The first argument picks one, and the second is a count. */
#define _GNU_SOURCE
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNTRACED __attribute__((no_instrument_function))

void *volatile block;
void early(void) {}
void late(void) {}
void work(void) { free(block = malloc(12345)); }
void *request(void *unused) { return unused; }

UNTRACED static void repeat(void (*function)(void), long count) {
    while (count--)
        function();
}

/* Says `word`, and waits until a file of that name exists. */
UNTRACED static void meet(const char *word) {
    dprintf(1, "%s %d\n", word, getpid());
    while (access(word, F_OK))
        usleep(2000);
}

UNTRACED static void *last_words(void *unused) { return usleep(50000), late(), puts("done"), unused; }

/* Starts `path` in the way that `how` names, with this environment or with none. */
UNTRACED static int launch(const char *how, char *path, int clears) {
    char *arguments[] = {path, "run", "1", NULL}, *none[] = {NULL}, **environment = clears ? none : environ, command[256];
    pid_t child;
    snprintf(command, sizeof command, "%s run 1", path);
    if (!strcmp(how, "posix_spawn"))
        return posix_spawn(NULL, path, NULL, NULL, arguments, environment) || wait(NULL) < 0;
    if (!strcmp(how, "execle")) /* enough arguments for some to go on the stack */
        return execl("/missing", path, "1", "2", "3", "4", "5", "6", NULL) != -1 ||
               execle(path, path, "run", "1", "a", "b", "c", "d", "e", NULL, environment);
    if (!strcmp(how, "fexecve"))
        return fexecve(fileno(fopen(path, "r")), arguments, environment);
    environ = environment;
    if (!strcmp(how, "system"))
        return system(command);
    if (!strcmp(how, "popen"))
        return pclose(popen(command, "r"));
    if (!(child = vfork()))
        execvp(path, arguments), _exit(127);
    return waitpid(child, NULL, 0) < 0;
}

int main(int argc, char **argv) {
    const char *mode = argv[1];
    long count = argc > 2 ? atol(argv[2]) : 0;
    pthread_t thread;
    if (!strcmp(mode, "run"))
        repeat(work, count);
    if (!strcmp(mode, "launch"))
        return launch(argv[2], argv[3], argc > 4);
    if (!strcmp(mode, "shells"))
        while (count--)
            pclose(popen("true", "r")), work();
    if (!strcmp(mode, "crowd")) { /* that many children, all alive between their early and their late call */
        int go[2], ready[2];
        char byte;
        if (pipe(go) || pipe(ready))
            return 1;
        for (long i = 0; i < count; i++)
            if (!fork()) {
                close(go[1]), early();
                if (write(ready[1], "x", 1) == 1 && read(go[0], &byte, 1) == 0)
                    late();
                _exit(0);
            }
        for (long i = 0; i < count; i++)
            if (read(ready[0], &byte, 1) != 1)
                return 1;
        meet("crowd");
        close(go[1]);
    }
    if (!strcmp(mode, "threads")) /* that many threads in turn, with a request each */
        for (long i = 0; i < count; i++)
            pthread_create(&thread, NULL, request, NULL), pthread_join(thread, NULL), usleep(i % 16 ? 0 : 500);
    if (!strcmp(mode, "threads"))
        meet("threads");
    if (!strcmp(mode, "forks")) /* that many children in turn, with 20,000 calls each */
        for (long i = 0; i < count; i++) {
            if (!fork())
                repeat(early, 20000), _exit(0);
            wait(NULL);
        }
    if (!strcmp(mode, "stalled")) { /* that many calls, a meeting, and a child with 1,000 */
        repeat(early, count), meet("stalled");
        if (!fork())
            repeat(late, 1000), _exit(0);
        wait(NULL), meet("forked");
    }
    if (!strcmp(mode, "server")) /* that many workers with titles; each does 100 works before each meeting */
        for (long i = 0; i < count; i++)
            if (!fork()) {
                early();
                memset(argv[0], 0, argv[argc - 1] + strlen(argv[argc - 1]) - argv[0]);
                sprintf(argv[0], "worker %ld", i);
                for (const char *const *word = (const char *const[]){"first", "second", "third", NULL}; *word; word++)
                    repeat(work, 100), meet(*word);
                _exit(0);
            }
    if (!strcmp(mode, "daemon")) { /* ends at once, and leaves a grandchild whose call comes that many ms later */
        if (!fork() && setsid() > 0 && !fork())
            usleep(count * 1000), late();
        _exit(0);
    }
    if (!strcmp(mode, "first-thread-ends"))
        pthread_create(&thread, NULL, last_words, NULL), pthread_exit(NULL);
    while (wait(NULL) > 0) {}
    return 0;
}
