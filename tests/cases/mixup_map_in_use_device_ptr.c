// expect: address-mixup
// subject: cells
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: is a device address
// help: is_device_ptr
// edit: target map(tofrom: cells[0:4]) => target is_device_ptr(cells)
// why: Inside use_device_ptr the name means the device copy.
int main(void) {
  int storage[4] = {0}, *cells = storage;
#pragma omp target data map(tofrom: cells[0:4]) use_device_ptr(cells)
#pragma omp target map(tofrom: cells[0:4]) // HERE
  cells[0] = 1;
  return storage[0] != 1;
}
