/* Embeds Mono and, like most hosts, knows nothing of profilers: unaware_host WAY ASSEMBLY [ARGUMENT...]
   WAY is `plain`; `godot`, which loads the profiler of MONO_ENV_OPTIONS as Godot 3 does; `idle`, which never
   starts Mono; or `leave`, where the main thread ends by itself and the process when no thread is left.
   It finds Mono's functions by name, so it works both linked to Mono and not. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define MONO(result, name, ...) ((result(*)(__VA_ARGS__))dlsym(mono, #name))

void *volatile kept;

int main(int argc, char **argv) {
    for (int i = 0; i < 1000; i++) kept = malloc(777);
    if (strcmp(argv[1], "idle") == 0) return 0;
    void *mono = dlopen("libmonosgen-2.0.so.1", RTLD_NOW | RTLD_GLOBAL);
    MONO(void, mono_config_parse, char *)(NULL);
    char *options = getenv("MONO_ENV_OPTIONS");
    if (strcmp(argv[1], "plain") != 0 && strncmp(options, "--profile=", 10) == 0)
        MONO(void, mono_profiler_load, char *)(options + 10);
    void *domain = MONO(void *, mono_jit_init, char *)(argv[2]);
    void *assembly = MONO(void *, mono_domain_assembly_open, void *, char *)(domain, argv[2]);
    int status = MONO(int, mono_jit_exec, void *, void *, int, char **)(domain, assembly, argc - 2, argv + 2);
    if (strcmp(argv[1], "leave") != 0) return status;
    MONO(void, mono_jit_cleanup, void *)(domain);
    pthread_exit(NULL);
}
