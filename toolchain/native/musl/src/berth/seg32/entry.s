# The entry, and the functions that save registers, for 32-bit code.

.text
.globl _start
.type _start, @function
_start:
  movl $__berth_stack, %esp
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
  movl 4(%esp), %edx
  movl %ebx, (%edx)
  movl %ebp, 4(%edx)
  movl %esi, 8(%edx)
  movl %edi, 12(%edx)
  leal 4(%esp), %eax
  movl %eax, 16(%edx)
  movl (%esp), %eax
  movl %eax, 20(%edx)
  xorl %eax, %eax
  ret

.type longjmp, @function
longjmp:
_longjmp:
  movl 4(%esp), %edx
  movl $1, %eax
  cmpl $0, 8(%esp)
  cmovne 8(%esp), %eax
  movl (%edx), %ebx
  movl 4(%edx), %ebp
  movl 8(%edx), %esi
  movl 12(%edx), %edi
  movl 16(%edx), %esp
  movl 20(%edx), %ecx
  jmp *%ecx
