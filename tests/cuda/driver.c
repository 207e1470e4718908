// A stand-in libcuda.so.1: the public interface only, on the host's heap. It follows NVIDIA's headers
// and has not been compared with a GPU. Link it -Bsymbolic, with kernels.c.
//   STANDIN_CC=80,90         one device for each compute capability (default 90)
//   STANDIN_ATTR=88=1,91=0   device attributes
//   STANDIN_WC_ELSEWHERE=1   write-combined memory has another device address
//   STANDIN_LOG=1            print which library called cuInit, and each launch's context
#define _GNU_SOURCE
#define STANDIN_ITSELF
#include "driver.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum Kind { DEVICE = 1, PINNED = 2, MANAGED = 4, REGISTERED = 8, POOLED = 16, VIRTUAL = 32 };
enum { MOST_DEVICES = 8, MOST_BLOCKS = 1 << 16 };

struct Context { int ordinal, references; };
struct Pool { Location location; };
typedef struct { char *begin; size_t size; enum Kind kind; unsigned flags; Context *context; Pool *pool; } Block;

static int device_count, capability[MOST_DEVICES], block_count, per_thread_calls;
static Context primary[MOST_DEVICES];
static Pool default_pool[MOST_DEVICES];
static Block blocks[MOST_BLOCKS];
static __thread Context *current;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

#define CHECK_DEVICE(ordinal)                   \
  if (!device_count) return NOT_INITIALIZED;    \
  if (ordinal < 0 || ordinal >= device_count) return INVALID_DEVICE

// Devices and contexts.

int cuInit(unsigned flags) {
  Dl_info caller;
  if (getenv("STANDIN_LOG") && dladdr(__builtin_return_address(0), &caller))
    fprintf(stderr, "cuInit from %s\n", basename(caller.dli_fname));
  char *list = getenv("STANDIN_CC") ?: "90";
  if (!device_count)
    for (; *list && device_count < MOST_DEVICES; list += *list == ',', device_count++) {
      capability[device_count] = strtol(list, &list, 10);
      primary[device_count].ordinal = device_count;
      default_pool[device_count].location = (Location){LOCATION_DEVICE, device_count};
    }
  return device_count ? OK : NO_DEVICE;
}

int cuDriverGetVersion(int *version) { return *version = 13000, OK; }
int cuDeviceGetCount(int *count) { return *count = device_count, device_count ? OK : NOT_INITIALIZED; }
int cuDeviceGet(int *device, int ordinal) { CHECK_DEVICE(ordinal); return *device = ordinal, OK; }
int cuDeviceGetName(char *name, int size, int ordinal) { return snprintf(name, size, "stand-in %d", ordinal), OK; }
int cuDeviceGetUuid(char *uuid, int ordinal) { return memset(uuid, 0xa0 + ordinal, 16), OK; }
int cuDeviceTotalMem_v2(size_t *size, int ordinal) { return *size = 1ul << 32, OK; }
int cuDeviceCanAccessPeer(int *can, int from, int to) { return *can = from != to, OK; }

int cuDeviceGetAttribute(int *value, int attribute, int ordinal) {
  CHECK_DEVICE(ordinal);
  const int defaults[128] = {[1] = 1024, [2] = 1024, [5] = 0x7fffffff, [8] = 49152, [10] = 32, [16] = 2,
                             [39] = 2048, [75] = capability[ordinal] / 10, [76] = capability[ordinal] % 10,
                             [19] = 1, [41] = 1, [83] = 1, [89] = 1, [91] = 1, [99] = 1, [113] = 1, [115] = 1};
  *value = attribute < 128 ? defaults[attribute] : 0;
  int key, chosen, used;
  for (char *list = getenv("STANDIN_ATTR"); list && sscanf(list, "%d=%d%n", &key, &chosen, &used) == 2;
       list += used, list += *list == ',')
    if (key == attribute) *value = chosen;
  return OK;
}

static void drop(int index) {
  if (!(blocks[index].kind & (REGISTERED | VIRTUAL))) free(blocks[index].begin);
  blocks[index] = blocks[--block_count];
}

