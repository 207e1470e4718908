// expect: unattached-pointer
// subject: counts
// llvm: 14 15 16 17 18 19 21 22 23
// builds: 16 17 18 19 21 22 23
// severity: error
// says: host memory through `counts`
// help: map(tofrom: counts[0:n])
// edit: target nowait => target nowait map(tofrom: counts[0:n])
// why: A deferred kernel writes to the main thread's stack.
int main(void) {
  int n = 4, storage[4] = {0}, *counts = storage;
#pragma omp target nowait // HERE
  for (int i = 0; i < n; i++) counts[i] = i; // ACCESS
#pragma omp taskwait
  return storage[3] != 3;
}
