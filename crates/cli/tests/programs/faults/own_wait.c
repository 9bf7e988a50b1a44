// A library whose `wait` is not the C library's, and with -DMAIN, a program that calls it.
#ifdef MAIN
int wait(int seconds, int minutes);

int main(void) { return wait(5, 1); }
#else
int wait(int seconds, int minutes) { return seconds + 60 * minutes; }
#endif
