// expect: out-of-bounds
// subject: bins
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: `bins[3000000]`
// help: the index is too large
// edit: 3000000 => 3
// why: One wild index jumps far past its block.
#include <stdlib.h>

int main(int argc, char **argv) {
  int *bins = calloc(16, sizeof *bins), *other = calloc(1 << 22, sizeof *other), at = 3000000 * argc;
#pragma omp target map(bins[0:16], other[0:1 << 22]) // HERE
  other[0] = ++bins[at]; // ACCESS
  return other[0] != 1;
}