static int tear_down(Context *context) {
  pthread_mutex_lock(&lock);
  for (int index = block_count; index--;)
    if (blocks[index].context == context) drop(index);
  pthread_mutex_unlock(&lock);
  return OK;
}

int cuDevicePrimaryCtxRetain(Context **context, int ordinal) {
  CHECK_DEVICE(ordinal);
  __sync_add_and_fetch(&primary[ordinal].references, 1);
  return *context = &primary[ordinal], OK;
}

int cuDevicePrimaryCtxRelease_v2(int ordinal) {
  CHECK_DEVICE(ordinal);
  if (!primary[ordinal].references) return INVALID_CONTEXT;
  return __sync_sub_and_fetch(&primary[ordinal].references, 1) ? OK : tear_down(&primary[ordinal]);
}

int cuDevicePrimaryCtxGetState(int ordinal, unsigned *flags, int *active) {
  CHECK_DEVICE(ordinal);
  return *flags = 0, *active = primary[ordinal].references > 0, OK;
}

int cuCtxCreate_v2(Context **context, unsigned flags, int ordinal) {
  CHECK_DEVICE(ordinal);
  current = *context = calloc(1, sizeof **context);
  return current->ordinal = ordinal, OK;
}

int cuDevicePrimaryCtxReset_v2(int ordinal) { CHECK_DEVICE(ordinal); return tear_down(&primary[ordinal]); }
int cuCtxDestroy_v2(Context *context) { return context ? tear_down(context) : INVALID_VALUE; }
int cuCtxSetCurrent(Context *context) { return current = context, OK; }
int cuCtxGetCurrent(Context **context) { return *context = current, device_count ? OK : NOT_INITIALIZED; }
int cuCtxGetDevice(int *ordinal) { return current ? *ordinal = current->ordinal, OK : INVALID_CONTEXT; }
int cuCtxGetLimit(size_t *value, int limit) { return *value = 1 << 20, OK; }
int cuCtxEnablePeerAccess(Context *peer, unsigned flags) { return flags ? INVALID_VALUE : OK; }
int cuCtxDisablePeerAccess(Context *peer) { return OK; }

// Memory.

static int add(Block block) {
  pthread_mutex_lock(&lock);
  int status = block_count < MOST_BLOCKS ? blocks[block_count++] = block, OK : OUT_OF_MEMORY;
  pthread_mutex_unlock(&lock);
  return status;
}

static Block find(char *begin, size_t size) {
  Block found = {0};
  pthread_mutex_lock(&lock);
  for (Block *block = blocks; block < blocks + block_count; block++)
    if (begin < block->begin + block->size && block->begin < begin + size) found = *block;
  pthread_mutex_unlock(&lock);
  return found;
}

static int allocate(void **out, size_t size, enum Kind kind, unsigned flags, Pool *pool) {
  if (!device_count) return NOT_INITIALIZED;
  if (!current) return INVALID_CONTEXT;
  if (!size) return INVALID_VALUE;
  if (posix_memalign(out, 256, size)) return OUT_OF_MEMORY;
  return add((Block){*out, size, kind, flags, pool ? NULL : current, pool});
}

static int release(void *begin, int kinds, int status) {
  pthread_mutex_lock(&lock);
  for (int index = block_count; index--;)
    if (blocks[index].begin == begin && blocks[index].kind & kinds) drop(index), status = OK;
  pthread_mutex_unlock(&lock);
  return begin ? status : OK;
}

int cuMemAlloc_v2(void **out, size_t size) { return allocate(out, size, DEVICE, 0, NULL); }
int cuMemHostAlloc(void **out, size_t size, unsigned flags) { return allocate(out, size, PINNED, flags, NULL); }
int cuMemAllocHost_v2(void **out, size_t size) { return cuMemHostAlloc(out, size, 0); }
int cuMemAllocHost(void **out, unsigned size) { return cuMemHostAlloc(out, size, 0); }
int cuMemFree_v2(void *begin) { return release(begin, DEVICE | MANAGED | POOLED, INVALID_VALUE); }
int cuMemFreeHost(void *begin) { return release(begin, PINNED, INVALID_VALUE); }
int cuMemHostUnregister(void *begin) { return release(begin, REGISTERED, NOT_REGISTERED); }
int cuIpcOpenMemHandle_v2(void **out, IpcHandle handle, unsigned flags) { return cuMemAlloc_v2(out, handle.bytes[63]); }
int cuIpcCloseMemHandle(void *begin) { return cuMemFree_v2(begin); }
int standin_unseen(void **out, size_t size, int managed) { return allocate(out, size, managed ? MANAGED : PINNED, 0, NULL); }

