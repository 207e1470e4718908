// expect: clean
// subject: -
// llvm: 14 15 16 17 18 19 21 22 23
// why: Each change is moved by an update, a strided update, always, or the device address itself.
#include <omp.h>

struct Item { char kind; double value; };
int scale = 1;
#pragma omp declare target(scale)

int main(void) {
  int grid[4][4] = {{0}}, direct[4] = {0}, *pointer = direct, seen = 0;
  struct Item item = {1, 2};
#pragma omp target enter data map(to: grid, item, direct)
  grid[0][1] = grid[2][1] = scale = 3;
  ((char *)&item)[3] ^= 1;
#pragma omp target enter data map(to: grid)
#pragma omp target update to(grid[0:2:2][1:1])
#pragma omp target map(to: grid, item) map(always, to: scale) map(from: seen)
  direct[0] = seen = grid[2][1] * scale * item.kind;
#pragma omp target data use_device_ptr(pointer)
  omp_target_memcpy(&seen, pointer, sizeof seen, 0, 0, omp_get_initial_device(), 0);
#pragma omp target exit data map(delete: grid, item, direct)
  return seen != 9;
}
