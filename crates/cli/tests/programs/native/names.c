/* The tests know the lines of this file. */
static volatile int sink;

int exported(void) { return sink; }

static inline __attribute__((always_inline)) void inlined(void) { sink = 1; }

__attribute__((noinline)) static void hidden(void) {
    inlined();
    sink = 2;
}

int main(void) {
    hidden();
    return EXTRA;
}
