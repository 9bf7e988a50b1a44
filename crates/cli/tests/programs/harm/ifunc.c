/* Instrumented ifunc resolvers, which run while the loader is still relocating.
 * With -DLIBRARY it is a library that has one. Otherwise it is a program that has another. */
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef LIBRARY
static int add_plain(int a, int b) { return a + b; }
static void *choose_add(void) { return syscall(SYS_getpid) > 0 && syscall(SYS_close, -1) == -1 ? add_plain : NULL; }
int add(int, int) __attribute__((ifunc("choose_add")));
int sum(void) { return add(40, 2); }
#else
static int answer_plain(void) { return 42; }
static void *choose_answer(void) { return answer_plain; }
int answer(void) __attribute__((ifunc("choose_answer")));
int sum(void);
int main(void) { printf("%d %d\n", answer(), sum()); }
#endif
