// cuda_hazards NAME: calls CUDA at a moment when a tracer might hold a lock. Exits with 0.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

int cudaMallocHost(void **, size_t), cudaFreeHost(void *);
__attribute__((weak)) int omp_target_is_accessible(const void *, size_t, int);

static pthread_mutex_t allocator = PTHREAD_MUTEX_INITIALIZER;
static int handlers_allocate, handlers_lock;
static volatile int stop;

static void allocate_and_free(void) {
  void *block;
  if (cudaMallocHost(&block, 32) || cudaFreeHost(block)) abort();
}

static void before_fork(void) {
  if (handlers_allocate) allocate_and_free();
  if (handlers_lock) pthread_mutex_lock(&allocator);
}

static void after_fork(void) {
  if (handlers_allocate) allocate_and_free();
  if (handlers_lock) pthread_mutex_unlock(&allocator);
}

// The earliest that a program can register, so these handlers nest inside nearly all others.
static void register_handlers(void) { pthread_atfork(before_fork, after_fork, after_fork); }
__attribute__((used, section(".preinit_array"))) static void (*early)(void) = register_handlers;

static void fork_often(void) {
  for (int round = 0; round < 50; round++) {
    int status;
    if (!fork()) _exit(0);
    if (wait(&status) < 0 || status) abort();
  }
}

static void allocates_in_fork_handlers(void) {
  allocate_and_free();
  handlers_allocate = 1;
  fork_often();
}

static void *allocate_under_the_lock(void *unused) {
  while (!stop) {
    pthread_mutex_lock(&allocator);
    allocate_and_free();
    pthread_mutex_unlock(&allocator);
    usleep(10);
  }
  return NULL;
}

static void fork_handler_waits_for_another_thread(void) {
  pthread_t thread;
  allocate_and_free();
  handlers_lock = 1;
  pthread_create(&thread, NULL, allocate_under_the_lock, NULL);
  fork_often();
  stop = 1;
  pthread_join(thread, NULL);
}

static void *kept;
static void free_kept(void) { cudaFreeHost(kept); }
static void leave(int signal) { exit(0); }

static void exits_from_a_signal_handler(void) {
  cudaMallocHost(&kept, 32);
  atexit(free_kept);
  signal(SIGPROF, leave);
  setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = 5000}, NULL);
  for (;;)
    if (omp_target_is_accessible) omp_target_is_accessible(kept, 32, 0);
}

int main(int argc, char **argv) {
  alarm(20);
#define HAZARD(name) if (!strcmp(argv[1], #name)) return name(), 0;
  HAZARD(allocates_in_fork_handlers)
  HAZARD(fork_handler_waits_for_another_thread)
  HAZARD(exits_from_a_signal_handler)
  abort();
}
