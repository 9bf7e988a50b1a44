// `mix` is inlined unless -DKEEP=noinline.
// -DROUNDS says how often `step` is called, and -DWORK how long `crunch` takes.
#ifndef KEEP
#define KEEP always_inline
#endif
#ifndef ROUNDS
#define ROUNDS 1000
#endif
#ifndef WORK
#define WORK 0
#endif

volatile unsigned state;

static inline __attribute__((KEEP)) void mix(void) { state = state * 31 + 7; }
__attribute__((noinline)) void step(void) { mix(), state++; }
__attribute__((noinline)) void crunch(void) {
    for (long index = 0; index < WORK; index++)
        state += index;
}

int main(void) {
    for (int round = 0; round < ROUNDS; round++)
        step();
    crunch();
    return 0;
}