int cuMemAllocPitch_v2(void **out, size_t *pitch, size_t width, size_t height, unsigned element) {
  *pitch = (width + 511) / 512 * 512;
  return cuMemAlloc_v2(out, *pitch * height);
}

int cuMemAllocManaged(void **out, size_t size, unsigned flags) {
  return flags == ATTACH_GLOBAL || flags == ATTACH_HOST ? allocate(out, size, MANAGED, 0, NULL) : INVALID_VALUE;
}

int cuMemHostRegister_v2(void *begin, size_t size, unsigned flags) {
  if (!current) return INVALID_CONTEXT;
  if (!begin || !size) return INVALID_VALUE;
  return find(begin, size).begin ? ALREADY_REGISTERED : add((Block){begin, size, REGISTERED, flags, current});
}

int cuMemHostGetDevicePointer_v2(char **device, char *host, unsigned flags) {
  Block block = find(host, 1);
  if (!(block.kind & (PINNED | REGISTERED))) return INVALID_VALUE;
  int elsewhere = block.flags & WRITE_COMBINED && getenv("STANDIN_WC_ELSEWHERE");
  return *device = host + (elsewhere ? 1l << 40 : 0), OK;
}

int cuMemPoolCreate(Pool **pool, const PoolProperties *properties) {
  *pool = malloc(sizeof **pool);
  return (*pool)->location = properties->location, OK;
}

int cuMemAllocFromPoolAsync(void **out, size_t size, Pool *pool, void *stream) { return allocate(out, size, POOLED, 0, pool); }
int cuMemAllocAsync(void **out, size_t size, void *stream) { return allocate(out, size, POOLED, 0, &default_pool[current->ordinal]); }
// The stream has not got that far, so the block is still there.
int cuMemFreeAsync(void *begin, void *stream) { return find(begin, 1).begin == begin ? OK : INVALID_VALUE; }
int cuMemPoolSetAccess(Pool *pool, const Access *list, size_t count) { return pool ? OK : INVALID_VALUE; }
int cuStreamAttachMemAsync(void *stream, void *begin, size_t size, unsigned flags) { return find(begin, 1).kind == MANAGED ? OK : INVALID_VALUE; }
int cuMemMap(void *begin, size_t size, size_t offset, uint64_t handle, uint64_t flags) { return add((Block){begin, size, VIRTUAL}); }
int cuMemSetAccess(void *begin, size_t size, const Access *list, size_t count) { return find(begin, size).begin ? OK : INVALID_VALUE; }
int cuMemUnmap(void *begin, size_t size) { return release(begin, VIRTUAL, INVALID_VALUE); }

int standin_per_thread_calls(void) { return per_thread_calls; }
#define PER_THREAD(symbol) \
  int symbol##_ptsz(void *a, void *b, void *c, void *d) { return per_thread_calls++, ((int (*)())symbol)(a, b, c, d); }
PER_THREAD(cuStreamAttachMemAsync) PER_THREAD(cuMemAllocAsync) PER_THREAD(cuMemAllocFromPoolAsync) PER_THREAD(cuMemFreeAsync)

