// The least MPI program, for any interface.
int MPI_Init(void *, void *), MPI_Finalize(void);

int main(void) { return MPI_Init(0, 0) || MPI_Finalize(); }
