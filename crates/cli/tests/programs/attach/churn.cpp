// Threads that do nothing but allocate, throw, start threads and take signals, and check every result.
// It runs until its input ends, and then prints "ok". With an argument it has only its first thread.
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <poll.h>
#include <stdexcept>
#include <sys/time.h>
#include <thread>
#include <vector>

#define KEEP __attribute__((noinline))
static std::atomic<bool> is_over;

static void check(bool holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "wrong: %s\n", what);
        abort();
    }
}

// Small, so that a thread is often found among the instructions that a door hides.
KEEP long add(long a, long b) { return a + b; }
KEEP long pick(long a) { return a & 1 ? a * 3 : a / 2; }
KEEP double halve(double a) { return a * 0.5; }
KEEP void fail(long number) { throw std::out_of_range(std::to_string(number)); }

KEEP void compute(long round) {
    long sum = 0;
    double half = 0;
    for (long index = 0; index < 300; index++) {
        sum = add(sum, pick(2 * index));
        half += halve(index);
        asm volatile("" : "+r"(sum));
    }
    check(sum == 299 * 150 && half == 299 * 75, "a sum");
    char *block = (char *)malloc(16 + round % 3000);
    memset(block, round, 16);
    try {
        fail(round);
    } catch (const std::out_of_range &error) {
        check(atol(error.what()) == round && block[15] == (char)round, "an exception");
    }
    free(block);
}

// Long enough for a thread to be stopped in here, with a patched place in its signal frame.
static void on_alarm(int) {
    for (volatile int spin = 0; spin < 100000; spin = spin + 1) {}
}

int main(int argc, char **) {
    signal(SIGALRM, on_alarm);
    itimerval often = {{0, 1000}, {0, 1000}};
    setitimer(ITIMER_REAL, &often, nullptr);
    std::vector<std::thread> threads;
    if (argc == 1) {
        threads.emplace_back([] { for (long round = 0; !is_over; round++) compute(round); });
        threads.emplace_back([] { while (!is_over) std::thread(compute, 7).join(); });
        sigset_t alarm;
        sigemptyset(&alarm);
        sigaddset(&alarm, SIGALRM);
        pthread_sigmask(SIG_BLOCK, &alarm, nullptr);
    }
    puts("ready");
    fflush(stdout);
    for (pollfd input = {0, POLLIN, 0}; poll(&input, 1, argc == 1 ? -1 : 0) != 1;) {
        for (long round = 0; round < 100; round++) compute(round);
    }
    is_over = true;
    for (auto &thread : threads) thread.join();
    puts("ok");
}
