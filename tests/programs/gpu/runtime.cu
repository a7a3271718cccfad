// ranks: 2
// A program as users write one: NVIDIA's runtime, and kernels of its own. No model can run it.
#include "../cases/check.h"
#include <cuda.h>
#include <cuda_runtime.h>
#include <dlfcn.h>

#define CUDA(call) CHECK((int)(call) == 0)
// The toolkit's stub of the driver may be absent, so nothing links with it.
#define DRIVER(name, ...) CUDA(((decltype(name) *)dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))(__VA_ARGS__))
#define PEER (1 - rank)
#define GRID(stream) 256, 256, 0, stream
#define EACH(n, len) for (long n = blockIdx.x * blockDim.x + threadIdx.x; n < len; n += gridDim.x * blockDim.x)

enum { LEN = 3 << 20, UNSET = -7, LATE_CYCLES = 20000000 };

__device__ int of_module[2][LEN];
__device__ unsigned long long wrong;

__device__ int value_of(int seed, long n) { return (n * 2654435761u >> 8 & 0xfffff) + seed; }

__global__ void fill(int *data, long len, int seed, long cycles = 0) {
    for (long start = clock64(); clock64() - start < cycles;) {}
    EACH(n, len) data[n] = seed == UNSET ? UNSET : value_of(seed, n);
}

// Of each `period` integers, the first `width` are those of `seed`, and the rest are unset.
__global__ void compare(const int *data, long len, int seed, long period = 1, long width = 1) {
    EACH(n, len) if (data[n] != (n % period < width ? value_of(seed, n) : UNSET)) atomicAdd(&wrong, 1);
}

__global__ void crash(void) { *(volatile int *)8 = 0; }

static int all_was_right(void) {
    unsigned long long count;
    CUDA(cudaDeviceSynchronize());
    CUDA(cudaMemcpyFromSymbol(&count, wrong, sizeof count));
    return count == 0;
}

static int *on_device(long len) {
    int *made;
    CUDA(cudaMalloc(&made, len * sizeof(int)));
    return made;
}

// The kernels on the default stream are still running when MPI is called.
static void exchange(int *out, int *in, long len, long period = 1, long width = 1) {
    MPI_Datatype rows;
    MPI_Type_vector(len / period, width, period, MPI_INT, &rows), MPI_Type_commit(&rows);
    len -= len % period;
    fill<<<GRID(0)>>>(in, len, UNSET);
    fill<<<GRID(0)>>>(out, len, rank, LATE_CYCLES);
    MPI_Sendrecv(out, 1, rows, PEER, 0, in, 1, rows, PEER, 0, WORLD, MPI_STATUS_IGNORE);
    compare<<<GRID(0)>>>(in, len, PEER, period, width);
    CHECK(all_was_right());
    MPI_Type_free(&rows);
}

static void exchanges(int *out, int *in) {
    for (long len : {3000, 40000, (int)LEN}) exchange(out, in, len), exchange(out, in, len, 2), exchange(out, in, len, 1001, 13);
}

// One range of addresses over several allocations, as PyTorch's expandable segments are.
static int *mapped_in_pieces(size_t bytes) {
    CUmemAllocationProp kind = {};
    kind.type = CU_MEM_ALLOCATION_TYPE_PINNED, kind.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CUmemAccessDesc access = {kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr start;
    size_t piece;
    DRIVER(cuMemGetAllocationGranularity, &piece, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    bytes = (bytes + piece - 1) / piece * piece;
    DRIVER(cuMemAddressReserve, &start, bytes, 0, 0, 0);
    for (size_t at = 0; at < bytes; at += piece) {
        CUmemGenericAllocationHandle handle;
        DRIVER(cuMemCreate, &handle, piece, &kind, 0);
        DRIVER(cuMemMap, start + at, piece, 0, handle, 0);
    }
    DRIVER(cuMemSetAccess, start, bytes, &access, 1);
    return (int *)start;
}

static void each_allocator(void) {
    const size_t bytes = 2 * LEN * sizeof(int);
    int *made[5] = {on_device(2 * LEN), mapped_in_pieces(bytes)};
    CUDA(cudaGetSymbolAddress((void **)&made[2], of_module));
    CUDA(cudaMallocAsync(&made[3], bytes, 0));
    CUDA(cudaMallocManaged(&made[4], bytes));
    for (int n = 0; n < 5; n++) exchanges(made[n], made[(n + rank) % 5] + LEN);
}

static void over_four_gib(void) {
    const long len = (1L << 30) + 5000;
    int *out = on_device(len), *in = on_device(len);
    exchange(out, in, len, 1000, 1000), exchange(out, in, len, 1 << 20, 3);
    CUDA(cudaFree(out));
    CUDA(cudaFree(in));
}

static void between_kernels(unsigned flags) {
    cudaStream_t stream;
    MPIX_Stream adopted;
    MPI_Comm comm;
    MPI_Info info;
    int *out = on_device(LEN), *in = on_device(LEN);
    CUDA(cudaStreamCreateWithFlags(&stream, flags));
    MPI_Info_create(&info), MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", &stream, sizeof stream);
    MPIX_Stream_create(info, &adopted), MPIX_Stream_comm_create(WORLD, adopted, &comm);
    // The first rounds each need new pinned memory, while earlier ones may hold the stream.
    for (int round = 0; round < 600; round++) {
        MPI_Request requests[2];
        int len = round < 20 ? LEN >> (19 - round) : 1 + 37 * round;
        fill<<<GRID(stream)>>>(out, len, 2 * round + rank);
        MPIX_Irecv_enqueue(in, len, MPI_INT, PEER, 0, comm, &requests[0]);
        MPIX_Isend_enqueue(out, len, MPI_INT, PEER, 0, comm, &requests[1]);
        MPIX_Waitall_enqueue(2, requests, MPI_STATUSES_IGNORE);
        compare<<<GRID(stream)>>>(in, len, 2 * round + PEER);
    }
    CHECK(all_was_right());
    MPI_Comm_free(&comm), MPIX_Stream_free(&adopted), MPI_Info_free(&info);
}

// Tutti's first use of the context finds no room for a buffer of its own.
static void with_a_full_device(void) {
    CUDA(cudaDeviceReset());
    int *out = on_device(LEN), *in = on_device(LEN), *filler;
    fill<<<GRID(0)>>>(in, LEN, 0);
    compare<<<GRID(0)>>>(in, LEN, 0);
    CHECK(all_was_right());
    MPI_Barrier(WORLD);
    for (size_t bytes = 1L << 36; bytes >= 8 << 20;)
        if (cudaMalloc(&filler, bytes) != cudaSuccess) bytes /= 2;
    MPI_Barrier(WORLD);
    exchanges(out, in);
    MPI_Barrier(WORLD);
    CUDA(cudaDeviceReset());
    MPI_Barrier(WORLD);
}

static void after_a_crash(void) {
    int *buffer = on_device(LEN), sum;
    crash<<<1, 1>>>();
    CHECK(cudaDeviceSynchronize() != cudaSuccess);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK(MPI_Send(buffer, LEN, MPI_INT, PEER, 0, WORLD) != MPI_SUCCESS);
    CHECK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD) == MPI_SUCCESS && sum == 1);
}

int main(void) {
    start(2);
    each_allocator();
    over_four_gib();
    between_kernels(cudaStreamDefault), between_kernels(cudaStreamNonBlocking);
    with_a_full_device();
    after_a_crash();
    return MPI_Finalize();
}
