// expect: dangling
// subject: halo
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: after it was unmapped
// help: keep `halo` mapped
// edit: map(release: halo) => map(release: seen)
// why: A kernel keeps a device address beyond its mapping.
int main(void) {
  int halo[8] = {5}, *kept, seen = 0;
#pragma omp target enter data map(to: halo)
#pragma omp target map(from: kept)
  kept = halo;
#pragma omp target exit data map(release: halo) // HERE
#pragma omp target is_device_ptr(kept) map(from: seen)
  seen = kept[0]; // ACCESS
  return seen != 5;
}
