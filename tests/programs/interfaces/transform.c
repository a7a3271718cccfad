// A distributed Fourier transform by FFTW.
#include <fftw3-mpi.h>

int main(void) {
    enum { N = 16 };
    ptrdiff_t rows, first;
    MPI_Init(NULL, NULL);
    fftw_mpi_init();
    fftw_complex *data = fftw_alloc_complex(fftw_mpi_local_size_2d(N, N, MPI_COMM_WORLD, &rows, &first));
    fftw_plan plan = fftw_mpi_plan_dft_2d(N, N, data, data, MPI_COMM_WORLD, FFTW_FORWARD, FFTW_ESTIMATE);
    for (int index = 0; index < rows * N; index++) data[index][0] = (first * N + index) % 7, data[index][1] = 0;
    fftw_execute(plan);
    if (first == 0) printf("found %.6f %.6f\n", data[0][0], data[N + 2][1]);
    return MPI_Finalize();
}
