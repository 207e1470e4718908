// expect: unattached-pointer
// subject: view.values
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: through `view.values`
// help: map(tofrom: view.values[0:n])
// edit: firstprivate(view) => map(to: view) map(tofrom: view.values[0:n])
// why: A private copy of an object still holds a host pointer.
static int table[4] = {1, 2, 3, 4};

struct View {
  long size;
  int *values;
  int at(int index) const { return values[index]; } // ACCESS
};

int main() {
  const int n = 4;
  View view{n, table};
  int last = 0;
#pragma omp target firstprivate(view) map(from: last) // HERE
  last = view.at(3);
  return last != 4;
}
