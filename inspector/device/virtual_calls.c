// From LLVM 23, a kernel asks the GPU device runtime where the device has a vtable or an `indirect`
// function of the host's. The host plugin has no such runtime, so this answers in its place.
#include <stdint.h>

struct Translation {
  void *on_host, *on_device;
};

// libomptarget fills it in when it loads an image that has one.
__attribute__((weak, visibility("protected"))) struct {
  uint64_t before[3];
  const struct Translation *translations;
  uint64_t count;
  uint64_t after;
} __omp_rtl_device_environment = {{0}};

__attribute__((weak, visibility("hidden"))) void *__llvm_omp_indirect_call_lookup(void *address) {
  const struct Translation *all = __omp_rtl_device_environment.translations;
  // They are sorted by their host addresses.
  uint64_t first = 0, end = __omp_rtl_device_environment.count;
  while (first < end) {
    uint64_t middle = first + (end - first) / 2;
    if (all[middle].on_host == address) return all[middle].on_device;
    if ((uintptr_t)all[middle].on_host < (uintptr_t)address)
      first = middle + 1;
    else
      end = middle;
  }
  return address;
}
