// A library with BYTES of thread-local storage, in the model that it is compiled for.
__thread char NAME[BYTES];

char *touch(void) { return NAME; }
