// Of 200 requests, three take about 200 ms: one waits for a mutex, one is blocked in `read`, and one computes.
#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>
#include <unistd.h>

#define OWN_FRAME extern "C" __attribute__((noinline))

using Clock = std::chrono::steady_clock;
static std::mutex mutex;
static std::atomic<bool> is_held;
static int channel[2];
static volatile long sink;

OWN_FRAME void parse() {
    for (int i = 0; i < 2000; i++) sink = sink + i;
}

OWN_FRAME void compact() {
    mutex.lock();
    is_held = true;
    usleep(200000);
    mutex.unlock();
    is_held = false;
}

OWN_FRAME void handle(int id) {
    parse();
    char byte;
    if (id == 50) std::lock_guard<std::mutex>{mutex};
    if (id == 100 && read(channel[0], &byte, 1) < 0) return;
    if (id == 150) {
        auto end = Clock::now() + std::chrono::milliseconds(200);
        while (Clock::now() < end)
            for (int i = 0; i < 9999; i++) sink = sink + i;
    }
    parse();
}

int main() {
    if (pipe(channel)) return 1;
    for (int id = 0; id < 200; id++) {
        std::thread other;
        if (id == 50) other = std::thread(compact);
        while (id == 50 && !is_held) {}
        if (id == 100) other = std::thread([] { usleep(200000), sink = write(channel[1], "x", 1); });
        handle(id);
        if (other.joinable()) other.join();
    }
}
