// Paths and descriptors. The root has only the folders that the function was given.

#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime.h"

#define FIRST_GIVEN 3
#define MAX_LISTED 1024

enum { WASI_APPEND = 1, WASI_NONBLOCK = 4, WASI_DIRECTORY = 3, WASI_FILE = 4, WASI_LINK = 7 };
enum { MAY_READ = 1 << 1 | 1 << 14, MAY_WRITE = 1 << 6 | 1 << 8 | 1 << 22, ALL_RIGHTS = (1 << 30) - 1 };

// The working folder. It is the root while `name` is empty.
static struct {
  int fd;
  char name[PATH_MAX];
} current;

// For each descriptor, where the listing of its directory goes on.
static uint64_t cookies[MAX_LISTED];

static long resolve(long from, long text, berth_path *path) {
  const char *rest = (const char *)text;
  int directory = (int)from == AT_FDCWD && current.name[0] ? current.fd : (int)from;
  if (!*rest) return -ENOENT;
  if (*rest == '/' || directory == AT_FDCWD) {
    while (*rest == '/' || (rest[0] == '.' && rest[1] == '/')) rest++;
    for (directory = FIRST_GIVEN;; directory++) {
      char name[16];
      uint32_t given[2];
      if (CALL(fd_prestat_get, (uint64_t)directory, AT(given))) return -ENOENT;
      if (CALL(fd_prestat_dir_name, (uint64_t)directory, AT(name), sizeof name)) continue;
      size_t length = given[1] - 1;
      if (!strncmp(rest, name + 1, length) && (rest[length] == '/' || !rest[length])) {
        rest += length + strspn(rest + length, "/");
        break;
      }
    }
  }
  if (!*rest) rest = ".";
  *path = (berth_path){directory, rest, strlen(rest)};
  return 0;
}

#define RESOLVE(path, from, text)                \
  berth_path path;                               \
  if (resolve(from, text, &path)) return -ENOENT; \
  uint64_t path##_fd = (uint64_t)path.directory

static uint64_t wasi_flags(long flags) {
  return (flags & O_APPEND ? WASI_APPEND : 0) | (flags & O_NONBLOCK ? WASI_NONBLOCK : 0);
}

static long open_at(long from, long text, long flags) {
  RESOLVE(path, from, text);
  uint64_t how = (flags & O_CREAT ? 1u : 0) | (flags & O_DIRECTORY ? 2u : 0) |
                 (flags & O_EXCL ? 4u : 0) | (flags & O_TRUNC ? 8u : 0);
  long access = flags & (O_WRONLY | O_RDWR);
  uint64_t rights = ALL_RIGHTS & ~(access == O_RDONLY ? MAY_WRITE : access == O_WRONLY ? MAY_READ : 0);
  uint32_t fd = 0;
  long failed = CALL(path_open, path_fd, !(flags & O_NOFOLLOW), PATH(path), how, rights, ALL_RIGHTS,
                     wasi_flags(flags), AT(&fd));
  if (!failed && fd < MAX_LISTED) cookies[fd] = 0;
  return failed ? failed : (long)fd;
}

static struct timespec time_of(uint64_t ns) {
  return (struct timespec){(time_t)(ns / 1000000000), (long)(ns % 1000000000)};
}

// With no `text`, it is of the descriptor itself.
static long status_at(long from, long text, long into, long flags) {
  uint64_t found[8] = {0};
  long failed;
  if (!text || (flags & AT_EMPTY_PATH && !*(char *)text)) {
    failed = CALL(fd_filestat_get, (uint64_t)from, AT(found));
  } else {
    RESOLVE(path, from, text);
    failed = CALL(path_filestat_get, path_fd, !(flags & AT_SYMLINK_NOFOLLOW), PATH(path), AT(found));
  }
  uint8_t kind = (uint8_t)found[2];
  mode_t type = kind == WASI_DIRECTORY ? S_IFDIR : kind == WASI_FILE ? S_IFREG : kind == WASI_LINK ? S_IFLNK : S_IFIFO;
  if (failed || !into) return failed;
  *(struct stat *)into = (struct stat){
      .st_dev = found[0], .st_ino = found[1], .st_mode = type | 0700, .st_nlink = found[3],
      .st_uid = 1, .st_gid = 1, .st_size = (off_t)found[4], .st_blksize = 4096,
      .st_blocks = (blkcnt_t)((found[4] + 511) / 512),
      .st_atim = time_of(found[5]), .st_mtim = time_of(found[6]), .st_ctim = time_of(found[7]),
  };
  return 0;
}

