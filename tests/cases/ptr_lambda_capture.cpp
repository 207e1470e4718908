// expect: unattached-pointer
// subject: fill.work
// llvm: 14 15 16 19 22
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
