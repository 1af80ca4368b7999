// Prints what the C library and the rewriter make of things that are easy to get wrong. The test compares
// that with what the same program prints when it is built as usual. It needs a folder to write in.

#define _GNU_SOURCE
#include <alloca.h>
#include <complex.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define REQUIRE(holds) ((holds) ? (void)0 : (void)printf("line %d fails\n", __LINE__))
#define APART __attribute__((noinline))

static _Thread_local unsigned started;
static volatile int one = 1;

__attribute__((constructor)) static void before(void) { started = 7; }
static void after(void) { puts("at exit"); }

static uint32_t noise(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1;
  return (uint32_t)(state >> 33);
}

static jmp_buf escape;

APART static int descend(int depth) {
  volatile char *frame = alloca((size_t)depth + 100);
  frame[depth] = 1;
  if (depth == 50) longjmp(escape, depth);
  return depth < 50 ? descend(depth + 1) + frame[depth] : 0;
}

APART static double mean(int count, ...) {
  __asm__ volatile(".p2align 6; nop; .p2align 6");
  va_list all;
  va_start(all, count);
  double sum = 0;
  for (int i = 0; i < count; i++) sum += va_arg(all, double);
  va_end(all);
  return sum / count;
}

static int compare(const void *left, const void *right) { return *(const int *)left - *(const int *)right; }

APART static int interpret(const char *code) {
  static void *const labels[] = {&&add, &&twice, &&end};
  int value = 1;
  goto *labels[*code++ - '0'];
add:
  switch (value % 6) {
    case 0: value += 11; break;
    case 1: value *= 5; break;
    case 2: value ^= 9; break;
    case 3: value -= 2; break;
    case 4: value <<= 3; break;
    default: value |= 64;
  }
  goto *labels[*code++ - '0'];
twice:
  value *= 2;
  goto *labels[*code++ - '0'];
end:
  return value;
}

static void control(void) {
  int reached = setjmp(escape);
  if (!reached) descend(0);
  _Alignas(256) int numbers[20000];
  for (int i = 0; i < 20000; i++) numbers[i] = (int)(noise() % 1000);
  qsort(numbers, 20000, sizeof *numbers, compare);
  struct { long all[100]; } first = {{one}}, second = first;
  __asm__ volatile("" : : "r"(&second) : "memory");
  _Atomic int shared = 3;
  _Atomic char small = 1;
  REQUIRE(atomic_exchange(&small, 2) == 1 && small == 2);
  int old = atomic_exchange(&shared, 9) + atomic_fetch_add(&shared, one);
  printf("%u %d %d %d %g %ld %d %d %d\n", started, reached, numbers[12345], (int)((uintptr_t)numbers % 256),
         mean(10, 1., 2., 3., 4., 5., 6., 7., 8., 9., 10.), second.all[0], interpret("00100100012"), old, shared);
}

static void arithmetic(void) {
  for (int i = 0; i < 20; i++) {
    uint32_t high = noise(), low = noise(), by = noise();
    long long number = (i % 2 ? -1 : 1) * ((long long)high << 31 | low), divisor = ((long long)by << i) / 512 + 1;
    printf("%llx %llx %d %d ", number / divisor, number % divisor, __builtin_popcount(by), __builtin_ctzll((uint64_t)by << 2 * i | 1ull << 63));
#ifdef __SIZEOF_INT128__
    volatile __int128 wide = (__int128)number * ((long long)1 << 59) + low, wide_divisor = ((__int128)by << i * 4) + 1;
    __int128 quotient = wide / wide_divisor, rest = wide % wide_divisor;
    REQUIRE(quotient * wide_divisor + rest == wide && (wide < 0 ? rest <= 0 && -rest < wide_divisor : rest >= 0 && rest < wide_divisor));
#endif
  }
  long double third = 1.0L / (2 + one);
  double complex product = (one + 2 * I) * (3 - one * I) / (2 + one * I);
  printf("\n%.18Lf %.12Lf %.12f %.6f %.6f %g\n", third, expl(third), pow(sin(one), 2.5), creal(product), cimag(product), strtod("1e-310", NULL));
  fesetround(FE_UPWARD);
  // A host call comes between.
  time(NULL);
  printf("%ld %d\n", lrint(one + 0.25), fegetround() == FE_UPWARD);
  fesetround(FE_TONEAREST);
}

