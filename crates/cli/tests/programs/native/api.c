/* Uses the C API rightly and wrongly. The tests read the traces that each mode leaves. */
#include <errno.h>
#include <pthread.h>
#include <ringtrace.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition)                                                                                    \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            fprintf(stderr, "line %d: %s; last error: %s\n", __LINE__, #condition, ringtrace_last_error());  \
            exit(1);                                                                                         \
        }                                                                                                    \
    } while (0)
#define OK(call) EXPECT((call) == RINGTRACE_OK)
#define FAILS(call, error, text) EXPECT((call) == RINGTRACE_ERROR_##error && strstr(ringtrace_last_error(), text))

static ringtrace_image image;
static ringtrace_class type;
static ringtrace_method first, second;
static char objects[1000];

static void call(ringtrace_method method, int count) {
    while (count--) {
        OK(ringtrace_enter(method));
        OK(ringtrace_leave(method));
    }
}

static void errors(void) {
    ringtrace_image other;
    ringtrace_class stale_type;
    ringtrace_method method = first;
    EXPECT(!strcmp(ringtrace_last_error(), ""));
    FAILS(ringtrace_stop(), STATE, "no recording");
    FAILS(ringtrace_set_events(0), STATE, "no recording");
    FAILS(ringtrace_set_filter(""), STATE, "no recording");
    FAILS(ringtrace_snapshot(NULL), STATE, "no recording");
    FAILS(ringtrace_start("cals"), ARGUMENT, "`calls`");
    errno = EDOM;
    FAILS(ringtrace_start("output=missing/x.rtrace"), FAILED, "missing/x.rtrace");
    EXPECT(errno == EDOM && ringtrace_events() == 0);
    call(first, 1);

    OK(ringtrace_start(NULL));
    FAILS(ringtrace_start(NULL), STATE, "already");
    FAILS(ringtrace_set_events(1u << 20), ARGUMENT, "event");
    FAILS(ringtrace_set_filter(NULL), ARGUMENT, "`filter`");
    FAILS(ringtrace_set_filter("alloc"), ARGUMENT, "`alloc`");
    FAILS(ringtrace_snapshot(NULL), STATE, "flight");
    FAILS(ringtrace_define_image(NULL, NULL, &other), ARGUMENT, "`name`");
    FAILS(ringtrace_define_image("x", NULL, NULL), ARGUMENT, "`result`");
    FAILS(ringtrace_define_method(NULL, NULL, "x", NULL, 0, &method), HANDLE, "image handle is null");
    EXPECT(method == NULL);
    FAILS(ringtrace_enter(NULL), HANDLE, "null");
    FAILS(ringtrace_leave(NULL), HANDLE, "null");
    FAILS(ringtrace_unload_image(NULL), HANDLE, "null");
    FAILS(ringtrace_enter((ringtrace_method)type), HANDLE, "method");
    FAILS(ringtrace_enter((ringtrace_method)objects), HANDLE, "method");
    FAILS(ringtrace_enter((ringtrace_method)1), HANDLE, "method");
    FAILS(ringtrace_alloc(NULL, 1, type), ARGUMENT, "`address`");
    OK(ringtrace_free(NULL));

    OK(ringtrace_define_image("other", NULL, &other));
    OK(ringtrace_define_class(other, "Gone", &stale_type));
    OK(ringtrace_define_method(other, stale_type, "gone \xff", NULL, 0, &method));
    call(method, 3);
    OK(ringtrace_unload_image(other));
    ringtrace_method later;
    OK(ringtrace_define_method(image, NULL, "later", NULL, 0, &later));
    FAILS(ringtrace_enter(method), HANDLE, "stale");
    FAILS(ringtrace_leave(method), HANDLE, "stale");
    FAILS(ringtrace_alloc(objects, 1, stale_type), HANDLE, "stale");
    FAILS(ringtrace_define_method(image, stale_type, "x", NULL, 0, &method), HANDLE, "stale");
    FAILS(ringtrace_define_class(other, "X", &stale_type), HANDLE, "stale");
    FAILS(ringtrace_unload_image(other), HANDLE, "stale");

    /* A leave with no enter is ignored, and one of an outer call ends the inner ones. */
    OK(ringtrace_leave(second));
    OK(ringtrace_enter(first));
    OK(ringtrace_enter(second));
    OK(ringtrace_leave(first));
    call(later, 1);
    OK(ringtrace_stop());
    FAILS(ringtrace_stop(), STATE, "no recording");
}

