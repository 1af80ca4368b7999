// Linux's system calls, as far as a sandbox has anything like them. The rest give ENOSYS.

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>

#include "runtime.h"

#define SECOND 1000000000

uintptr_t __berth_thread;

// More than zero tells musl that there can be no other thread.
int __set_thread_area(void *thread) {
  __berth_thread = (uintptr_t)thread;
  return 1;
}

long __berth_error(unsigned wasi) {
  static const unsigned char numbers[] = {
      [2] = EACCES,    [6] = EAGAIN,     [8] = EBADF,   [10] = EBUSY,        [14] = ECONNREFUSED,
      [19] = EDQUOT,   [20] = EEXIST,    [21] = EFAULT, [22] = EFBIG,        [23] = EHOSTUNREACH,
      [25] = EILSEQ,   [28] = EINVAL,    [31] = EISDIR, [32] = ELOOP,        [33] = EMFILE,
      [34] = EMLINK,   [41] = ENFILE,    [44] = ENOENT, [48] = ENOMEM,       [37] = ENAMETOOLONG,
      [51] = ENOSPC,   [54] = ENOTDIR,   [58] = ENOTSUP, [55] = ENOTEMPTY,   [57] = ENOTSOCK,
      [63] = EPERM,    [61] = EOVERFLOW, [65] = EPROTO, [69] = EROFS,        [70] = ESPIPE,
      [75] = EXDEV,    [73] = ETIMEDOUT,
  };
  return wasi < sizeof numbers && numbers[wasi] ? -numbers[wasi] : -EIO;
}

// Every clock but the real one is the monotonic one, which starts with the request.
static uint64_t wasi_clock(long clock) {
  return clock != CLOCK_REALTIME && clock != CLOCK_REALTIME_COARSE;
}

static long read_clock(long number, long clock, struct timespec *time) {
  uint64_t ns = 0;
  long failed = number == SYS_clock_getres ? CALL(clock_res_get, wasi_clock(clock), AT(&ns))
                                           : CALL(clock_time_get, wasi_clock(clock), 0, AT(&ns));
  if (time) *time = (struct timespec){(time_t)(ns / SECOND), (long)(ns % SECOND)};
  return failed;
}

static long wait_for(long clock, long flags, const struct timespec *time) {
  if (time->tv_sec < 0 || time->tv_nsec < 0 || time->tv_nsec >= SECOND) return -EINVAL;
  uint64_t seconds = (uint64_t)time->tv_sec, event[4];
  uint64_t ns = seconds < UINT64_MAX / SECOND ? seconds * SECOND + (uint64_t)time->tv_nsec : UINT64_MAX;
  uint64_t subscription[6] = {0, 0, wasi_clock(clock), ns, 0, flags == TIMER_ABSTIME};
  uint32_t count;
  return CALL(poll_oneoff, AT(subscription), AT(event), 1, AT(&count));
}

long __berth_syscall(long number, argument a, argument b, argument c, argument d) {
  switch (number) {
    case SYS_read:
    case SYS_write:
    case SYS_readv:
    case SYS_writev:
    case SYS_pread64:
    case SYS_pwrite64:
    case SYS_preadv:
    case SYS_pwritev:
      return __berth_transfer(number, (int)a, (void *)b, (size_t)c, d);
    case SYS_exit:
    case SYS_exit_group:
      return CALL(proc_exit, (uint64_t)a);
    // There are no handlers, so a signal to itself ends the program, as `abort` needs.
    case SYS_kill:
    case SYS_tkill:
      if (b) __builtin_trap();
      return 0;
    case SYS_clock_gettime:
    case SYS_clock_getres:
      return read_clock(number, a, (struct timespec *)b);
    case SYS_nanosleep:
      return wait_for(CLOCK_MONOTONIC, 0, (struct timespec *)a);
    case SYS_clock_nanosleep:
      return wait_for(a, b, (struct timespec *)c);
    case SYS_getrandom: {
      long failed = CALL(random_get, AT(a), (uint64_t)b);
      return failed ? failed : b;
    }
    case SYS_sched_yield:
      return CALL(sched_yield, 0);
    case SYS_mmap:
      return __berth_map((size_t)b, (int)d);
    case SYS_munmap:
      return __berth_unmap((void *)a, (size_t)b);
    case SYS_getpid:
    case SYS_gettid:
    case SYS_set_tid_address:
    case SYS_getuid:
    case SYS_geteuid:
    case SYS_getgid:
    case SYS_getegid:
      return 1;
    case SYS_rt_sigaction:
    case SYS_rt_sigprocmask:
    case SYS_umask:
      return 0;
    case SYS_ioctl:
      return -ENOTTY;
    default:
      return __berth_file_call(number, a, b, c, d);
  }
}
