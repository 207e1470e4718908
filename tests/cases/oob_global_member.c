// expect: out-of-bounds
// subject: table.weights
// llvm: 14 15 16 17 18 19 21 22 23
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
