// expect: out-of-bounds
// subject: table.weights
// llvm: 14 15 16 19 22
// severity: error
// why: The section is longer than the array that ends a global struct.
struct { int count; double weights[8]; } table;
double after[8];

int main(void) {
  int count = 10;
#pragma omp target update to(table.weights[0:count]) // HERE
#pragma omp target
  {}
}
