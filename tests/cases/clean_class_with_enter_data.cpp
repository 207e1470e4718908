// expect: clean
// subject: -
// llvm: 14 15 16 17 18 19 21 22 23
// why: A class maps itself and its array in its constructor, and unmaps both in its destructor.
struct Field {
  int size;
  double *values;

  explicit Field(int size) : size(size), values(new double[size]()) {
#pragma omp target enter data map(to: this[0:1])
#pragma omp target enter data map(to: values[0:size])
  }
  ~Field() {
#pragma omp target exit data map(release: values[0:size])
#pragma omp target exit data map(release: this[0:1])
    delete[] values;
  }
  double add(double amount) {
#pragma omp target
    for (int i = 0; i < size; i++) values[i] += amount;
#pragma omp target update from(values[0:size])
    return values[0];
  }
};

int main() { return Field(8).add(1) + Field(8).add(2) != 3; }
