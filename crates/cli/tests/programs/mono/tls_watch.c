// Preloaded, it reports each use of general-dynamic thread-local storage by ringtrace's library:
// "handler" inside the handler of a real-time signal, and once "seen" for any other.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static void *(*real)(void *);
static int has_seen;

__attribute__((constructor)) static void find(void) { real = dlsym(RTLD_NEXT, "__tls_get_addr"); }

__attribute__((force_align_arg_pointer)) void *__tls_get_addr(void *index) {
    if (!real) find();
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    int in_handler = 0;
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++) in_handler += sigismember(&blocked, number);
    // A handler blocks its own signal only; ringtrace's threads block all.
    in_handler = in_handler == 1;
    Dl_info caller;
    if ((in_handler || !has_seen) && dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "ringtrace")) {
        has_seen = 1;
        const char *line = in_handler ? "handler\n" : "seen\n";
        if (write(1, line, strlen(line)) < 0) _exit(9);
    }
    return real(index);
}
