// A library whose `wait` and `wait3` are not the C library's, and with -DMAIN, a program that calls it.
#ifdef MAIN
int wait(int seconds, int minutes);

int main(void) { return wait(5, 1); }
#else
int wait3;

int wait(int seconds, int minutes) { return wait3 = seconds + 60 * minutes; }
#endif
