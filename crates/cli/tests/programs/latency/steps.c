/* Repeats, a cycle, allocations, one slow call among its like, and more calls than a replay holds back. */
#include <stdlib.h>
#include <unistd.h>

static void *volatile block;

static void leaf(void) {}
static void other(void) {}

static void fill(int size) {
    block = malloc(size);
    free(block);
    leaf();
}

static void maybe_slow(int is_slow) {
    if (is_slow) usleep(500000);
}

static void tower(int height) {
    if (height > 1) tower(height - 1);
}

int main(void) {
    for (int i = 0; i < 1000; i++) leaf();
    for (int i = 0; i < 3; i++) other(), fill(100 * (i + 1));
    for (int i = 0; i < 5; i++) maybe_slow(i == 2);
    tower(1000);
}
