/* A library whose one function calls back into its caller. */
void relay(void (*callback)(void)) { callback(); }
