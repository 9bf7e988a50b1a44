/* A program whose size can be turned up in one direction. Usage: scale THREADS METHODS CALLS
 * The threads run one after another, and each makes CALLS calls, to the methods in turn. */
#include <pthread.h>
#include <ringtrace.h>
#include <stdio.h>
#include <stdlib.h>

static ringtrace_method *methods;
static long method_count, calls;

static void *work(void *unused) {
    for (long call = 0, next = 0; call < calls; call++) {
        ringtrace_enter(methods[next]);
        ringtrace_leave(methods[next]);
        next = next + 1 == method_count ? 0 : next + 1;
    }
    return unused;
}

int main(int argc, char **argv) {
    ringtrace_image image;
    if (argc != 4 || ringtrace_define_image("scale", NULL, &image))
        return 2;
    method_count = atol(argv[2]);
    calls = atol(argv[3]);
    methods = calloc(method_count, sizeof *methods);
    for (long index = 0; index < method_count; index++) {
        char name[32];
        snprintf(name, sizeof name, "method%ld", index);
        if (ringtrace_define_method(image, NULL, name, NULL, 0, &methods[index]))
            return 1;
    }
    for (long left = atol(argv[1]); left > 0; left--) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL))
            return 1;
    }
}
