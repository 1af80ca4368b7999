# The entry, and the functions that save registers, for Swivel. The rewriter leaves alone what follows `verbatim`.

.bss
# How far from its link-time address the runtime has placed the code.
.globl __berth_shift
__berth_shift:
  .zero 4

.text
.globl _start
.type _start, @function
_start:
  movl %edi, __berth_shift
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
  verbatim movq %r12, %gs:16(%edi)
  movq %r13, 24(%rdi)
  leaq 8(%rsp), %rax
  movq %rax, 48(%rdi)
  # Its return address becomes a pointer to code, for which the rewriter aligns each call of it.
  .bundle_lock
  verbatim movq (%r15), %r11
  verbatim leaq 8(%r15), %r15
  .bundle_unlock
  verbatim movl %r11d, %eax
  subl __berth_shift, %eax
  movq %rax, 56(%rdi)
  verbatim movl %r15d, %r11d
  verbatim movl %r11d, %gs:40(%edi)
  xorl %eax, %eax
  movq 48(%rdi), %rsp
  jmp *56(%rdi)

.type longjmp, @function
longjmp:
_longjmp:
  verbatim movl %r15d, %r11d
  verbatim cmpl %r11d, %gs:40(%edi)
  je .Lunwound
  .bundle_lock
  verbatim movq (%r15), %r11
  verbatim leaq 8(%r15), %r15
  .bundle_unlock
  jmp longjmp
.Lunwound:
  movl $1, %eax
  testl %esi, %esi
  cmovne %esi, %eax
  movq (%rdi), %rbx
  movq 8(%rdi), %rbp
  verbatim movq %gs:16(%edi), %r12
  movq 24(%rdi), %r13
  movq 48(%rdi), %rsp
  jmp *56(%rdi)
