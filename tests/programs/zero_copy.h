// For -include, on LLVM 22: turns on automatic zero-copy behind omplens's back, as the runtime itself does on
// an MI300A.
#include <dlfcn.h>

struct OffloadEntry {
  unsigned long reserved;
  unsigned short version, kind;
  unsigned flags;
  void *address;
  const char *name;
  unsigned long size, data;
  void *auxiliary;
};

struct Registration {
  int image_count;
  void *images;
  struct OffloadEntry *begin, *end;
};

__attribute__((constructor)) static void turn_on_zero_copy(void) {
  enum { REQUIRES = 0x10, AUTOMATIC_ZERO_COPY = 0x20 };
  static struct OffloadEntry entry = {0, 1, 1, REQUIRES, 0, "", 0, AUTOMATIC_ZERO_COPY, 0};
  static struct Registration registration = {0, 0, &entry, &entry + 1};
  void *runtime = dlopen("libomptarget.so.22.1", RTLD_LAZY | RTLD_NOLOAD);
  ((void (*)(struct Registration *))dlsym(runtime, "__tgt_register_lib"))(&registration);
}
