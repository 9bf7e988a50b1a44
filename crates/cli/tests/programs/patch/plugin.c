/* For the mode `plugins` of stock.c. */
static volatile int sink;

__attribute__((noinline)) void plugin_work(void) { sink++; }

__attribute__((constructor)) static void begin(void) {
    for (int call = 0; call < 5000; call++)
        plugin_work();
}
