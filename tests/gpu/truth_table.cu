// truth_table ROW: prepares one kind of memory, asks omplens about it, and lets a kernel try it.
// Exits with 0 if they agree, 1 if not, and 77 if this machine lacks the kind. No argument lists the rows.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

__managed__ int managed_variable;
__device__ int device_variable;
static int static_variable;

__global__ void load(const volatile int *address, int *out) { *out = *address; }

static void need(int status, int line) {
  if (status) printf("line %d gave status %d\n", line, status), exit(77);
}
#define NEED(call) need(call, __LINE__)
// Through the runtime, as PyTorch reaches the driver.
#define DRIVER(name) ((decltype(&name))entry_point(#name))

static void *entry_point(const char *name) {
  void *function = nullptr;
#if CUDART_VERSION >= 12050
  NEED(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
#else
  NEED(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault));
#endif
  return function;
}

static void *block;
static void *page(int rights = PROT_READ | PROT_WRITE) { return mmap(nullptr, 4096, rights, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
static void *pinned(unsigned flags) { return NEED(cudaHostAlloc(&block, 64, flags)), block; }
static void *registered(unsigned flags) { return NEED(cudaHostRegister(block = page(), 4096, flags)), block; }
static void *managed(unsigned flags) { return NEED(cudaMallocManaged(&block, 64, flags)), block; }

static void *of_second_gpu(bool pooled) {
  NEED(cudaSetDevice(1));
  NEED(pooled ? cudaMallocAsync(&block, 64, 0) : cudaMalloc(&block, 64));
  NEED(cudaDeviceSynchronize());
  return NEED(cudaSetDevice(0)), block;
}

static void *attached_to_stream() {
  cudaStream_t stream;
  NEED(cudaStreamCreate(&stream));
  NEED(cudaStreamAttachMemAsync(stream, managed(cudaMemAttachHost), 0, cudaMemAttachSingle));
  return NEED(cudaStreamSynchronize(stream)), block;
}

static void *granted_from_second_pool() {
  cudaMemPool_t pool;
  cudaMemAccessDesc access = {{cudaMemLocationTypeDevice, 0}, cudaMemAccessFlagsProtReadWrite};
  of_second_gpu(true);
  NEED(cudaDeviceGetDefaultMemPool(&pool, 1));
  return NEED(cudaMemPoolSetAccess(pool, &access, 1)), block;
}

static void *virtual_memory(bool granted) {
  CUmemAllocationProp properties = {};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle handle;
  CUdeviceptr address;
  size_t size;
  NEED(DRIVER(cuMemGetAllocationGranularity)(&size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  NEED(DRIVER(cuMemCreate)(&handle, size, &properties, 0));
  NEED(DRIVER(cuMemAddressReserve)(&address, size, 0, 0, 0));
  NEED(DRIVER(cuMemMap)(address, size, 0, handle, 0));
  if (granted) NEED(DRIVER(cuMemSetAccess)(address, size, &access, 1));
  return (void *)address;
}

#define ROW(name, ...) {name, [](int *stack) -> void * { return __VA_ARGS__; }}

static const struct { const char *name; void *(*prepare)(int *stack); } rows[] = {
    ROW("stack", stack),
    ROW("heap", calloc(1, 64)),
    ROW("static", &static_variable),
    ROW("anonymous-mapping", page()),
    ROW("file-mapping", mmap(nullptr, 64, PROT_READ, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), 0)),
    ROW("prot-none", page(PROT_NONE)),
    ROW("unmapped", (void *)4096),
    ROW("pinned", pinned(0)),
    ROW("pinned-portable", pinned(cudaHostAllocPortable)),
    ROW("pinned-mapped", pinned(cudaHostAllocMapped)),
    ROW("pinned-write-combined", pinned(cudaHostAllocWriteCombined)),
    ROW("pinned-freed", NEED(cudaFreeHost(pinned(0))), block),
    ROW("pinned-reset", pinned(0), NEED(cudaDeviceReset()), block),
    ROW("registered", registered(0)),
    ROW("registered-read-only", registered(cudaHostRegisterReadOnly)),
    ROW("registered-io", registered(cudaHostRegisterIoMemory)),
    ROW("unregistered", NEED(cudaHostUnregister(registered(0))), block),
    ROW("managed-global", managed(cudaMemAttachGlobal)),
    ROW("managed-host", managed(cudaMemAttachHost)),
    ROW("managed-single", attached_to_stream()),
    ROW("managed-variable", &managed_variable),
    ROW("managed-freed", NEED(cudaFree(managed(cudaMemAttachGlobal))), block),
    ROW("device", NEED(cudaMalloc(&block, 64)), block),
    ROW("device-variable", NEED(cudaGetSymbolAddress(&block, device_variable)), block),
    ROW("device-variable-shadow", &device_variable),
    ROW("other-device", of_second_gpu(false)),
    ROW("peer", of_second_gpu(false), NEED(cudaDeviceEnablePeerAccess(1, 0)), block),
    ROW("pool", NEED(cudaMallocAsync(&block, 64, 0)), block),
    ROW("pool-of-other-device", of_second_gpu(true)),
    ROW("pool-granted", granted_from_second_pool()),
    ROW("virtual", virtual_memory(false)),
    ROW("virtual-granted", virtual_memory(true)),
};

int main(int argc, char **argv) {
  auto is_accessible = (int (*)(const void *, size_t, int))dlsym(RTLD_DEFAULT, "omp_target_is_accessible");
  for (auto &row : rows) {
    if (argc < 2) puts(row.name);
    if (argc < 2 || strcmp(row.name, argv[1])) continue;
    int stack = 0, *out;
    if (!is_accessible || cudaFree(nullptr)) return puts("no preload, or no usable GPU"), 1;
    void *address = row.prepare(&stack);
    int answer = is_accessible(address, sizeof(int), 0);
    if (cudaMalloc(&out, sizeof *out)) return puts("cannot allocate the kernel's output"), 1;
    load<<<1, 1>>>((int *)address, out);
    if (cudaGetLastError()) return puts("cannot launch the kernel"), 1;
    int usable = cudaDeviceSynchronize() == cudaSuccess;
    printf("omplens %d, kernel %d\n", answer, usable);
    // A kernel may still reach freed memory by luck, which promises nothing.
    bool gone = strstr(row.name, "freed") || strstr(row.name, "reset");
    return gone ? answer > usable : answer != usable;
  }
  return argc >= 2;
}
