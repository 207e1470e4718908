// The program behind the frozen traces: it makes every kind of record that a whole run can have.
#include <omp.h>
#include <stdlib.h>

struct Cell { double origin[2]; int steps; _Alignas(32) double flux[4]; };
struct List { int length; int *items; };
#pragma omp declare mapper(struct List list) map(list, list.items[0:list.length])
struct Shallow { int *data; };

int limit = 4;
#pragma omp declare target(limit)

int main(void) {
  struct Cell c = {0};
  int *items = calloc(8, sizeof *items), *unmapped = calloc(1, sizeof *unmapped), grid[4][6] = {0}, out[4];
  struct List list = {4, items};
  struct Shallow shallow = {unmapped};
  char unit[3] = "dB";
#pragma omp target map(tofrom: c.steps, c.flux) firstprivate(unit)
  c.steps += limit + unit[0];
#pragma omp target map(list) map(from: out) map(to: shallow)
  out[0] = list.items[0] = *shallow.data = 1;
#pragma omp target enter data map(to: grid, items[0:8])
#pragma omp target update to(grid[1:2:2][1:3])
  grid[0][0] = 1;
#pragma omp target map(to: grid)
  *unmapped += grid[0][0];
  free(items);
#pragma omp target exit data map(release: grid) nowait
#pragma omp taskwait

  int *block = omp_target_alloc(sizeof out, 0);
  omp_target_memcpy(block, out, sizeof out, 0, 0, 0, omp_get_initial_device());
  omp_target_associate_ptr(out, block, sizeof out, 0, 0);
  for (int step = 0; step < 2; step++) {
#pragma omp target map(out, unit)
    out[0] += unit[0];
  }
  omp_target_disassociate_ptr(out, 0);
  int wrong = !omp_target_is_accessible(block, 4, 0) || omp_target_is_accessible(block, 4, 9);
  omp_target_free(block, 0);
  return wrong;
}
