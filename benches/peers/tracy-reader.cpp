// Stands in for Tracy's viewer: takes a client's stream up to its first plotted value, and prints how many
// zone events and bytes it held. Built against the headers of the client. Usage: tracy-reader PORT
#include <arpa/inet.h>
#include <cstdio>
#include <cstdlib>
#include <sys/socket.h>
#include <unistd.h>

#include "TracyProtocol.hpp"
#include "TracyQueue.hpp"
#include "tracy_lz4.cpp"

using namespace tracy;

static int client = -1;

[[noreturn]] static void fail(const char *why) {
    fprintf(stderr, "tracy-reader: %s\n", why);
    exit(1);
}

static void receive(void *place, size_t size) {
    if (recv(client, place, size, MSG_WAITALL) != ssize_t(size))
        fail("the stream ended early");
}

static void greet(int port) {
    sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    while (connect(client = socket(AF_INET, SOCK_STREAM, 0), (sockaddr *)&address, sizeof address)) {
        close(client);
        usleep(10000);
    }
    send(client, HandshakeShibboleth, HandshakeShibbolethSize, 0);
    send(client, &ProtocolVersion, sizeof ProtocolVersion, 0);
    HandshakeStatus status;
    receive(&status, sizeof status);
    if (status != HandshakeWelcome)
        fail("the client refused");
    WelcomeMessage welcome;
    receive(&welcome, sizeof welcome);
}

// Of an item, with the text that follows some kinds.
static size_t size_of(const char *item) {
    QueueType type = QueueType(*item);
    if (type >= QueueType::StringData)
        fail("the client sent an answer, and nothing was asked");
    size_t size = QueueDataSize[uint8_t(type)];
    uint8_t low = item[size], high = item[size + 1];
    if (type == QueueType::SingleStringData8 || type == QueueType::SecondStringData8)
        return size + 1 + low;
    if (type == QueueType::SingleStringData || type == QueueType::SecondStringData)
        return size + 2 + ProtocolOffset8Bit + low + 256 * high;
    return size;
}

int main(int argc, char **argv) {
    if (argc != 2)
        fail("usage: tracy-reader PORT");
    alarm(100);
    greet(atoi(argv[1]));
    // A frame may refer to the 64 KiB before it.
    static char packed[LZ4Size], frames[3 * TargetFrameSize + 2];
    LZ4_streamDecode_t *stream = LZ4_createStreamDecode();
    unsigned long events = 0, bytes = 0;
    for (char *next = frames;; next = next - frames > 2 * TargetFrameSize ? frames : next) {
        lz4sz_t size;
        receive(&size, sizeof size);
        if (size > sizeof packed)
            fail("a frame is too long");
        receive(packed, size);
        bytes += sizeof size + size;
        int length = LZ4_decompress_safe_continue(stream, packed, next, size, TargetFrameSize);
        if (length < 0)
            fail("a frame is damaged");
        for (char *end = next + length; next < end; next += size_of(next)) {
            QueueType type = QueueType(*next);
            if (type == QueueType::PlotDataDouble)
                return printf("%lu %lu\n", events, bytes) < 0;
            events += type >= QueueType::ZoneBegin && type <= QueueType::ZoneEnd16;
        }
    }
}
