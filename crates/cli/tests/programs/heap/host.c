/* A C program that calls run(1) in a plugin, whose libraries stay hidden from the rest. */
#include <dlfcn.h>

int main(int argc, char **argv) {
    void *plugin = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : 0;
    if (!plugin)
        return 1;
    ((void (*)(int))dlsym(plugin, "run"))(1);
}
