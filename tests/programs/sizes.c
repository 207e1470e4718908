// Programs of real sizes. Usage: sizes NAME
#include <stdlib.h>
#include <string.h>

static const long GIBIBYTE = (1L << 30) / sizeof(double);
static const long LARGE = (40L << 20) / sizeof(double);

static void unsent_at_the_end(void) {
  long n = GIBIBYTE;
  double *field = calloc(n, 8), seen;
#pragma omp target data map(to: field[0:n])
  {
    field[n - 1] = 5;
#pragma omp target map(to: field[0:n]) map(from: seen)
    seen = field[n - 1];
  }
}

static void lost_at_the_end(void) {
  long n = GIBIBYTE;
  double *field = calloc(n, 8);
#pragma omp target map(to: field[0:n])
  field[n - 2] = 5;
}

static void unwritten_at_the_end(void) {
  long n = LARGE;
  double *field = malloc(n * 8);
#pragma omp target map(from: field[0:n])
  for (long i = 0; i < n - 1; i++) field[i] = 0;
}

// More arrays than the budget for exact copies holds.
static void unsent_in_the_last_of_many(void) {
  enum { ARRAYS = 20 };
  long n = (16L << 20) / 8;
  double *field = NULL, seen;
  for (int array = 0; array < ARRAYS; array++) {
    field = calloc(n, 8);
#pragma omp target enter data map(to: field[0:n])
  }
  field[n / 2] = 5;
#pragma omp target map(to: field[0:n]) map(from: seen)
  seen = field[n / 2];
}

// The host sends its last element and fetches its neighbour, which share a page.
static void halo_exchange(void) {
  long n = LARGE;
  double *field = calloc(n, 8);
#pragma omp target data map(field[0:n])
  for (int step = 1; step <= 3; step++) {
#pragma omp target map(field[0:n])
    for (long i = 0; i < n - 1; i++) field[i] += 1;
#pragma omp target update from(field[n - 2:1])
    field[n - 1] = field[n - 2];
#pragma omp target update to(field[n - 1:1])
  }
}

static void both_sides_change_a_page(void) {
  long n = LARGE;
  double *field = calloc(n, 8);
#pragma omp target data map(to: field[0:n])
  {
#pragma omp target
    field[n - 2] = 1;
    field[n - 1] = 2;
  }
}

static void many_pointers(void) {
  double *rows[1024] = {0};
#pragma omp target map(to: rows)
  rows[0] = rows[1023];
}

static void pointer_far_into_an_array(void) {
  long n = 2 << 20, k = n - 1000;
  struct cell { long count; double *data; } *cells = calloc(n, sizeof *cells);
  cells[k].data = calloc(4, 8);
#pragma omp target data map(to: cells[0:n])
#pragma omp target map(to: cells[k:1])
  cells[k].data[0] = 1;
}

static void many_ranges(void) {
  long n = 120000;
  double *cells = calloc(n * 16, 8);
  for (long i = 0; i < 2 * n; i++) {
    double *cell = cells + i % n * 16;
#pragma omp target data map(alloc: cell[0:16])
    {}
  }
}

static void million_live_mappings(void) {
  long n = 1000000;
  double *cells = calloc(n * 4, 8);
  for (long i = 0; i < n; i++) {
    double *cell = cells + i * 4;
#pragma omp target enter data map(to: cell[0:4])
  }
}

int main(int argc, char **argv) {
#define TRY(name) if (!strcmp(argv[1], #name)) return name(), 0
  TRY(unsent_at_the_end);
  TRY(lost_at_the_end);
  TRY(unwritten_at_the_end);
  TRY(unsent_in_the_last_of_many);
  TRY(halo_exchange);
  TRY(both_sides_change_a_page);
  TRY(many_pointers);
  TRY(pointer_far_into_an_array);
  TRY(many_ranges);
  TRY(million_live_mappings);
  return 2;
}