static void strings(void) {
  static unsigned char bytes[12000], model[12000], spare[12000];
  for (int turn = 0; turn < 4000; turn++) {
    size_t size = noise() % (turn % 8 ? 100 : 5000), from = noise() % (turn % 3 ? 80 : 6000), to = noise() % 80;
    for (int i = 0; i < 8; i++) {
      size_t at = noise() % 200;
      bytes[at] = model[at] = (unsigned char)noise();
    }
    volatile unsigned char *slow = model;
    for (size_t i = 0; i < size; i++) spare[i] = turn % 5 ? slow[from + i] : (unsigned char)turn;
    for (size_t i = 0; i < size; i++) slow[to + i] = spare[i];
    turn % 5 ? memmove(bytes + to, bytes + from, size) : memset(bytes + to, turn, size);
    size_t same = 0, found = 0, length = 0;
    while (same < size && slow[from + same] == slow[to + same]) same++;
    while (found < size && slow[from + found] != 7) found++;
    while (slow[from + length]) length++;
    int order = memcmp(bytes + from, bytes + to, size);
    REQUIRE(same == size ? !order : order && (order < 0) == (slow[from + same] < slow[to + same]));
    REQUIRE(memchr(bytes + from, 7, size) == (found < size ? bytes + from + found : NULL));
    REQUIRE(strlen((char *)bytes + from) == length && !memcmp(bytes, model, sizeof bytes));
  }
}

static void heap(void) {
  static struct { unsigned char *start; size_t size; } blocks[300];
  for (int turn = 0; turn < 20000; turn++) {
    unsigned char mark = (unsigned char)(noise() % 300), **start = &blocks[mark].start;
    size_t old = blocks[mark].size, size = 1 + noise() % (turn % 50 ? 1500 : 300000), how = noise() % 4;
    for (size_t i = 0; i < old; i += 1 + old / 16) REQUIRE((*start)[i] == mark && (*start)[old - 1] == mark);
    if (how) free(*start);
    *start = how == 0 ? realloc(*start, size) : how == 1 ? malloc(size) : how == 2 ? calloc(size, 1) : aligned_alloc(256, size);
    if (!*start) abort();
    REQUIRE((uintptr_t)*start % (how == 3 ? 256 : 16) == 0);
    REQUIRE(how || !old || (*start)[(old < size ? old : size) - 1] == mark);
    REQUIRE(how != 2 || ((*start)[0] == 0 && !memcmp(*start, *start + 1, size - 1)));
    memset(*start, mark, blocks[mark].size = size);
  }
  // Together these are far over the limit, unless each is freed.
  for (int i = 0; i < 100; i++) {
    char *mapped = mmap(NULL, 4 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mapped != MAP_FAILED && !mapped[1000]++ && !munmap(mapped, 4 << 20));
  }
}

static void files(const char *folder) {
  char line[32] = "";
  struct stat status = {0};
  REQUIRE(!chdir(folder) && !mkdir("inner", 0700));
  FILE *file = fopen("inner/first", "w+");
  if (!file) abort();
  REQUIRE(fputs("one\ntwo\n", file) >= 0 && !fseek(file, 4, SEEK_SET) && fgets(line, sizeof line, file) && !fclose(file));
  REQUIRE(!rename("inner/first", "inner/second") && !symlink("second", "inner/link") && !stat("inner/link", &status));
  int missing = open("inner/first", O_RDONLY) < 0 && errno == ENOENT, full = rmdir("inner") && errno == ENOTEMPTY;
  struct dirent **entries;
  int count = scandir("inner", &entries, NULL, alphasort);
  for (int i = 0; i < count; i++) printf("%s:%d ", entries[i]->d_name, entries[i]->d_type == DT_REG);
  printf("%d %d %ld %d %s", missing, full, (long)status.st_size, S_ISREG(status.st_mode), line);
  REQUIRE(!unlink("inner/link") && !remove("inner/second") && !rmdir("inner") && !usleep(1000));
}

int main(void) {
  const char *folder = getenv("FOLDER");
  if (!folder || atexit(after)) return EXIT_FAILURE;
  puts("Content-Type: text/plain\n");
  control();
  arithmetic();
  strings();
  heap();
  files(folder);
}
