/* Built with two values of ROOM, it has its call at one address but frames of two sizes. */
void hop(void (*next)(int), int depth) {
    char room[ROOM];
    __asm__ volatile("" : : "r"(room) : "memory");
    next(depth);
    __asm__ volatile("" : : "r"(room) : "memory");
}
