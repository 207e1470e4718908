// A mock CUDA runtime that reaches the driver as the real one does: dlopen, one dlsym, then
// cuGetProcAddress. Linked in with -fvisibility=hidden, it stands for nvcc's static cudart.
// With -DDRIVERLESS it needs no driver, like a runtime that uses a private door.
#include "driver.h"
#include <dlfcn.h>
#include <stdlib.h>

#ifdef DRIVERLESS

int cudaHostAlloc(void **out, size_t size, unsigned flags) { return !(*out = malloc(size)); }
int cudaMallocHost(void **out, size_t size) { return !(*out = malloc(size)); }
int cudaMallocManaged(void **out, size_t size, unsigned flags) { return !(*out = malloc(size)); }
int cudaFreeHost(void *block) { return free(block), 0; }
int cudaFree(void *block) { return free(block), 0; }
int cudaHostRegister(void *begin, size_t size, unsigned flags) { return 0; }
int cudaHostUnregister(void *begin) { return 0; }
int cudaDeviceReset(void) { return 0; }

#else

#define POINTER(name, symbol, version, parameters) int(*name) parameters;
static struct { DRIVER_FUNCTIONS(POINTER) STREAM_FUNCTIONS(POINTER) } functions;

static __typeof__(&functions) driver(void) {
  static Context *context;
  if (!context) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) abort();
    int (*resolve)(const char *, void *, int, uint64_t, int *) = dlsym(library, "cuGetProcAddress_v2");
    resolve("cuGetProcAddress", &resolve, 12000, 0, NULL);
#define RESOLVE(name, symbol, version, parameters) resolve(#name, &functions.name, version, 0, NULL);
    DRIVER_FUNCTIONS(RESOLVE) STREAM_FUNCTIONS(RESOLVE)
    functions.cuInit(0);
    functions.cuDevicePrimaryCtxRetain(&context, 0);
  }
  functions.cuCtxSetCurrent(context);
  return &functions;
}

int cudaHostAlloc(void **out, size_t size, unsigned flags) { return driver()->cuMemHostAlloc(out, size, flags); }
int cudaMallocHost(void **out, size_t size) { return driver()->cuMemHostAlloc(out, size, 0); }
int cudaMallocManaged(void **out, size_t size, unsigned flags) { return driver()->cuMemAllocManaged(out, size, flags); }
int cudaMalloc(void **out, size_t size) { return driver()->cuMemAlloc(out, size); }
int cudaMallocAsync(void **out, size_t size, void *stream) { return driver()->cuMemAllocAsync(out, size, stream); }
int cudaFreeHost(void *block) { return driver()->cuMemFreeHost(block); }
int cudaFree(void *block) { return driver()->cuMemFree(block); }
int cudaHostRegister(void *begin, size_t size, unsigned flags) { return driver()->cuMemHostRegister(begin, size, flags); }
int cudaHostUnregister(void *begin) { return driver()->cuMemHostUnregister(begin); }
int cudaDeviceReset(void) { return driver()->cuDevicePrimaryCtxReset(0); }

// A managed variable gets its address at the module's first use, not when it is registered.
static void **managed_cell;
static size_t managed_size;

void __cudaRegisterVar(void *module, void *host, char *device, char *name, int ext, size_t size, int constant, int global) {}
void __cudaUnregisterFatBinary(void *module) {}

void __cudaRegisterManagedVar(void *module, void **cell, char *device, char *name, int ext, size_t size, int constant, int global) {
  managed_cell = cell, managed_size = size;
}

void __cudaInitModule(void *module) { *managed_cell = malloc(managed_size); }

#endif