static long list(uint64_t fd, char *into, size_t room) {
  struct { uint64_t next, inode; uint32_t length; uint8_t kind; } entry;
  char found[1024];
  uint32_t size = 0;
  if (fd >= MAX_LISTED) return -EMFILE;
  long failed = CALL(fd_readdir, fd, AT(found), sizeof found, cookies[fd], AT(&size));
  size_t filled = 0;
  for (size_t at = 0; !failed && at + sizeof entry <= size; at += sizeof entry + entry.length) {
    memcpy(&entry, found + at, sizeof entry);
    size_t length = (offsetof(struct dirent, d_name) + entry.length + 8) & ~(size_t)7;
    if (at + sizeof entry + entry.length > size) break;
    if (filled + length > room) return filled ? (long)filled : -EINVAL;
    struct dirent *out = (struct dirent *)(into + filled);
    out->d_ino = entry.inode;
    out->d_off = (off_t)(cookies[fd] = entry.next);
    out->d_reclen = (unsigned short)length;
    out->d_type = entry.kind == WASI_DIRECTORY ? DT_DIR : entry.kind == WASI_FILE ? DT_REG : entry.kind == WASI_LINK ? DT_LNK : DT_UNKNOWN;
    memcpy(out->d_name, found + at + sizeof entry, entry.length);
    out->d_name[entry.length] = 0;
    filled += length;
  }
  return failed ? failed : (long)filled;
}

static long seek(uint64_t fd, argument offset, long whence) {
  uint64_t position = 0;
  long failed = CALL(fd_seek, fd, (uint64_t)offset, (uint64_t)whence, AT(&position));
  // A directory has no position but in its listing.
  if (failed == -EBADF && whence == SEEK_SET && fd < MAX_LISTED && !status_at((long)fd, 0, 0, 0)) {
    return (long)(cookies[fd] = (uint64_t)offset);
  }
  return failed ? failed : position > LONG_MAX ? -EOVERFLOW : (long)position;
}

// Nothing else can have a file open, so every lock is free.
static long control(uint64_t fd, long command, long given) {
  uint64_t found[3] = {0};
  long failed = CALL(fd_fdstat_get, fd, AT(found));
  if (failed) return failed;
  uint64_t flags = found[0] >> 16;
  switch (command) {
    case F_GETFL:
      return (!(found[1] & 1 << 6) ? O_RDONLY : found[1] & 1 << 1 ? O_RDWR : O_WRONLY) |
             (flags & WASI_APPEND ? O_APPEND : 0) | (flags & WASI_NONBLOCK ? O_NONBLOCK : 0);
    case F_SETFL:
      return CALL(fd_fdstat_set_flags, fd, wasi_flags(given));
    case F_GETLK:
      ((struct flock *)given)->l_type = F_UNLCK;
      return 0;
    case F_GETFD:
    case F_SETFD:
    case F_SETLK:
    case F_SETLKW:
      return 0;
    default:
      return -EINVAL;
  }
}

static long change_folder(const char *to) {
  char name[PATH_MAX] = "";
  long fd = -1;
  if (strcmp(to, "/")) {
    int length = snprintf(name, sizeof name, "%s%s%s", *to == '/' ? "" : current.name, *to == '/' ? "" : "/", to);
    if (length >= PATH_MAX) return -ENAMETOOLONG;
    if ((fd = open_at(AT_FDCWD, (long)to, O_DIRECTORY)) < 0) return fd;
  }
  if (current.name[0]) CALL(fd_close, (uint64_t)current.fd);
  current.fd = (int)fd;
  memcpy(current.name, name, sizeof name);
  return 0;
}

