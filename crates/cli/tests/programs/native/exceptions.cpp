// 100 exceptions each pass a destructor in middle(), are thrown again by again(), and end in main.
#include <pthread.h>

#define KEEP __attribute__((noinline))
static volatile int sink;

namespace app {
struct Cleanup {
    KEEP ~Cleanup() { sink = 1; }
};
KEEP void thrower(int depth) {
    if (depth == 0)
        throw depth;
    thrower(depth - 1);
    sink = 2;
}
KEEP void middle() {
    Cleanup cleanup;
    thrower(3);
}
KEEP void caught() { sink = 3; }
KEEP void again() {
    try {
        middle();
    } catch (int) {
        caught();
        throw;
    }
}
inline __attribute__((always_inline)) void inlined() { again(); }
// Its frame is larger than those that were unwound, so depth alone cannot place it.
KEEP void after() {
    volatile char large[4096];
    large[sink] = 0;
}
KEEP void quit() { pthread_exit(nullptr); }
KEEP void *worker(void *) {
    Cleanup cleanup;
    quit();
    return nullptr;
}
} // namespace app

int main() {
    for (int i = 0; i < 100; i++) {
        try {
            app::inlined();
        } catch (int) {
        }
        app::after();
    }
    pthread_t thread;
    pthread_create(&thread, nullptr, app::worker, nullptr);
    pthread_join(thread, nullptr);
}
