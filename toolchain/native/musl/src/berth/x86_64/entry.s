# The entry, and the functions that save registers. musl's own would write %r14.

.text
.globl _start
.type _start, @function
_start:
  movq $__berth_stack, %rsp
  call __berth_start
  hlt

.irp name, setjmp, _setjmp, __setjmp, sigsetjmp, __sigsetjmp, longjmp, _longjmp
.globl \name
.endr

# There are no signals, and so no mask to save.
.type setjmp, @function
setjmp:
_setjmp:
__setjmp:
sigsetjmp:
__sigsetjmp:
  movq %rbx, (%rdi)
  movq %rbp, 8(%rdi)
  movq %r12, 16(%rdi)
  movq %r13, 24(%rdi)
  movq %r15, 40(%rdi)
  leaq 8(%rsp), %rax
  movq %rax, 48(%rdi)
  movq (%rsp), %rax
  movq %rax, 56(%rdi)
  xorl %eax, %eax
  ret

.type longjmp, @function
longjmp:
_longjmp:
  movl $1, %eax
  testl %esi, %esi
  cmovne %esi, %eax
  movq (%rdi), %rbx
  movq 8(%rdi), %rbp
  movq 16(%rdi), %r12
  movq 24(%rdi), %r13
  movq 40(%rdi), %r15
  movq 48(%rdi), %rsp
  jmp *56(%rdi)
