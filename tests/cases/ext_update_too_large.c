// expect: extension
// subject: v
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// why: The update names more than is mapped, so the runtime copies nothing and says nothing.
int main(void) {
  int v[16] = {0};
#pragma omp target data map(to: v[0:8])
  {
#pragma omp target map(alloc: v[0:8])
    v[1] = 1;
#pragma omp target update from(v[0:16]) // HERE
  }
  return v[1] != 1;
}
