// expect: address-mixup
// subject: cells
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: it is a host address
// help: map the data
// edit: is_device_ptr(cells) => map(cells[0:4])
// why: Nothing is mapped at all.
int main(void) {
  int storage[4] = {0}, *cells = storage;
#pragma omp target is_device_ptr(cells) // HERE
  cells[0] = 1;
  return storage[0] != 1;
}
