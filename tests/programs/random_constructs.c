// random_constructs SEED [TAPE]: runs the directives in STEPS, a file that the test writes, in a random order.
// Each says its line on stderr first, so that the runtime's own log can be split by directive.
// A first run writes the runtime's answers to TAPE, and a second one reads them, and so takes the same path.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef SHARED
#pragma omp requires unified_shared_memory
#endif

struct Cell { char tag; int count; double mass; int *items; long tail; };
struct Wide { double origin[2]; int steps; _Alignas(32) double flux[4]; } wide;
struct List { int length; int *items; };
struct Pair { int unused, first, second; };
#pragma omp declare mapper(struct List list) map(list, list.items[0:list.length])
#pragma omp declare mapper(struct Pair pair) map(pair.first, pair.second)

static _Alignas(64) int a[16], grid[4][6], pointee[16], cell_items[8], list_items[4][4], placed[8], *p;
static _Alignas(64) struct Cell cell, other;
static _Alignas(64) struct List list, lists[3];
static _Alignas(64) struct Pair pair, pairs[3];
int global[4];
#ifndef SHARED
#pragma omp declare target(global)
#endif
extern char __executable_start, _end;
static int never;

static FILE *played, *recorded;

static int is_present(void *address, int device) {
  if (played) return getc(played) == 1;
  int answer = omp_target_is_present(address, device);
  if (recorded) putc(answer, recorded), fflush(recorded);
  return answer;
}

// Whether a range is wholly mapped or wholly not. Now and then it lies, to provoke an abort.
static int is_uniform(void *begin, size_t size, int device) {
  size_t present = 0;
  for (size_t at = 0; at < size; at++) present += is_present((char *)begin + at, device);
  return present == 0 || present == size || rand() % 30 == 0;
}

#define MARK fprintf(stderr, "LINE %d\n", __LINE__)

static void step(void *depth) {
  int device = rand() % 8 == 0;
  // Copies back of unwritten device memory may have replaced these.
  p = pointee, cell.items = cell_items, list = (struct List){4, list_items[3]};
  for (int index = 0; index < 3; index++) lists[index] = (struct List){4, list_items[index]};
  switch (rand() % COUNT) {
#include STEPS
  }
}

int main(int argc, char **argv) {
  srand(atoi(argv[1]));
  if (argc > 2 && !(played = fopen(argv[2], "r"))) recorded = fopen(argv[2], "w");
  fprintf(stderr, "DATA begin=%p, end=%p,\n", &__executable_start, &_end);
  for (int round = 0; round < 150; round++) {
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == (round % 10 == 0)) step(NULL);
  }
  fprintf(stderr, "LINE 0\n");
}
