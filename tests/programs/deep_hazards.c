// deep_hazards NAME [ARGUMENT]: a correct program that --deep could harm or accuse. Exits with 0.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static char *argument;

// Leaves the process only this many more bytes of address space.
static void limit_memory(long room) {
  long pages;
#pragma omp target
  {}
  if (fscanf(fopen("/proc/self/statm", "r"), "%ld", &pages) != 1) abort();
  setrlimit(RLIMIT_AS, &(struct rlimit){pages * 4096 + room, RLIM_INFINITY});
}

static int large_array_in_little_memory(void) {
  enum { COUNT = 3 << 20 };
  int *values = calloc(COUNT, sizeof(int));
  limit_memory(COUNT * sizeof(int) + atol(argument));
#pragma omp target data map(tofrom: values[0:COUNT])
  for (int step = 0; step < 3; step++) {
#pragma omp target
    values[COUNT - 1]++;
  }
  return values[COUNT - 1] != 3;
}

static int many_blocks_in_little_memory(void) {
  limit_memory(atol(argument));
  void **latest = NULL;
  for (void **next; (next = malloc(64)); latest = next) *next = latest;
  for (void **earlier; latest; latest = earlier) earlier = *latest, free(latest);
  int answer = 0;
#pragma omp target map(answer)
  answer = 42;
  return answer != 42;
}

static int sum_on_device(int *values, int count) {
  int sum = 0;
  for (int index = 0; index < count; index++) values[index] = 1;
#pragma omp target map(to: values[0:count]) map(sum)
  for (int index = 0; index < count; index++) sum += values[index];
  return sum;
}

static int grown_by(void *(*grow)(void *, size_t), void *plugin) {
  int *values = malloc(20000 * sizeof(int));
  if (sum_on_device(values, 20000) != 20000) return 1;
  values = grow(values, 22000 * sizeof(int));
  if (plugin) dlclose(plugin);
  return sum_on_device(values, 22000) != 22000;
}

static int grown_through_dlsym(void) { return grown_by(dlsym(RTLD_NEXT, "realloc"), NULL); }

static int grown_by_a_plugin(void) {
  void *plugin = dlopen(argument, RTLD_NOW);
  return grown_by(dlsym(plugin, "grow"), plugin);
}

// A fork's compiler sets a bit of its own beside `to` on a struct's member.
static int foreign_map_bit(void) {
  void __tgt_target_data_begin_mapper(void *, int64_t, int, void **, void **, int64_t *, int64_t *, void *, void *);
  static struct { long header[4], bounds[4]; } array = {.bounds = {1, 2, 3, 4}};
  void *bases[] = {&array, &array}, *begins[] = {array.bounds, array.bounds};
  int64_t sizes[] = {32, 32}, types[] = {0, 1LL << 48 | 1 | strtoll(argument, NULL, 16)};
  __tgt_target_data_begin_mapper(NULL, -1, 2, bases, begins, sizes, types, NULL, NULL);
  long *bounds = array.bounds, sum;
#pragma omp target map(from: sum)
  sum = bounds[0] + bounds[1] + bounds[2] + bounds[3];
  return sum != 10;
}

int main(int argc, char **argv) {
  argument = argv[2];
#define HAZARD(name) if (!strcmp(argv[1], #name)) return name();
  HAZARD(large_array_in_little_memory)
  HAZARD(many_blocks_in_little_memory)
  HAZARD(grown_through_dlsym)
  HAZARD(grown_by_a_plugin)
  HAZARD(foreign_map_bit)
  abort();
}
