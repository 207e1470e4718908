// expect: out-of-bounds
// subject: data
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// why: The section is one element longer than the vector.
#include <vector>

int main() {
  std::vector<double> values(100);
  double *data = values.data();
#pragma omp target data map(to: data[0:values.size() + 1]) // HERE
  {}
}
