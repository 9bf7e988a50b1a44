/* Loads, runs and unloads each plugin in turn, 100 times its position, and prints where it was. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        void *plugin = dlopen(argv[i], RTLD_NOW);
        if (!plugin) {
            fprintf(stderr, "%s\n", dlerror());
            return 1;
        }
        void (*run)(int) = (void (*)(int))dlsym(plugin, "run");
        printf("%p\n", (void *)run);
        run(100 * i);
        if (dlclose(plugin) || dlerror())
            return 2;
    }
}
