// expect: uninitialized-copy
// subject: hits
// llvm: 14 15 16 17 18 19 21 22 23
// why: The kernel leaves one member of each element unwritten, beside the holes.
struct Hit { char found; double distance; int face; };

int main(void) {
  struct Hit hits[100];
#pragma omp target map(from: hits) // HERE
  for (int i = 0; i < 100; i++) hits[i].found = hits[i].distance = 1;
}
