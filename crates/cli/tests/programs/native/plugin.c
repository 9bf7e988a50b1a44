/* Built with -DWORK=NAME. Loading it, running it with n and unloading it calls NAME n + 2 times. */
static void WORK(void) {}

__attribute__((constructor)) static void load(void) { WORK(); }
__attribute__((destructor)) static void unload(void) { WORK(); }

void run(int count) {
    while (count--)
        WORK();
}
