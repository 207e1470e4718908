// expect: dangling
// subject: buffer
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// why: The array is deleted before the exit copies into it.
int main() {
  int *buffer = new int[4000](), *keeps_the_heap = new int[4000];
#pragma omp target enter data map(to: buffer[100:100]) // HERE
  delete[] buffer;
  // Otherwise the copy would land in whatever a library allocates next.
  int *volatile next_owner = new int[4000];
#pragma omp target exit data map(from: buffer[100:100])
  delete[] keeps_the_heap;
  delete[] next_owner;
}
