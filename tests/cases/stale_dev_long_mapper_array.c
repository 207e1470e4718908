// expect: stale-on-device
// subject: rows
// llvm: 14 15 16 17 18 19 21 22
// severity: error
// says: only its first 341.33 KiB
// why: The mapper gives 90,000 components, and the runtime numbers them in 16 bits.
#include <stdlib.h>

typedef struct { int count; double *values; } Row;
#pragma omp declare mapper(Row row) map(row, row.values[0:1])

int main(void) {
  int n = 30000, last;
  Row *rows = malloc(n * sizeof *rows);
  for (int i = 0; i < n; i++) rows[i] = (Row){1, calloc(1, 8)};
#pragma omp target map(to: rows[0:n]) map(from: last) // HERE
  last = rows[n - 1].count;
  return last != 1;
}
