// crashes NAME: one way for a process to die while a kernel runs.
#include <omp.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma omp declare target
static int *volatile nowhere;
static int descend(volatile char *above) {
  volatile char frame[4096];
  frame[0] = *above;
  return descend(frame) + frame[0];
}
#pragma omp end declare target

static void null_pointer(void) {
#pragma omp target
  *nowhere = 1; // the fault
}

static void on_a_worker(void) {
#pragma omp target parallel num_threads(2)
  if (omp_get_thread_num()) *nowhere = 1;
}

static void in_the_library(void) {
#pragma omp target
  abort();
}

static void division(void) {
  int zero = 0, one = 1;
#pragma omp target map(zero, one)
  one /= zero;
}

static void no_stack_left(void) {
#pragma omp target
  descend("");
}

static void pass_on(int number) {
  signal(number, SIG_DFL);
  raise(number);
}

static void behind_a_handler(void) {
  signal(SIGSEGV, pass_on);
  null_pointer();
}

// The kernel says when it runs, and then waits.
static void waiting_kernel(int pipe) {
#pragma omp target
  for (write(pipe, "", 1);;) sleep(1);
}

static void killed_by(int number) {
  int ends[2];
  pipe(ends);
  if (fork()) waiting_kernel(ends[1]);
  read(ends[0], &(char){0}, 1);
  kill(getppid(), number);
  _exit(0);
}

static void killed(void) { killed_by(SIGKILL); }
static void sent_a_fault(void) { killed_by(SIGSEGV); }

static void *crash_when_told(void *pipe) {
  read(*(int *)pipe, &(char){0}, 1);
  *nowhere = 1;
  return NULL;
}

static void on_a_host_thread(void) {
  int ends[2];
  pipe(ends);
  pthread_create(&(pthread_t){0}, NULL, crash_when_told, ends);
  waiting_kernel(ends[1]);
}

int main(int argc, char **argv) {
#define CRASH(name) if (!strcmp(argv[1], #name)) name();
  CRASH(null_pointer) CRASH(on_a_worker) CRASH(in_the_library) CRASH(division) CRASH(no_stack_left)
  CRASH(behind_a_handler) CRASH(killed) CRASH(sent_a_fault) CRASH(on_a_host_thread)
}
