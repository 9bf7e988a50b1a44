// Six methods of equal cost, each called 10 times.
// -DONE=115 makes `third` do 15% more work, and -DALL=115 all of them, in the same number of calls.
#ifndef ONE
#define ONE 100
#endif
#ifndef ALL
#define ALL 100
#endif

volatile unsigned sum;
volatile int steps = 2000 * ALL, third_steps = 20 * ALL * ONE;

#define METHOD(name, count)                    \
    __attribute__((noinline)) void name(void) { \
        for (int i = 0, n = count; i < n; i++) \
            sum = sum * 3 + i;                 \
    }

METHOD(first, steps)
METHOD(second, steps)
METHOD(third, third_steps)
METHOD(fourth, steps)
METHOD(fifth, steps)
METHOD(sixth, steps)

int main(void) {
    for (int i = 0; i < 10; i++)
        first(), second(), third(), fourth(), fifth(), sixth();
}
