// expect: unattached-pointer
// subject: fill.work
// llvm: 14 15 16 17 18 19 21 22 23
// why: The lambda captures a pointer whose array was never mapped.
template <class Body> void forall(int count, Body fill) {
#pragma omp target // HERE
  for (int i = 0; i < count; i++) fill(i);
}

int main() {
  int *work = new int[8]();
  forall(8, [=](int i) { work[i] = i; });
  delete[] work;
}
