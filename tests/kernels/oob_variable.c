// expect: out-of-bounds
// subject: counts
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: `counts[7]`, but only `counts[0:7]`
// help: the index is too large
// edit: argc + 6 => argc + 5
// why: The overrun lands beside a declare target variable.
#pragma omp declare target
int counts[7];
#pragma omp end declare target

int main(int argc, char **argv) {
  int last;
#pragma omp target map(from: last) // HERE
  last = counts[argc + 6]; // ACCESS
  return last;
}
