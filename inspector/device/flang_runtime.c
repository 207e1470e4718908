// flang calls the GPU device runtime even in code for the host plugin, which has none.
// These are the missing routines. They run each region on one thread of one team, unless
// `omplens run --sanitize` runs the kernel's threads. That then answers their calls of libomp.
#include <stddef.h>
#include <stdint.h>

// Weak, because a makefile may give the options twice. Hidden, to stay inside the device image.
#define ROUTINE __attribute__((weak, visibility("hidden")))

enum { RUN_THE_REGION = -1 };
// libomp's numbers for two schedules.
enum { ROUND_ROBIN = 33, DISTRIBUTE = 92 };

// From libomp.
int __kmpc_global_thread_num(void *place);
void __kmpc_serialized_parallel(void *place, int thread);
void __kmpc_end_serialized_parallel(void *place, int thread);
void __kmpc_push_num_threads(void *place, int thread, int count);
void __kmpc_fork_call(void *place, int count, void (*region)(int *, int *, void *), ...);
void __kmpc_for_static_init_8u(void *place, int thread, int schedule, int *has_last, uint64_t *first,
                               uint64_t *last, int64_t *stride, int64_t step, int64_t chunk);
void __kmpc_for_static_fini(void *place, int thread);
void __kmpc_barrier(void *place, int thread);

// Null without `--sanitize`.
__attribute__((weak)) int omplens_runs_threads(void);

static int has_threads(void) { return omplens_runs_threads && omplens_runs_threads(); }

// A kernel gets a team of its own, or its barriers would wait for the host's threads.
ROUTINE int __kmpc_target_init(void *environment, void *launch) {
  if (!has_threads()) __kmpc_serialized_parallel(NULL, __kmpc_global_thread_num(NULL));
  return RUN_THE_REGION;
}

ROUTINE void __kmpc_target_deinit(void) {
  if (!has_threads()) __kmpc_end_serialized_parallel(NULL, __kmpc_global_thread_num(NULL));
}

// flang gathers a region's variables in one struct, so there is at most one argument.
ROUTINE void __kmpc_parallel_60(void *place, int thread, int condition, int threads, int binding,
                                void (*region)(int *, int *, void *), void *wrapper,
                                void **arguments, int64_t count) {
  void *argument = count ? arguments[0] : NULL;
  if (has_threads()) {
    __kmpc_push_num_threads(place, thread, condition ? threads : 1);
    __kmpc_fork_call(place, 1, region, argument);
  } else {
    int number_in_team = 0;
    region(&thread, &number_in_team, argument);
  }
}

// flang 21's name for it.
ROUTINE __attribute__((alias("__kmpc_parallel_60"))) __typeof__(__kmpc_parallel_60) __kmpc_parallel_51;

// Every `stride`th iteration, from `first` up to `end`.
struct Turns {
  uint64_t first, end, stride;
};

static struct Turns share(void *place, int schedule, struct Turns all) {
  if (all.first == all.end) all.first = all.end = 1;
  int has_last;
  uint64_t first = all.first, last = all.end - 1;
  int64_t stride;
  __kmpc_for_static_init_8u(place, 0, schedule, &has_last, &first, &last, &stride, 1, 1);
  return schedule == DISTRIBUTE ? (struct Turns){first, last + 1, 1} : (struct Turns){first, all.end, stride};
}

static struct Turns begin_loop(void *place, uint64_t count, int among_teams, int among_threads) {
  struct Turns turns = {0, count, 1};
  if (!has_threads()) return turns;
  if (among_teams) turns = share(place, DISTRIBUTE, turns);
  if (among_threads) turns = share(place, ROUND_ROBIN, turns);
  return turns;
}

static void end_loop(void *place, int among_teams, int among_threads) {
  if (!has_threads()) return;
  if (among_threads) __kmpc_for_static_fini(place, 0);
  if (among_teams) __kmpc_for_static_fini(place, 0);
  // flang leaves out the barrier that ends a `do` construct, and does not tell of a `nowait`.
  if (!among_teams) __kmpc_barrier(place, 0);
}

#define LOOP(name, Index, among_teams, among_threads)                                        \
  ROUTINE void name(void *place, void (*body)(Index, void *), void *argument, Index count) { \
    struct Turns turns = begin_loop(place, count, among_teams, among_threads);               \
    for (uint64_t turn = turns.first; turn < turns.end; turn += turns.stride)                \
      body(turn, argument);                                                                  \
    end_loop(place, among_teams, among_threads);                                             \
  }

LOOP(__kmpc_for_static_loop_4u, uint32_t, 0, 1)
LOOP(__kmpc_for_static_loop_8u, uint64_t, 0, 1)
LOOP(__kmpc_distribute_static_loop_4u, uint32_t, 1, 0)
LOOP(__kmpc_distribute_static_loop_8u, uint64_t, 1, 0)
LOOP(__kmpc_distribute_for_static_loop_4u, uint32_t, 1, 1)
LOOP(__kmpc_distribute_for_static_loop_8u, uint64_t, 1, 1)

// libomp's would say that the kernel runs on the host.
ROUTINE int omp_is_initial_device(void) { return 0; }
