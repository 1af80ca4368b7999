// System calls become calls of one function, which makes preview 1 calls for them. They have x86-64's numbers,
// and arguments of 64 bits, even in 32-bit code.

#define __SYSCALL_LL_E(x) (x)
#define __SYSCALL_LL_O(x) (x)
#define IPC_64 0

typedef long long syscall_arg_t;
#define __scc(x) ((syscall_arg_t)(x))
#define ARG syscall_arg_t

hidden long __berth_syscall(long number, ARG a, ARG b, ARG c, ARG d);

// No call that a sandbox has needs more than four.
static inline long __syscall6(long n, ARG a, ARG b, ARG c, ARG d, ARG e, ARG f) { return __berth_syscall(n, a, b, c, d); }
static inline long __syscall5(long n, ARG a, ARG b, ARG c, ARG d, ARG e) { return __berth_syscall(n, a, b, c, d); }
static inline long __syscall4(long n, ARG a, ARG b, ARG c, ARG d) { return __berth_syscall(n, a, b, c, d); }
static inline long __syscall3(long n, ARG a, ARG b, ARG c) { return __berth_syscall(n, a, b, c, 0); }
static inline long __syscall2(long n, ARG a, ARG b) { return __berth_syscall(n, a, b, 0, 0); }
static inline long __syscall1(long n, ARG a) { return __berth_syscall(n, a, 0, 0, 0); }
static inline long __syscall0(long n) { return __berth_syscall(n, 0, 0, 0, 0); }

#undef ARG
