/* Embeds Mono as a game engine would, and runs an assembly: host PROFILER ASSEMBLY [ARGUMENT...] */
#include <mono/jit/jit.h>
#include <mono/metadata/assembly.h>
#include <mono/metadata/mono-config.h>
#include <mono/metadata/profiler.h>

int main(int argc, char **argv) {
    mono_config_parse(NULL);
    /* Mono aborts if a mode is chosen a second time, so the module must not. */
    mono_jit_set_aot_mode(MONO_AOT_MODE_NORMAL);
    mono_profiler_load(argv[1]);
    MonoDomain *domain = mono_jit_init(argv[2]);
    int status = mono_jit_exec(domain, mono_domain_assembly_open(domain, argv[2]), argc - 2, argv + 2);
    mono_jit_cleanup(domain);
    return status;
}
