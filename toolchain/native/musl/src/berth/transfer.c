// Reading and writing.

#include <errno.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "runtime.h"

// With more buffers than this, a call is short.
#define MAX_BUFFERS 32

long __berth_transfer(long number, int fd, const void *data, size_t count, argument offset) {
  bool is_list = number == SYS_readv || number == SYS_writev || number == SYS_preadv ||
                 number == SYS_pwritev;
  const struct iovec one = {(void *)data, count}, *given = is_list ? data : &one;
  uint32_t buffers[MAX_BUFFERS][2], used = 0, moved = 0;
  for (size_t i = 0; i < (is_list ? count : 1) && used < MAX_BUFFERS; i++) {
    if (given[i].iov_len > UINT32_MAX) return -EFAULT;
    buffers[used][0] = AT(given[i].iov_base);
    buffers[used][1] = (uint32_t)given[i].iov_len;
    used += given[i].iov_len > 0;
  }
  uint64_t file = (uint32_t)fd;
  long failed;
  if (number == SYS_read || number == SYS_readv) {
    failed = CALL(fd_read, file, AT(buffers), used, AT(&moved));
  } else if (number == SYS_write || number == SYS_writev) {
    failed = CALL(fd_write, file, AT(buffers), used, AT(&moved));
  } else if (number == SYS_pread64 || number == SYS_preadv) {
    failed = CALL(fd_pread, file, AT(buffers), used, (uint64_t)offset, AT(&moved));
  } else {
    failed = CALL(fd_pwrite, file, AT(buffers), used, (uint64_t)offset, AT(&moved));
  }
  return failed ? failed : (long)moved;
}