int cuPointerGetAttributes(unsigned count, int *attributes, void **out, char *address) {
  if (!device_count) return NOT_INITIALIZED;
  Block block = find(address, 1);
  int on_host = block.kind & (PINNED | REGISTERED) || (block.pool && block.pool->location.kind == LOCATION_HOST);
  for (; count--; out++) switch (*attributes++) {
    case 1: *(void **)*out = block.context; break;
    case 2: *(unsigned *)*out = !block.begin ? 0 : on_host ? 1 : 2; break;
    case 3: *(void **)*out = block.begin ? address : NULL; break;
    case 8: *(unsigned *)*out = block.kind == MANAGED; break;
    case 9: *(int *)*out = block.context ? block.context->ordinal : block.pool ? block.pool->location.id : -2; break;
    case 11: *(void **)*out = block.begin; break;
    case 12: *(size_t *)*out = block.size; break;
    case 17: *(void **)*out = block.pool; break;
    default: return INVALID_VALUE;
  }
  return OK;
}

#define COPY(symbol) int symbol(void *to, void *from, size_t size) { return memmove(to, from, size), OK; }
COPY(cuMemcpyHtoD_v2) COPY(cuMemcpyDtoH_v2)

// Here the library handle is the 64 bytes of its one variable.
int cuLibraryGetGlobal(void **out, size_t *size, void *library, const char *name) { return *out = library, *size = 64, OK; }
int cuLibraryGetManaged(void **out, size_t *size, void *library, const char *name) { return *out = library, *size = 64, OK; }
int cuLibraryUnload(void *library) { return OK; }

// What libomptarget needs to find, or it shows no device.

int cuFuncGetAttribute(int *value, int attribute) { return *value = attribute == 0 ? 1024 : 0, OK; }
int cuFuncGetParamInfo(void) { return INVALID_VALUE; }

#define SUCCEED(symbol) int symbol(void) { return OK; }
SUCCEED(cuModuleUnload) SUCCEED(cuFuncSetAttribute) SUCCEED(cuCtxSetLimit) SUCCEED(cuDevicePrimaryCtxSetFlags_v2)
SUCCEED(cuStreamDestroy_v2) SUCCEED(cuEventDestroy)

#define REFUSE(symbol) int symbol(void) { return UNSUPPORTED; }
REFUSE(cuOccupancyMaxPotentialBlockSize) REFUSE(cuMemsetD16Async) REFUSE(cuMemsetD32Async) REFUSE(cuMemsetD2D8Async)
REFUSE(cuMemsetD2D16Async) REFUSE(cuMemsetD2D32Async) REFUSE(cuDeviceTotalMem) REFUSE(cuMemAddressReserve)
REFUSE(cuMemAddressFree) REFUSE(cuMemCreate) REFUSE(cuMemRelease) REFUSE(cuMemGetAllocationGranularity)
REFUSE(cuMemGetInfo) REFUSE(cuMemGetInfo_v2)

// A private interface, at which NVIDIA's own runtime stops.
int cuGetExportTable(const void **table, const void *id) { return *table = NULL, UNSUPPORTED; }

int cuGetProcAddress(const char *name, void **out, int version, uint64_t flags);

int cuGetProcAddress_v2(const char *name, void **out, int version, uint64_t flags, int *status) {
#define PLAIN(name, symbol, since, parameters) {#name, since, symbol, symbol},
#define STREAM(name, symbol, since, parameters) {#name, since, symbol, symbol##_ptsz},
  static const struct { const char *name; int since; void *plain, *per_thread; } table[] = {
      PLAIN(cuGetProcAddress, cuGetProcAddress_v2, 12000, ) PLAIN(cuGetProcAddress, cuGetProcAddress, 11030, )
      DRIVER_FUNCTIONS(PLAIN) STREAM_FUNCTIONS(STREAM) PLAIN(cuMemAllocHost, cuMemAllocHost, 2000, )
      PLAIN(cuMemAlloc, cuDeviceTotalMem, 2000, ) PLAIN(cuGetExportTable, cuGetExportTable, 3000, )};
  *out = NULL;
  for (size_t index = 0; index < sizeof table / sizeof *table && !*out; index++)
    if (!strcmp(name, table[index].name) && version >= table[index].since)
      *out = flags & 2 ? table[index].per_thread : table[index].plain;
  if (status) *status = !*out;
  return OK;
}

int cuGetProcAddress(const char *name, void **out, int version, uint64_t flags) {
  cuGetProcAddress_v2(name, out, version, flags, NULL);
  return *out ? OK : NOT_FOUND;
}
