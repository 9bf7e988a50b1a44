/* Right answer: down is called 601 times, each call inside the last. Then request sleeps for 100 ms,
   and main for 100 ms more. */
#include <unistd.h>

static volatile int returns;

void down(int depth) {
    if (depth > 0)
        down(depth - 1);
    returns++;
}

void later(void) { usleep(100000); }

void request(void) {
    down(600);
    later();
}

int main(void) {
    request();
    later();
}
