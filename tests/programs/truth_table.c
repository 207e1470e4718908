// Every kind of CUDA memory on two devices, with no OpenMP runtime. argv[1] is the door to the driver.
#include "../cuda/driver.h"
#include "expect.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>

#define POINTER(name, symbol, version, parameters) int(*name) parameters;
static struct { DRIVER_FUNCTIONS(POINTER) STREAM_FUNCTIONS(POINTER) } cu;
static Context *first, *second;
static int pageable;
static char global[64];

#define ORDINARY(begin, size) EXPECT(begin, size, 0, pageable, pageable ? "pageable" : "ordinary")

static void *look_up(const char *door, const char *name, const char *symbol, int version, void *linked) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW), *found;
  if (!strcmp(door, "linked")) return linked;
  if (!strcmp(door, "dlsym")) return dlsym(library, symbol);
  int (*resolve)() = dlsym(library, "cuGetProcAddress_v2");
  MUST(resolve("cuGetProcAddress", &resolve, strcmp(door, "old-proc-address") ? 12000 : 11030, 0l, NULL));
  // Both stream forms are asked for, as cudart does, and each must keep its own meaning.
  void *other;
  long flags = strcmp(door, "per-thread") ? 0 : 2;
  MUST(resolve(name, &found, version, flags, NULL) || resolve(name, &other, version, 2 - flags, NULL));
  return found;
}

static void ordinary_memory(void) {
  char local[8], *guarded = pages(3), *file = mmap(NULL, 64, PROT_READ, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), 0);
  mprotect(guarded + 4096, 4096, PROT_NONE);
  ORDINARY(local, sizeof local);
  ORDINARY(global, sizeof global);
  ORDINARY(malloc(100), 100);
  ORDINARY(guarded, 4096);
  ORDINARY(file, 64);
  EXPECT(guarded, 3 * 4096, 0, 0, pageable ? "unreadable" : "ordinary");
  EXPECT((void *)4096, 8, 0, 0, pageable ? "unreadable" : "ordinary");
  EXPECT(NULL, 8, -1, 0, "null");
  EXPECT(local, SIZE_MAX, 0, 0, "wraps-around");
  EXPECT(local, 8, -1, 1, "host");
  EXPECT(local, 8, 2, 0, "no-such-device");
}

static void pinned_memory(void) {
  int unified = attribute("ATTR_41", 1), combined = unified && !getenv("STANDIN_WC_ELSEWHERE");
  void *block[5];
  for (int flags = 0; flags <= WRITE_COMBINED; flags++) MUST(cu.cuMemHostAlloc(&block[flags], 1000, flags));
#define PINNED(begin, size, device) EXPECT(begin, size, device, unified, unified ? "pinned" : "other-address")
  PINNED(block[0], 1000, 0);
  PINNED(block[0], 0, 1);
  PINNED(block[PORTABLE] + 999, 1, 1);
  PINNED(block[MAPPED], 1000, 0);
  EXPECT(block[WRITE_COMBINED], 8, 0, combined, combined ? "pinned" : "other-address");
  EXPECT(block[0], 1001, 0, unified && pageable, !unified ? "other-address" : pageable ? "pinned" : "past-region-end");
  MUST_FAIL(cu.cuMemFree(block[0]));
  PINNED(block[0], 8, 0);
  MUST(cu.cuMemFreeHost(block[0]));
  ORDINARY(block[0], 8);
  MUST(cu.cuMemAllocHost(&block[0], 16));
  PINNED(block[0], 16, 0);
  block[0] = global;
  MUST_FAIL(cu.cuMemAllocHost(&block[0], 0));
  ORDINARY(global, 1);
  MUST(standin_unseen(&block[0], 32, 0));
  PINNED(block[0] + 8, 24, 0);
}

static void registered_memory(void) {
  int usable = attribute("ATTR_91", 1) || pageable, mapped = pageable || (usable && !getenv("STANDIN_WC_ELSEWHERE"));
  char *range = pages(4);
  MUST(cu.cuMemHostRegister(range, 4096, 0) || cu.cuMemHostRegister(range + 4096, 4096, PORTABLE | MAPPED));
  MUST(cu.cuMemHostRegister(range + 8192, 4096, READ_ONLY) || cu.cuMemHostRegister(range + 12288, 4096, IO_MEMORY));
  MUST_FAIL(cu.cuMemHostRegister(range + 100, 8, 0));
  EXPECT(range, 8192, 1, usable, usable ? "registered" : "other-address");
  EXPECT(range + 8192, 8, 0, usable, usable ? "registered-read-only" : "other-address");
  EXPECT(range + 12288, 8, 0, mapped, mapped ? "registered" : "other-address");
  MUST(cu.cuMemHostUnregister(range));
  ORDINARY(range, 4096);
}

static void managed_memory(void) {
  int managed = attribute("ATTR_83", 1), concurrent = managed && attribute("ATTR_89", 1);
  const char *usual = managed ? "managed" : "managed-unsupported";
  void *block;
  MUST(cu.cuMemAllocManaged(&block, 64, ATTACH_HOST));
  EXPECT(block, 64, 0, concurrent, managed && !concurrent ? "attached-to-host" : usual);
  MUST(cu.cuStreamAttachMemAsync(NULL, block, 0, ATTACH_SINGLE));
  EXPECT(block, 64, 0, concurrent, managed && !concurrent ? "attached-to-stream" : usual);
  MUST(cu.cuStreamAttachMemAsync(NULL, block, 0, ATTACH_GLOBAL));
  EXPECT(block, 64, 1, managed, usual);
  MUST(cu.cuMemFree(block));
  ORDINARY(block, 8);
  MUST(cu.cuMemAllocManaged(&block, 64, ATTACH_GLOBAL));
  EXPECT(block, 64, 0, managed, usual);
  MUST(standin_unseen(&block, 64, 1));
  EXPECT(block, 64, 0, managed, usual);

  size_t size;
  MUST(cu.cuLibraryGetManaged(&block, &size, global, "counter"));
  EXPECT(global, 64, 1, managed, usual);
  MUST(cu.cuLibraryUnload(global));
  ORDINARY(global, 64);
  MUST(cu.cuLibraryGetGlobal(&block, &size, global, "table"));
  EXPECT(global, 64, 0, 1, "own-memory");
  MUST(cu.cuLibraryUnload(global));
}

