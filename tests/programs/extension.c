// A library that offloads, as a Python extension would.
int increment(int value) {
  struct { char tag; int value; double scale; } cell = {0, value, 1};
#pragma omp target map(cell.value, cell.scale)
  cell.value += cell.scale;
  return cell.value;
}
