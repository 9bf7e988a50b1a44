/* The program behind the released baselines of C. It may not change.
 *
 * Each of 100 calls of `order` calls `price` 20 times, and allocates 32 bytes in `wrap`.
 * The argument `calls` makes that 21 calls, `alloc` adds a call of malloc to `wrap`, `fewer` makes
 * it 10 calls, `spin` adds 0.1 s of processor time, and `slow` sleeps for 20 ms in one call of `price`.
 * `nap` does the same in a function of its own, and `abort` aborts at the end of `main`. */
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char *variant = "";
static void *volatile block;

void nap(void) {
    usleep(20000);
}

void price(int id) {
    if (id == 777 && !strcmp(variant, "slow"))
        usleep(20000);
    if (id == 777 && !strcmp(variant, "nap"))
        nap();
}

void wrap(void) {
    free(block = malloc(32));
    if (!strcmp(variant, "alloc"))
        free(block = malloc(8));
}

void order(int id) {
    int items = !strcmp(variant, "calls") ? 21 : !strcmp(variant, "fewer") ? 10 : 20;
    for (int i = 0; i < items; i++)
        price(id * 20 + i);
    wrap();
}

int main(int argc, char **argv) {
    if (argc > 1)
        variant = argv[1];
    for (int id = 0; id < 100; id++)
        order(id);
    while (!strcmp(variant, "spin") && clock() < CLOCKS_PER_SEC / 10) {}
    if (!strcmp(variant, "abort"))
        abort();
    return 0;
}
