// The part of the CUDA driver interface that the stand-in has and the tests call.
#include <stddef.h>
#include <stdint.h>

typedef struct Context Context;
typedef struct Pool Pool;
typedef struct { int kind, id; } Location;
typedef struct { Location location; int rights; } Access;
typedef struct { int type, handle_types; Location location; char rest[72]; } PoolProperties;
typedef struct { char bytes[64]; } IpcHandle;

#ifdef STANDIN_ITSELF
enum { OK, INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, NO_DEVICE = 100, INVALID_DEVICE, INVALID_IMAGE = 200,
       INVALID_CONTEXT, NOT_FOUND = 500, NOT_READY = 600, ALREADY_REGISTERED = 712, NOT_REGISTERED,
       MISALIGNED_ADDRESS = 716, UNSUPPORTED = 801 };
#endif
enum { LOCATION_DEVICE = 1, LOCATION_HOST = 2 };
enum { PORTABLE = 1, MAPPED = 2, WRITE_COMBINED = 4, IO_MEMORY = 4, READ_ONLY = 8 };
enum { ATTACH_GLOBAL = 1, ATTACH_HOST = 2, ATTACH_SINGLE = 4 };

// X(name, symbol, the version from which the name means that symbol, parameters)
#define DRIVER_FUNCTIONS(X)                                                                  \
  X(cuInit, cuInit, 2000, (unsigned))                                                        \
  X(cuDriverGetVersion, cuDriverGetVersion, 2020, (int *))                                   \
  X(cuCtxCreate, cuCtxCreate_v2, 3020, (Context **, unsigned, int))                          \
  X(cuCtxDestroy, cuCtxDestroy_v2, 4000, (Context *))                                        \
  X(cuCtxSetCurrent, cuCtxSetCurrent, 4000, (Context *))                                     \
  X(cuCtxEnablePeerAccess, cuCtxEnablePeerAccess, 4000, (Context *, unsigned))               \
  X(cuCtxDisablePeerAccess, cuCtxDisablePeerAccess, 4000, (Context *))                       \
  X(cuDevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, 7000, (Context **, int))             \
  X(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2, 7000, (int))                    \
  X(cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset_v2, 7000, (int))                        \
  X(cuMemHostAlloc, cuMemHostAlloc, 2020, (void **, size_t, unsigned))                       \
  X(cuMemAllocHost, cuMemAllocHost_v2, 3020, (void **, size_t))                              \
  X(cuMemFreeHost, cuMemFreeHost, 2000, (void *))                                            \
  X(cuMemHostRegister, cuMemHostRegister_v2, 6050, (void *, size_t, unsigned))               \
  X(cuMemHostUnregister, cuMemHostUnregister, 4000, (void *))                                \
  X(cuMemAllocManaged, cuMemAllocManaged, 6000, (void **, size_t, unsigned))                 \
  X(cuMemAlloc, cuMemAlloc_v2, 3020, (void **, size_t))                                      \
  X(cuMemAllocPitch, cuMemAllocPitch_v2, 3020, (void **, size_t *, size_t, size_t, unsigned)) \
  X(cuMemFree, cuMemFree_v2, 3020, (void *))                                                 \
  X(cuIpcOpenMemHandle, cuIpcOpenMemHandle_v2, 11000, (void **, IpcHandle, unsigned))        \
  X(cuIpcCloseMemHandle, cuIpcCloseMemHandle, 4010, (void *))                                \
  X(cuMemPoolCreate, cuMemPoolCreate, 11020, (Pool **, const PoolProperties *))              \
  X(cuMemPoolSetAccess, cuMemPoolSetAccess, 11020, (Pool *, const Access *, size_t))         \
  X(cuMemMap, cuMemMap, 10020, (void *, size_t, size_t, uint64_t, uint64_t))                 \
  X(cuMemSetAccess, cuMemSetAccess, 10020, (void *, size_t, const Access *, size_t))         \
  X(cuMemUnmap, cuMemUnmap, 10020, (void *, size_t))                                         \
  X(cuLibraryGetGlobal, cuLibraryGetGlobal, 12000, (void **, size_t *, void *, const char *)) \
  X(cuLibraryGetManaged, cuLibraryGetManaged, 12000, (void **, size_t *, void *, const char *)) \
  X(cuLibraryUnload, cuLibraryUnload, 12000, (void *))

// These also have a form for per-thread streams, SYMBOL_ptsz.
#define STREAM_FUNCTIONS(X)                                                                  \
  X(cuStreamAttachMemAsync, cuStreamAttachMemAsync, 6000, (void *, void *, size_t, unsigned)) \
  X(cuMemAllocAsync, cuMemAllocAsync, 11020, (void **, size_t, void *))                      \
  X(cuMemAllocFromPoolAsync, cuMemAllocFromPoolAsync, 11020, (void **, size_t, Pool *, void *)) \
  X(cuMemFreeAsync, cuMemFreeAsync, 11020, (void *, void *))

#define DECLARE(name, symbol, version, parameters) int symbol parameters;
DRIVER_FUNCTIONS(DECLARE)
STREAM_FUNCTIONS(DECLARE)

// Not CUDA's: an allocation that no hook sees, and the number of calls of _ptsz forms.
int standin_unseen(void **out, size_t size, int managed);
int standin_per_thread_calls(void);
