/* Takes pages from the kernel, and touches 96 MiB of them. */
#define _GNU_SOURCE
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

void mapped(void) {
    char *pages = mmap(NULL, 100 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(pages, 1, 96 * MIB);
    usleep(500000);
    munmap(pages + 10 * MIB, 80 * MIB);
}

void moved(void) { mremap(mmap(NULL, MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), MIB, 3 * MIB, MREMAP_MAYMOVE); }
void reserved(void) { mremap(mmap(NULL, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), MIB, 3 * MIB, MREMAP_MAYMOVE); }
void by_break(void) { sbrk(5000), sbrk(-1000); }

int main(void) {
    strdup("a heap");
    mapped(), moved(), reserved(), by_break();
}
