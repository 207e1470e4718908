// expect: out-of-bounds
// subject: buffer
// llvm: 14 15 16 17 18 19 21 22 23
// severity: error
// says: `buffer[64]`
// help: the index is too large
// edit: count = 65 => count = 64
// why: A repeated store has its real length.
int main(void) {
  char buffer[64];
#pragma omp target map(from: buffer) // HERE
  {
    char *to = buffer;
    long count = 65;
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(count) : "a"(7) : "memory"); // ACCESS
  }
  return buffer[63] != 7;
}
