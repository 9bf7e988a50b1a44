/* Code whose names are easily lost. With -DPLUGIN it is a library, and with -DTWIN the other half of the program. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

static volatile long counter;

#if defined PLUGIN
void in_plugin(void) {}
#elif defined TWIN
#line 1 "twin.c"
__attribute__((noinline)) static void namesake(void) { for (long turn = 0; turn < 40000000; turn++) counter++; }
void twin(void) { namesake(); }
#else
void twin(void);

__attribute__((noinline)) static void namesake(void) {
    for (long turn = 0; turn < 400000; turn++) counter++; // short
    for (long turn = 0; turn < 40000000; turn++) counter++; // long
}

/* A loop that is compiled at run time, and named as perf expects. */
static void compile(void) {
    static const unsigned char loop[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
    void (*code)(long) = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[64];
    memcpy(code, loop, sizeof loop);
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx %zx JS:*count down\n", (long)code, sizeof loop);
    fclose(map);
    code(300000000);
    usleep(500000);
    unlink(path);
}

static void load(int from_memory) {
    char path[64] = "./plugin.so";
    if (from_memory) {
        int copy = memfd_create("plugin", 0);
        sendfile(copy, open(path, O_RDONLY), NULL, 1 << 24);
        sprintf(path, "/proc/self/fd/%d", copy);
    }
    void (*function)(void) = dlsym(dlopen(path, RTLD_NOW), "in_plugin");
    unlink("plugin.so");
    function();
    usleep(from_memory ? 500000 : 0);
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "namesakes")) namesake(), namesake(), twin();
    if (!strcmp(argv[1], "compiled")) compile();
    if (!strcmp(argv[1], "deleted")) load(0);
    if (!strcmp(argv[1], "memory")) load(1);
}
#endif
