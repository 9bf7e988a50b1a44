/* ringtrace: record the calls and allocations of an interpreter or other runtime.
 *
 * Link with -lringtrace; `ringtrace lib-dir` prints the folder that holds the library and this file.
 * Any thread may call any function, but not from a signal handler. Strings are UTF-8, and are
 * copied. No function changes errno or is a cancellation point.
 *
 * A program that was built with this file runs with every later version of the library.
 */
#ifndef RINGTRACE_H
#define RINGTRACE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Tells gcc that a block is not read, so that it does not warn of one that is not yet filled. */
#if defined(__GNUC__) && __GNUC__ >= 11 && !defined(__clang__)
#define RINGTRACE_ADDRESS_ONLY_ __attribute__((__access__(__none__, 1)))
#else
#define RINGTRACE_ADDRESS_ONLY_
#endif

/* 0 for success. Later versions may add errors. */
typedef int ringtrace_status;
enum {
    RINGTRACE_OK = 0,
    RINGTRACE_ERROR_ARGUMENT = 1, /* a null pointer, an unknown option or an unknown event */
    RINGTRACE_ERROR_HANDLE = 2,   /* a null or stale handle, or one of another kind */
    RINGTRACE_ERROR_STATE = 3,    /* no recording is running, or one already is */
    RINGTRACE_ERROR_FAILED = 4    /* anything else, such as a file that cannot be written */
};

/* Why this thread's latest failing call failed; never NULL. Valid until the next one fails. */
const char *ringtrace_last_error(void);

/* ---- Recording ---- */

/* Begins a recording. `options` is spelled as for RINGTRACE: "calls,alloc,output=vm.rtrace".
 * NULL records calls into trace.rtrace. Under `ringtrace record`, or with RINGTRACE set, there is a
 * recording without this call, which then adds its options to it. */
ringtrace_status ringtrace_start(const char *options);

/* Ends the recording and completes its file. Another may be started. A normal exit does the same.
 * It has ended even if this fails: because a write did, or a filter matched nothing (ARGUMENT). */
ringtrace_status ringtrace_stop(void);

enum { RINGTRACE_EVENT_CALLS = 1 << 0, RINGTRACE_EVENT_ALLOCATIONS = 1 << 1 };

/* Switches each of these kinds of event on or off. Other kinds, such as samples, go on. */
ringtrace_status ringtrace_set_events(uint32_t mask);

/* Which of them are being recorded; 0 if there is no recording. Later versions may add bits. */
uint32_t ringtrace_events(void);

/* Replaces the filters: "include=app.*,exclude=*.tick". "" lets every method through. */
ringtrace_status ringtrace_set_filter(const char *filter);

/* Writes what a recording with flight=SIZE holds to `path`. With NULL, the file goes beside its output. */
ringtrace_status ringtrace_snapshot(const char *path);

/* ---- Definitions ----
 *
 * These work with or without a recording, and a handle serves every recording until its image is
 * unloaded. Handles are not addresses and are never reused. On failure, *result is set to NULL. */

typedef struct ringtrace_image_handle *ringtrace_image;
typedef struct ringtrace_class_handle *ringtrace_class;
typedef struct ringtrace_method_handle *ringtrace_method;

/* A script, module or assembly. `path` may be NULL. */
ringtrace_status ringtrace_define_image(const char *name, const char *path, ringtrace_image *result);

/* A type of object. */
ringtrace_status ringtrace_define_class(ringtrace_image image, const char *name, ringtrace_class *result);

/* A function. `name` is printed as it is given. `owner` and `file` may be NULL, and `line` 0. */
ringtrace_status ringtrace_define_method(ringtrace_image image, ringtrace_class owner, const char *name,
                                         const char *file, uint32_t line, ringtrace_method *result);

/* Makes the handles of an image, its classes and its methods stale. Their events keep their names.
 * Leave its open calls first; otherwise they end only with their callers. */
ringtrace_status ringtrace_unload_image(ringtrace_image image);

/* ---- Events ----
 *
 * While their kind of event is off, these check their arguments and record nothing. */

/* A call begins on this thread. */
ringtrace_status ringtrace_enter(ringtrace_method method);

/* This thread's innermost call of `method` ends, and with it any calls that it left open.
 * It is ignored if there is no such call. */
ringtrace_status ringtrace_leave(ringtrace_method method);

/* Call this after allocating. `type` may be NULL. The stack is that of the thread's open calls. */
ringtrace_status ringtrace_alloc(const void *address, size_t size, ringtrace_class type) RINGTRACE_ADDRESS_ONLY_;

/* Call this before freeing. As with free(), NULL is ignored. */
ringtrace_status ringtrace_free(const void *address) RINGTRACE_ADDRESS_ONLY_;

#undef RINGTRACE_ADDRESS_ONLY_

#ifdef __cplusplus
}
#endif

#endif
