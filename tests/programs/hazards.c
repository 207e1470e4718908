// hazards NAME: one way in which a program could be upset by a tracer. It prints what it sees.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <omp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#pragma weak omp_target_is_accessible
static char *self;

static int launch(int times) {
  struct { char tag; int count; double step; } cell = {0, 0, 1};
  while (times--) {
#pragma omp target map(cell.count, cell.step)
    cell.count += cell.step;
  }
  return cell.count;
}

static int ask(void) {
  return omp_target_is_accessible ? omp_target_is_accessible(&self, 1, -1) : 1;
}

static void errors_are_kept(void) {
  launch(1);
  for (int round = 0; round < 3000; round++) {
    dlopen("/no/such/library", RTLD_NOW);
    errno = EXDEV;
    launch(1);
    ask();
    omp_target_free(omp_target_alloc(8, 0), 0);
    int seen = errno;
    char *message = dlerror();
    if (!round || seen != EXDEV || !message) printf("%d %s\n", seen, message);
  }
}

static void probes_fail_as_usual(void) {
  const char *names[] = {"cuInit", "cudaMallocHost", "cudnnCreate", "omp_target_alloc", "puts"};
  for (int index = 0; index < 5; index++) {
    int found = dlsym(RTLD_DEFAULT, names[index]) != NULL, complained = dlerror() != NULL;
    printf("%d %d %d\n", found, complained, dlsym(RTLD_NEXT, names[index]) != NULL);
    dlerror();
  }
}

static void deferred_tasks(void) {
  int counts[64] = {0}, total = 0;
  for (int index = 0; index < 64; index++) {
#pragma omp target map(counts[index:1]) device(index % 4) nowait
    counts[index]++;
  }
#pragma omp taskwait
  for (int index = 0; index < 64; index++) total += counts[index];
  printf("%d\n", total);
}

static int wait_for(pid_t child) {
  int status;
  return waitpid(child, &status, 0), status;
}

static void forks(void) {
  launch(2);
  pid_t child = fork();
  if (!child) exit(launch(3) != 3);
  int status = wait_for(child);
  if (!(child = fork())) exit(0);
  status |= wait_for(child);
  if (!(child = fork())) execl(self, self, "once", NULL);
  status |= wait_for(child);
  printf("%d %d\n", status, launch(2));
}

static void replaces_itself(void) {
  launch(2);
  execl(self, self, "once", NULL);
}

static volatile int stop;

static void *keep_asking(void *unused) {
  while (!stop) ask(), omp_target_free(omp_target_alloc(8, 0), 0);
  return NULL;
}

static void forks_while_recording(void) {
  pthread_t thread;
  int status = 0;
  launch(1);
  pthread_create(&thread, NULL, keep_asking, NULL);
  for (int round = 0; round < 100; round++) {
    pid_t child = fork();
    if (!child) alarm(20), _exit(!ask());
    status |= wait_for(child);
  }
  stop = 1;
  pthread_join(thread, NULL);
  printf("%d\n", status);
}

static void closes_everything_and_moves(void) {
  char text[8] = "";
  launch(1);
  closefrom(3);
  FILE *own = tmpfile();
  if (chdir("/")) abort();
  int count = launch(3000);
  printf("%d %d %zu\n", count, fileno(own), fread(text, 1, 7, own));
}

static void closes_stdout(void) {
  close(1);
  launch(3000);
  fprintf(stderr, "%zd\n", write(1, "noise\n", 6));
}

static void *cancelled_while_offloading(void *count) {
  pthread_cancel(pthread_self());
  *(int *)count = launch(3000);
  pthread_testcancel();
  return NULL;
}

static void cancels_a_thread(void) {
  pthread_t thread;
  void *result;
  int count = launch(1);
  pthread_create(&thread, NULL, cancelled_while_offloading, &count);
  pthread_join(thread, &result);
  printf("%d %d\n", count, result == PTHREAD_CANCELED);
}

static void late(void) { printf("%d\n", launch(1)); }
static void in_exit_handlers(void) { launch(1), atexit(late); }
static void once(void) { printf("%d\n", launch(1)); }
static void exits_at_once(void) { launch(5), _exit(3); }

static void threads_and_handlers(void) {
  // Only the faults that end a process get a handler, to record them.
  unsigned long caught, faults = 0;
  int fault[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
  for (int index = 0; index < 5; index++) faults |= 1ul << (fault[index] - 1);
  char line[256];
  launch(1);
  for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);) {
    if (!strncmp(line, "Threads", 7) || !strncmp(line, "SigBlk", 6)) fputs(line, stdout);
    if (sscanf(line, "SigCgt: %lx", &caught) == 1) printf("%lx\n", caught & ~faults);
  }
}

int main(int argc, char **argv) {
  self = argv[0];
#define HAZARD(name) if (!strcmp(argv[1], #name)) return name(), 0;
  HAZARD(errors_are_kept) HAZARD(probes_fail_as_usual) HAZARD(deferred_tasks) HAZARD(forks) HAZARD(replaces_itself)
  HAZARD(forks_while_recording) HAZARD(closes_everything_and_moves) HAZARD(closes_stdout) HAZARD(cancels_a_thread)
  HAZARD(in_exit_handlers) HAZARD(once) HAZARD(exits_at_once) HAZARD(threads_and_handlers)
  abort();
}
