// The routines that GCC calls in place of an instruction. Its own library has not been rewritten.

#include <complex.h>
#include <stdint.h>

// A wide number takes two registers.
#ifdef __x86_64__
typedef __int128 wide;
typedef unsigned __int128 unsigned_wide;
#define NAME(operation, operands) __##operation##ti##operands
#else
typedef long long wide;
typedef unsigned long long unsigned_wide;
#define NAME(operation, operands) __##operation##di##operands
#endif
#define HALF (8 * sizeof(long))

int __popcountdi2(uint64_t bits) {
  bits -= bits >> 1 & 0x5555555555555555;
  bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
  return (int)(((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
}

#ifndef __x86_64__
int __popcountsi2(uint32_t bits) { return __popcountdi2(bits); }

int __ctzdi2(uint64_t bits) {
  return (uint32_t)bits ? __builtin_ctz((uint32_t)bits) : 32 + __builtin_ctz((uint32_t)(bits >> 32));
}

int __ffsdi2(uint64_t bits) { return bits ? __ctzdi2(bits) + 1 : 0; }
#endif

unsigned_wide NAME(udivmod, 4)(unsigned_wide number, unsigned_wide divisor, unsigned_wide *remainder) {
  unsigned_wide quotient = 0;
  if (divisor >> HALF) {
    for (int shift = __builtin_clzl((unsigned long)(divisor >> HALF)); shift >= 0; shift--) {
      if (number < divisor << shift) continue;
      number -= divisor << shift;
      quotient |= (unsigned_wide)1 << shift;
    }
  } else {
    unsigned long by = (unsigned long)divisor, high = (unsigned long)(number >> HALF), low = (unsigned long)number;
    unsigned long rest = high % by;
    __asm__("div %2" : "+a"(low), "+d"(rest) : "r"(by) : "cc");
    quotient = (unsigned_wide)(high / by) << HALF | low;
    number = rest;
  }
  if (remainder) *remainder = number;
  return quotient;
}

static unsigned_wide magnitude(wide number) {
  return number < 0 ? -(unsigned_wide)number : (unsigned_wide)number;
}

wide NAME(divmod, 4)(wide number, wide divisor, wide *remainder) {
  unsigned_wide rest, quotient = NAME(udivmod, 4)(magnitude(number), magnitude(divisor), &rest);
  if (remainder) *remainder = (wide)(number < 0 ? -rest : rest);
  return (wide)((number < 0) != (divisor < 0) ? -quotient : quotient);
}

unsigned_wide NAME(udiv, 3)(unsigned_wide number, unsigned_wide divisor) { return NAME(udivmod, 4)(number, divisor, 0); }

wide NAME(div, 3)(wide number, wide divisor) { return NAME(divmod, 4)(number, divisor, 0); }

unsigned_wide NAME(umod, 3)(unsigned_wide number, unsigned_wide divisor) {
  NAME(udivmod, 4)(number, divisor, &number);
  return number;
}

wide NAME(mod, 3)(wide number, wide divisor) {
  NAME(divmod, 4)(number, divisor, &number);
  return number;
}

// By the plain formulas in the widest type, so infinite operands may give NaN.
#define COMPLEX(type, multiply, divide)                                  \
  type complex multiply(type a, type b, type c, type d) {                \
    return __builtin_complex(a * c - b * d, a * d + b * c);              \
  }                                                                      \
  type complex divide(type a, type b, type c, type d) {                  \
    long double x = c, y = d, scale = x * x + y * y;                     \
    return __builtin_complex((type)((a * x + b * y) / scale), (type)((b * x - a * y) / scale)); \
  }

COMPLEX(float, __mulsc3, __divsc3)
COMPLEX(double, __muldc3, __divdc3)
COMPLEX(long double, __mulxc3, __divxc3)
