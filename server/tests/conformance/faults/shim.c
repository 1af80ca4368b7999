// Loaded into a server by its test, which sets that one process's clock and takes its mappings.
// Neither can be done to the host. The two share the file that BERTH_SHIM names.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PAGE ((size_t)4096)
#define SINGLES 16

struct orders {
  _Atomic int64_t seconds_ahead;
  // Above the limit of mappings to take them all, and zero to give them back.
  _Atomic int64_t mappings;
  // The last of those that has been carried out.
  _Atomic int64_t done;
  // Added to the monotonic clock, as if that much time had passed.
  _Atomic int64_t seconds_passed;
};

static struct orders *orders;
static int (*real_clock)(clockid_t, struct timespec *);

int clock_gettime(clockid_t clock, struct timespec *time) {
  int status = real_clock(clock, time);
  if (clock == CLOCK_REALTIME) time->tv_sec += orders->seconds_ahead;
  if (clock == CLOCK_MONOTONIC) time->tv_sec += orders->seconds_passed;
  return status;
}

static void hoard(int64_t wanted) {
  size_t pages = (size_t)wanted + 2, split = 1, taken = 0;
  char *start = mmap(NULL, pages * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  void *singles[SINGLES];
  // It also takes whatever the server gives back meanwhile.
  while (orders->mappings == wanted) {
    while (split < pages && !mprotect(start + split * PAGE, PAGE, PROT_READ)) split += 2;
    // The kernel allows a new mapping after it has begun to refuse splits. Shared ones are never merged.
    while (taken < SINGLES &&
           (singles[taken] = mmap(NULL, PAGE, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) != MAP_FAILED)
      taken++;
    orders->done = wanted;
    usleep(10000);
  }
  while (taken) munmap(singles[--taken], PAGE);
  munmap(start, pages * PAGE);
  orders->done = 0;
}

static void *obey(void *nothing) {
  for (;; usleep(10000))
    if (orders->mappings) hoard(orders->mappings);
  return nothing;
}

__attribute__((constructor)) static void begin(void) {
  const char *path = getenv("BERTH_SHIM");
  int file = path ? open(path, O_RDWR) : -1;
  pthread_t thread;
  real_clock = (int (*)(clockid_t, struct timespec *))dlsym(RTLD_NEXT, "clock_gettime");
  orders = mmap(NULL, sizeof *orders, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (orders == MAP_FAILED || close(file) || pthread_create(&thread, NULL, obey, NULL)) abort();
}
