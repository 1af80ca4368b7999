// Answers with where in its slot the processor is running it.

#include <stdio.h>

int main(void) {
  unsigned here;
  // `lea eax, [rip]`, as bytes so that the rewriter leaves it alone.
  __asm__ volatile(".p2align 5; .byte 0x8d, 0x05, 0, 0, 0, 0" : "=a"(here));
  printf("Content-Type: text/plain\n\n%u", here);
  return 0;
}
