// The floating-point environment, without the instructions that save all of x87's.

#include <fenv.h>

#define ROUNDING 0xc00u
#define SSE_SHIFT 3

static unsigned x87_control(void) {
  unsigned short control;
  __asm__ volatile("fnstcw %0" : "=m"(control));
  return control;
}

static void set_x87_control(unsigned value) {
  unsigned short control = (unsigned short)value;
  __asm__ volatile("fldcw %0" : : "m"(control));
}

int fetestexcept(int mask) {
  unsigned short status;
  __asm__ volatile("fnstsw %0" : "=m"(status));
  return (int)(status | __builtin_ia32_stmxcsr()) & mask & FE_ALL_EXCEPT;
}

// x87's flags can only be cleared together, so those that stay move to SSE's.
int feclearexcept(int mask) {
  unsigned kept = (unsigned)fetestexcept(~mask);
  __asm__ volatile("fnclex");
  __builtin_ia32_ldmxcsr((__builtin_ia32_stmxcsr() & ~(unsigned)FE_ALL_EXCEPT) | kept);
  return 0;
}

int feraiseexcept(int mask) {
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | (unsigned)(mask & FE_ALL_EXCEPT));
  return 0;
}

int fegetround(void) { return (int)(__builtin_ia32_stmxcsr() >> SSE_SHIFT & ROUNDING); }

int __fesetround(int mode) {
  set_x87_control((x87_control() & ~ROUNDING) | (unsigned)mode);
  __builtin_ia32_ldmxcsr((__builtin_ia32_stmxcsr() & ~(ROUNDING << SSE_SHIFT)) | (unsigned)mode << SSE_SHIFT);
  return 0;
}

int fegetenv(fenv_t *saved) {
  *saved = (fenv_t){.__control_word = (unsigned short)x87_control(),
                    .__mxcsr = __builtin_ia32_stmxcsr() | (unsigned)fetestexcept(FE_ALL_EXCEPT)};
  return 0;
}

int fesetenv(const fenv_t *saved) {
  __asm__ volatile("fnclex");
  set_x87_control(saved == FE_DFL_ENV ? 0x37f : saved->__control_word);
  __builtin_ia32_ldmxcsr(saved == FE_DFL_ENV ? 0x1f80 : saved->__mxcsr);
  return 0;
}
