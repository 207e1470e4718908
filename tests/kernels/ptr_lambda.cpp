// expect: unattached-pointer
// subject: body.values
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: through `body.values`
// help: target data map(tofrom: values[0:n])
// edit:   for_all(n, => #pragma omp target data map(tofrom: values[0:n])\n  for_all(n,
// why: The captured pointer leads to nothing that is mapped.
template <class Body> void for_all(int n, Body body) {
#pragma omp target teams distribute parallel for // HERE
  for (int i = 0; i < n; i++) body(i);
}

int main() {
  int n = 8, *values = new int[n];
  for_all(n, [=](int i) { values[i] = i; }); // ACCESS
  return values[7] != 7;
}