static void device_memory(void) {
  void *own, *theirs;
  size_t pitch;
  MUST(cu.cuMemAllocPitch(&own, &pitch, 100, 4, 4));
  EXPECT(own, 4 * pitch, 0, 1, "own-memory");
  MUST(cu.cuCtxSetCurrent(second) || cu.cuMemAlloc(&theirs, 64) || cu.cuCtxSetCurrent(first));
  MUST_FAIL(cu.cuCtxEnablePeerAccess(second, 1));
  EXPECT(theirs, 64, 0, 0, "other-device");
  MUST(cu.cuCtxEnablePeerAccess(second, 0));
  EXPECT(theirs, 64, 0, 1, "peer-memory");
  EXPECT(own, 64, 1, 0, "other-device");
  MUST(cu.cuCtxDisablePeerAccess(second));
  EXPECT(theirs, 64, 0, 0, "other-device");
  MUST(cu.cuCtxEnablePeerAccess(second, 0) || cu.cuDevicePrimaryCtxReset(1));
  MUST(cu.cuCtxSetCurrent(second) || cu.cuMemAlloc(&theirs, 64) || cu.cuCtxSetCurrent(first));
  EXPECT(theirs, 64, 0, 0, "other-device");
  MUST(cu.cuIpcOpenMemHandle(&own, (IpcHandle){.bytes[63] = 100}, 1));
  EXPECT(own, 100, 0, 1, "own-memory");
  MUST(cu.cuIpcCloseMemHandle(own));
  ORDINARY(own, 8);
}

static void granted_memory(void) {
  Access grant = {{LOCATION_DEVICE, 1}, 3}, revoke = {{LOCATION_DEVICE, 1}, 0};
  Pool *pool;
  void *block, *later;
  MUST(cu.cuMemAllocAsync(&block, 64, NULL));
  EXPECT(block, 64, 0, 1, "granted");
  EXPECT(block, 64, 1, 0, "not-granted");
  MUST(cu.cuMemFreeAsync(block, NULL));
  EXPECT(block, 64, 0, 0, "freed");
  MUST(cu.cuMemPoolCreate(&pool, &(PoolProperties){1, 0, {LOCATION_HOST}}) || cu.cuMemAllocFromPoolAsync(&block, 64, pool, NULL));
  EXPECT(block, 64, 0, 0, "not-granted");
  MUST(cu.cuMemPoolSetAccess(pool, &grant, 1) || cu.cuMemAllocFromPoolAsync(&later, 64, pool, NULL));
  EXPECT(block, 64, 1, 1, "granted");
  EXPECT(later, 64, 1, 1, "granted");
  MUST(cu.cuMemPoolSetAccess(pool, &revoke, 1));
  EXPECT(later, 64, 1, 0, "not-granted");

  char *range = pages(2);
  MUST(cu.cuMemMap(range, 8192, 0, 1, 0));
  EXPECT(range, 8, 1, 0, "not-granted");
  MUST(cu.cuMemSetAccess(range, 4096, &grant, 1));
  EXPECT(range, 4096, 1, 1, "granted");
  EXPECT(range, 4097, 1, 0, "not-granted");
  EXPECT(range, 8, 0, 0, "not-granted");
  MUST(cu.cuMemUnmap(range, 8192) || munmap(range, 8192));
  EXPECT(range, 8, 1, 0, pageable ? "unreadable" : "ordinary");
}

static void teardown(void) {
  Context *extra;
  void *kept, *pooled, *lost;
  MUST(cu.cuMemAlloc(&kept, 64) || cu.cuMemAllocAsync(&pooled, 64, NULL));
  MUST(cu.cuCtxCreate(&extra, 0, 0) || cu.cuMemAllocHost(&lost, 64) || cu.cuCtxDestroy(extra));
  ORDINARY(lost, 8);
  MUST(cu.cuDevicePrimaryCtxRetain(&first, 0) || cu.cuDevicePrimaryCtxRelease(0));
  EXPECT(kept, 64, 0, 1, "own-memory");
  MUST(cu.cuDevicePrimaryCtxRelease(0));
  ORDINARY(kept, 8);
  EXPECT(pooled, 64, 0, 1, "granted");
}

int main(int argc, char **argv) {
#define LOOK_UP(name, symbol, version, parameters) cu.name = look_up(argv[1], #name, #symbol, version, symbol);
  DRIVER_FUNCTIONS(LOOK_UP) STREAM_FUNCTIONS(LOOK_UP)
  pageable = attribute("ATTR_88", 0);
  EXPECT(global, 1, 0, 0, "cuda-not-initialised");
  MUST_FAIL(cu.cuDevicePrimaryCtxRetain(&first, 0));
  MUST(cu.cuInit(0) || cu.cuDevicePrimaryCtxRetain(&first, 0) || cu.cuDevicePrimaryCtxRetain(&second, 1));
  MUST(cu.cuCtxSetCurrent(first));
  ordinary_memory();
  pinned_memory();
  registered_memory();
  managed_memory();
  device_memory();
  granted_memory();
  teardown();
  MUST((standin_per_thread_calls() > 0) != !strcmp(argv[1], "per-thread"));
}
