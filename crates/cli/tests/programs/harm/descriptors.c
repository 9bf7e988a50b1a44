/* Closes its low descriptors as a daemon does, again and again, while the drain looks up its names.
 * A new descriptor must get the lowest number, and stay open. */
#include <assert.h>
#include <fcntl.h>
#include <unistd.h>

void reopen(void) {
    for (int descriptor = 3; descriptor < 8; descriptor++) close(descriptor);
    assert(dup(0) == 3 && dup(0) == 4 && fcntl(3, F_GETFD) == 0);
}

int main(void) {
    for (int i = 0; i < 20000; i++) reopen();
}