static void masks(void) {
    OK(ringtrace_start("calls,alloc"));
    EXPECT(ringtrace_events() == (RINGTRACE_EVENT_CALLS | RINGTRACE_EVENT_ALLOCATIONS));
    call(first, 1);
    OK(ringtrace_alloc(objects, 1, type));
    OK(ringtrace_set_events(RINGTRACE_EVENT_ALLOCATIONS));
    EXPECT(ringtrace_events() == RINGTRACE_EVENT_ALLOCATIONS);
    call(first, 10);
    OK(ringtrace_enter(second));
    OK(ringtrace_alloc(objects + 1, 10, type));
    OK(ringtrace_leave(second));
    OK(ringtrace_set_events(RINGTRACE_EVENT_CALLS));
    call(first, 100);
    OK(ringtrace_alloc(objects + 11, 100, type));
    OK(ringtrace_set_filter("exclude=Type.fir*"));
    call(first, 1000);
    call(second, 5);
    OK(ringtrace_set_filter(""));
    call(first, 10000);
    OK(ringtrace_stop());
}

static void again(void) {
    OK(ringtrace_start("output=one.rtrace"));
    call(first, 1);
    OK(ringtrace_stop());
    call(first, 10);
    OK(ringtrace_start("output=two.rtrace,flight=1M"));
    call(first, 100);
    OK(ringtrace_snapshot("snapshot.rtrace"));
    call(first, 1000);
    /* Exit completes this one. */
}

static void *define_and_call(void *name) {
    ringtrace_method method;
    for (int i = 0; i < 5000; i++) {
        OK(ringtrace_define_method(image, NULL, (const char *)name, NULL, 0, &method));
        call(method, 2);
    }
    return NULL;
}

static void threads(void) {
    static char names[4][2] = {"a", "b", "c", "d"};
    pthread_t all[4];
    OK(ringtrace_start("counts"));
    for (int i = 0; i < 4; i++)
        pthread_create(&all[i], NULL, define_and_call, names[i]);
    for (int i = 0; i < 4; i++)
        pthread_join(all[i], NULL);
    OK(ringtrace_stop());
}

static volatile int has_forked;

static void *define_and_unload(void *unused) {
    while (!has_forked) {
        ringtrace_image other;
        OK(ringtrace_define_image("other", NULL, &other));
        /* Failing calls keep the lock busy without filling the table. */
        for (int i = 0; i < 1000; i++)
            ringtrace_unload_image(other);
    }
    return unused;
}

static void forks(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, define_and_unload, NULL);
    for (int i = 0, status; i < 50; i++) {
        if (!fork())
            _exit(ringtrace_define_method(image, NULL, "in child", NULL, 0, &first));
        EXPECT(wait(&status) > 0 && status == 0);
    }
    has_forked = 1;
    pthread_join(thread, NULL);
}

/* gcc must not take the block for one that is read before it is written. */
void *allocate(void) {
    void *block = malloc(8);
    ringtrace_alloc(block, 8, NULL);
    return block;
}

static void sampled(void) {
    OK(ringtrace_start("alloc-sample=10000"));
    for (int i = 0; i < 100000; i++) {
        OK(ringtrace_alloc(objects, 1000, type));
        OK(ringtrace_free(objects));
    }
    OK(ringtrace_stop());
}

#define MODE(function)                                                                                       \
    if (!strcmp(argv[argc - 1], #function))                                                                  \
    function()

int main(int argc, char **argv) {
    OK(ringtrace_define_image("script", NULL, &image));
    OK(ringtrace_define_class(image, "Type", &type));
    OK(ringtrace_define_method(image, type, "Type.first", NULL, 0, &first));
    OK(ringtrace_define_method(image, NULL, "second", NULL, 0, &second));
    MODE(errors);
    MODE(masks);
    MODE(again);
    MODE(threads);
    MODE(forks);
    MODE(sampled);
}
