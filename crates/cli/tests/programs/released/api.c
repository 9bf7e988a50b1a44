/* A program written against the header of release 0.1.0, which is kept beside it. Neither may change.
 *
 * It uses every function and constant. In snapshot.rtrace, `Vm.run` has one call, which calls `step`
 * 3 times. In api.rtrace, `step` has 2 more calls from there, and has made two objects of the type
 * `Box`, of 24 and 40 bytes. The second is never freed. */
#include <ringtrace.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) check((condition), __LINE__)
#define OK(call) CHECK((call) == RINGTRACE_OK)

static void check(int holds, int line) {
    if (!holds) {
        fprintf(stderr, "line %d fails; the last error is: %s\n", line, ringtrace_last_error());
        exit(1);
    }
}

static void call(ringtrace_method method, int times) {
    while (times-- > 0) {
        OK(ringtrace_enter(method));
        OK(ringtrace_leave(method));
    }
}

int main(void) {
    static char objects[3][64];
    const uint32_t both = RINGTRACE_EVENT_CALLS | RINGTRACE_EVENT_ALLOCATIONS;
    ringtrace_image image;
    ringtrace_class vm, box;
    ringtrace_method run, step;
    ringtrace_status status = ringtrace_stop();

    CHECK(status == RINGTRACE_ERROR_STATE && ringtrace_last_error()[0] != '\0');
    CHECK(ringtrace_events() == 0);
    CHECK(ringtrace_start("no-such-option") == RINGTRACE_ERROR_ARGUMENT);
    CHECK(ringtrace_start("output=/no/such/folder/api.rtrace") == RINGTRACE_ERROR_FAILED);

    OK(ringtrace_define_image("script", "/app/script.vm", &image));
    OK(ringtrace_define_class(image, "Vm", &vm));
    OK(ringtrace_define_class(image, "Box", &box));
    OK(ringtrace_define_method(image, vm, "Vm.run", NULL, 0, &run));
    OK(ringtrace_define_method(image, NULL, "step", "script.vm", 12, &step));

    OK(ringtrace_start("calls,alloc,flight=1M,output=api.rtrace"));
    CHECK((ringtrace_events() & both) == both);
    OK(ringtrace_enter(run));
    call(step, 3);
    OK(ringtrace_snapshot("snapshot.rtrace"));

    OK(ringtrace_enter(step));
    OK(ringtrace_alloc(objects[0], 24, box));
    OK(ringtrace_alloc(objects[1], 40, box));
    OK(ringtrace_free(objects[0]));
    OK(ringtrace_free(NULL));
    OK(ringtrace_leave(step));

    OK(ringtrace_set_filter("exclude=step"));
    call(step, 100);
    OK(ringtrace_set_filter(""));

    OK(ringtrace_set_events(RINGTRACE_EVENT_CALLS));
    CHECK((ringtrace_events() & both) == RINGTRACE_EVENT_CALLS);
    OK(ringtrace_alloc(objects[2], 1000, NULL));
    call(step, 1);
    OK(ringtrace_leave(run));

    OK(ringtrace_set_events(RINGTRACE_EVENT_ALLOCATIONS));
    call(step, 1000);

    OK(ringtrace_unload_image(image));
    CHECK(ringtrace_enter(step) == RINGTRACE_ERROR_HANDLE);
    OK(ringtrace_stop());
    return 0;
}