static long working_folder(char *into, size_t room) {
  const char *name = current.name[0] ? current.name : "/";
  size_t size = strlen(name) + 1;
  if (size > room) return -ERANGE;
  memcpy(into, name, size);
  return (long)size;
}

static long change_at(long number, long from, long text, long flags) {
  RESOLVE(path, from, text);
  if (number == SYS_mkdirat) return CALL(path_create_directory, path_fd, PATH(path));
  if (flags & AT_REMOVEDIR) return CALL(path_remove_directory, path_fd, PATH(path));
  return CALL(path_unlink_file, path_fd, PATH(path));
}

static long move_at(long number, long from, long text, long to_from, long to_text) {
  RESOLVE(to, to_from, to_text);
  if (number == SYS_symlinkat) return CALL(path_symlink, AT(text), strlen((char *)text), to_fd, PATH(to));
  RESOLVE(path, from, text);
  if (number == SYS_linkat) return CALL(path_link, path_fd, 0, PATH(path), to_fd, PATH(to));
  return CALL(path_rename, path_fd, PATH(path), to_fd, PATH(to));
}

static long read_link_at(long from, long text, long into, long room) {
  RESOLVE(path, from, text);
  uint32_t length = 0;
  long failed = CALL(path_readlink, path_fd, PATH(path), AT(into), (uint64_t)room, AT(&length));
  return failed ? failed : (long)length;
}

long __berth_file_call(long number, argument a, argument b, argument c, argument d) {
  uint64_t fd = (uint32_t)a;
  switch (number) {
    case SYS_open: return open_at(AT_FDCWD, a, b);
    case SYS_openat: return open_at(a, b, c);
    case SYS_close: return CALL(fd_close, fd);
    case SYS_lseek: return seek(fd, b, c);
    case SYS_fsync: return CALL(fd_sync, fd);
    case SYS_fdatasync: return CALL(fd_datasync, fd);
    case SYS_ftruncate: return CALL(fd_filestat_set_size, fd, (uint64_t)b);
    case SYS_fallocate: return b ? -ENOTSUP : CALL(fd_allocate, fd, (uint64_t)c, (uint64_t)d);
    case SYS_fcntl: return control(fd, b, c);
    case SYS_getdents64: return list(fd, (char *)b, (size_t)c);
    case SYS_stat: return status_at(AT_FDCWD, a, b, 0);
    case SYS_lstat: return status_at(AT_FDCWD, a, b, AT_SYMLINK_NOFOLLOW);
    case SYS_fstat: return status_at(a, 0, b, 0);
    case SYS_newfstatat: return status_at(a, b, c, d);
    // Files have no modes, and no owners.
    case SYS_access:
    case SYS_chmod: return status_at(AT_FDCWD, a, 0, 0);
    case SYS_faccessat:
    case SYS_fchmodat: return status_at(a, b, 0, 0);
    case SYS_fchmod:
    case SYS_flock: return status_at(a, 0, 0, 0);
    case SYS_chdir: return change_folder((char *)a);
    case SYS_getcwd: return working_folder((char *)a, (size_t)b);
    case SYS_mkdir: return change_at(SYS_mkdirat, AT_FDCWD, a, 0);
    case SYS_rmdir: return change_at(SYS_unlinkat, AT_FDCWD, a, AT_REMOVEDIR);
    case SYS_unlink: return change_at(SYS_unlinkat, AT_FDCWD, a, 0);
    case SYS_mkdirat:
    case SYS_unlinkat: return change_at(number, a, b, c);
    case SYS_rename: return move_at(SYS_renameat, AT_FDCWD, a, AT_FDCWD, b);
    case SYS_link: return move_at(SYS_linkat, AT_FDCWD, a, AT_FDCWD, b);
    case SYS_symlink: return move_at(SYS_symlinkat, 0, a, AT_FDCWD, b);
    case SYS_symlinkat: return move_at(number, 0, a, b, c);
    case SYS_renameat:
    case SYS_linkat: return move_at(number, a, b, c, d);
    case SYS_readlink: return read_link_at(AT_FDCWD, a, b, c);
    case SYS_readlinkat: return read_link_at(a, b, c, d);
    default: return -ENOSYS;
  }
}
