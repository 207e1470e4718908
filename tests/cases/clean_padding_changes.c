// expect: clean
// subject: -
// llvm: 14 15 16 17 18 19 21 22 23
// may-note: stale-on-device
// why: The host rewrites the same values, with other bits beside the bit-fields and the long double.
#include <stdlib.h>
#include <string.h>

struct Flags { unsigned mode : 3, level : 2; long double scale; };

static void set(struct Flags *flags, int garbage) {
  memset(flags, garbage, sizeof *flags);
  flags->mode = 5, flags->level = 1, flags->scale = 2;
}

int main(void) {
  struct Flags flags;
  int seen;
  set(&flags, 0);
#pragma omp target data map(to: flags)
  {
    set(&flags, 0xff);
#pragma omp target map(to: flags) map(from: seen)
    seen = flags.mode + flags.scale;
  }
  return seen != 7;
}
