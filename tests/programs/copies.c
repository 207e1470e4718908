// Fills and fetches mapped arrays with the routines alone. It exits 0 if all arrives.
#include <omp.h>

enum { ROWS = 4, COLUMNS = 8 };

int main(void) {
  int device = omp_get_default_device(), host = omp_get_initial_device(), sum = 0;
  int ones[ROWS][COLUMNS], rect[ROWS][COLUMNS], queued[ROWS][COLUMNS], set[COLUMNS], queued_set[COLUMNS];
  int row[COLUMNS], unused_by_kernels[COLUMNS], fetched[COLUMNS];
  for (int i = 0; i < ROWS * COLUMNS; i++) ones[i / COLUMNS][i % COLUMNS] = 1;
  size_t volume[] = {2, 3}, corner[] = {1, 2}, origin[] = {0, 0}, extents[] = {ROWS, COLUMNS};

#pragma omp target data map(alloc: rect, queued, set, queued_set, row)
  {
    omp_target_memcpy_rect(omp_get_mapped_ptr(rect, device), ones, sizeof(int), 2, volume, corner, origin,
                           extents, extents, device, host);
    omp_target_memcpy_rect_async(omp_get_mapped_ptr(queued, device), ones, sizeof(int), 2, volume, corner,
                                 origin, extents, extents, device, host, 0, 0);
    omp_target_memcpy_async(omp_get_mapped_ptr(row, device), ones, sizeof row, 0, 0, device, host, 0, 0);
    omp_target_memset(omp_get_mapped_ptr(set, device), 0, sizeof set, device);
    omp_target_memset_async(omp_get_mapped_ptr(queued_set, device), 0, sizeof queued_set, device, 0, 0);
#pragma omp taskwait
#pragma omp target map(from: sum)
    sum = rect[1][2] + rect[2][4] + queued[2][4] + row[7] + set[7] + queued_set[7] + BESIDE;
  }

#pragma omp target data map(to: unused_by_kernels)
  omp_target_memcpy(fetched, omp_get_mapped_ptr(unused_by_kernels, device), sizeof fetched, 0, 0, host, device);
  // This only asks how many dimensions are possible.
  return omp_target_memcpy_rect(0, 0, 0, 0, 0, 0, 0, 0, 0, device, host) < 3 || sum != 4;
}
