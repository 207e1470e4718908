// expect: clean
// subject: -
// llvm: 14 15 16 17 18 19 21 22 23
// may-note: leak
// why: The advice for an array that is too long for its mapper.
#include <stdlib.h>

typedef struct { int count; double *values; } Row;

int main(void) {
  int n = 30000, last;
  Row *rows = malloc(n * sizeof *rows);
  for (int i = 0; i < n; i++) rows[i] = (Row){1, calloc(1, 8)};
#pragma omp target enter data map(to: rows[0:n])
  for (int i = 0; i < n; i++) {
#pragma omp target enter data map(to: rows[i].values[0:1])
  }
#pragma omp target map(from: last)
  last = rows[n - 1].count + rows[n - 1].values[0];
  return last != 1;
}
