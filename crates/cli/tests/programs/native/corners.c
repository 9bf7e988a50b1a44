/* Places where a tracer can hang, crash or change a program. The first argument picks one.
 * With -DLIBRARY this is the library that the program links, and with -DPLUGIN or -DNAME one that it loads. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNTRACED __attribute__((no_instrument_function))
enum { JUMPING_SIZE = 12345 };
extern jmp_buf out_of_malloc;
void work(void), in_child(void), on_alarm(int);

#if defined(NAME)

void NAME(void) {}

#elif defined(PLUGIN)

__attribute__((constructor)) static void load(void) {
    for (int i = 0; i < PLUGIN; i++)
        work();
}

#elif defined(LIBRARY)

jmp_buf out_of_malloc;
void *__libc_malloc(size_t);

/* The jump stands for one from a signal handler. */
UNTRACED void *malloc(size_t size) {
    if (size == JUMPING_SIZE)
        longjmp(out_of_malloc, 1);
    return __libc_malloc(size);
}

void work(void) { free(malloc(10)); }
__attribute__((aligned(4096))) void in_child(void) { free(malloc(20)); }
void on_alarm(int signal) { (void)signal; }

#else

static volatile int has_arrived;

UNTRACED static int stay(struct dl_phdr_info *info, size_t size, void *data) {
    for (has_arrived = 1;;)
        pause();
}

UNTRACED static void *hold_loader(void *unused) { return (void *)(long)dl_iterate_phdr(stay, unused); }

UNTRACED static void *cancelled(void *unused) {
    pthread_cancel(pthread_self());
    work();
    has_arrived = 1;
    pthread_testcancel();
    return unused;
}

UNTRACED static void *once(void *unused) {
    work();
    return unused;
}

UNTRACED static void *in_thread(void *(*routine)(void *), size_t stack_size) {
    pthread_t thread;
    pthread_attr_t attributes;
    void *result;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    pthread_create(&thread, &attributes, routine, NULL);
    pthread_join(thread, &result);
    return result;
}

static sigjmp_buf timeout;

UNTRACED static void time_out(int signal) { siglongjmp(timeout, signal); }

static void spin(void) {}

UNTRACED static void call(void *plugin, const char *name) { ((void (*)(void))dlsym(plugin, name))(); }

/* Every mode but the plugins' and "timeouts" calls work() once, and exits with 0 if all is as without a tracer. */
UNTRACED int main(int argc, char **argv) {
    const char *mode = argv[1];
    if (!strcmp(mode, "fork")) {
        pthread_t thread;
        int status;
        work();
        pthread_create(&thread, NULL, hold_loader, NULL);
        while (!has_arrived)
            usleep(1000);
        if (!fork()) {
            in_child();
            _exit(0);
        }
        return wait(&status) < 0 || status;
    }
    if (!strcmp(mode, "cancel"))
        return in_thread(cancelled, 1 << 20) != PTHREAD_CANCELED || !has_arrived;
    if (!strcmp(mode, "small_stack"))
        return in_thread(once, 64 << 10) != NULL;
    if (!strcmp(mode, "dlerror"))
        return dlopen("./missing.so", RTLD_NOW) || in_thread(once, 1 << 20) || !dlerror();
    if (!strcmp(mode, "jump")) {
        if (!setjmp(out_of_malloc))
            return malloc(JUMPING_SIZE) ? 1 : 2;
        work();
        return 0;
    }
    if (!strcmp(mode, "timeouts")) {
        int state;
        spin();
        signal(SIGALRM, time_out);
        for (volatile int i = 0; i < 50; i++)
            if (!sigsetjmp(timeout, 1))
                for (setitimer(ITIMER_REAL, &(struct itimerval){{0}, {0, 2000}}, NULL);;)
                    spin();
        return pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &state) || state != PTHREAD_CANCEL_ENABLE;
    }
    if (!strcmp(mode, "namespace")) {
        call(dlopen("./alpha.so", RTLD_NOW), "alpha");
        dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW);
        call(dlopen("./beta.so", RTLD_NOW), "beta");
        return 0;
    }
    if (!strcmp(mode, "grandchild")) { /* its parent swaps the plugins, and records nothing */
        void *plugin = dlopen("./alpha.so", RTLD_NOW);
        call(plugin, "alpha");
        if (!fork()) {
            dlclose(plugin);
            plugin = dlopen("./beta.so", RTLD_NOW);
            if (!fork())
                call(plugin, "beta");
        }
        wait(NULL);
        return 0;
    }
    if (!strcmp(mode, "load"))
        return !dlopen(argv[2], RTLD_NOW);
    if (!strcmp(mode, "reload")) { /* 500 times, under a storm of signals */
        work();
        signal(SIGALRM, on_alarm);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
        for (int i = 0; i < 500; i++)
            dlclose(dlopen(argv[2], RTLD_NOW));
        setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
        return 0;
    }
    return 3;
}

#endif
