/* Does what the runtime of the first release does under `record`: it makes a System V arena of that release's
   layout, greets `record`, and writes 1,000 untimed calls of a method `old`. scripts/check-released.sh tries the
   real one. Exits with 2 if `record` refuses. */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* For an arena of 16 MiB, in words. */
enum { SLOTS = (64 << 10) / 8, TABLE = (192 << 10) / 8, RINGS = TABLE + (4 << 20) / 8 };
static uint64_t *arena;

static void define(const void *bytes, size_t length) {
    uint64_t *used = &arena[16], *newest = &arena[17], *entry = &arena[TABLE + *used];
    entry[0] = *newest, entry[1] = length, memcpy(&entry[2], bytes, length);
    __atomic_store_n(newest, *used + 1, __ATOMIC_RELEASE);
    *used += 2 + (length + 7) / 8;
}

int main(void) {
    int segment = shmget(IPC_PRIVATE, 16 << 20, IPC_CREAT | 0600), record = socket(AF_UNIX, SOCK_STREAM, 0);
    arena = shmat(segment, NULL, 0);
    shmctl(segment, IPC_RMID, NULL);
    define("\0\0\0\0\1\7", 6); /* a process with the id 7 */
    define("\2\6counts", 8);
    define("\0\0\5\1\4\3old", 9);

    char *variable = getenv("RINGTRACE_RECORD"), *secret = strchr(variable, ':'), answer[2];
    struct sockaddr_un address = {AF_UNIX};
    memcpy(address.sun_path + 1, variable, secret - variable);
    if (connect(record, (void *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + (secret - variable)))
        return 1;
    dprintf(record, "record 1 %s %d\n", secret + 1, segment);
    if (read(record, answer, 2) != 2 || memcmp(answer, "ok", 2))
        return 2;

    uint64_t *slot = &arena[SLOTS];
    for (int i = 0; i < 1000; i++)
        arena[RINGS + 2 * i] = 2ul << 61 | 1ul << 59 | 1, arena[RINGS + 2 * i + 1] = 3ul << 61;
    slot[0] = 2000, slot[34] = 2048, slot[35] = 1, slot[36] = 1 | (uint64_t)getpid() << 32;
    arena[0] = arena[2] = 1;
    __atomic_store_n(&slot[32], 2, __ATOMIC_RELEASE);
    return 0;
}
