/* Lays a program out in a slot. `berth build` defines the symbols in capitals. */

ENTRY(_start)
EXTERN(_start)

PHDRS {
  code PT_LOAD FLAGS(5);
  data PT_LOAD FLAGS(6);
  linear PT_LOAD FLAGS(6);
}

SECTIONS {
  /* For seg32 the code and the data are two segments, whose addresses may overlap. */
  .text BERTH_CODE : { *(.text .text.*) . = ALIGN(32); } :code =0xf4f4f4f4

  /* The stack is lowest, so that an overflow faults. */
  . = BERTH_DATA + BERTH_STACK;
  __berth_stack = .;
  /* The host reads a call's arguments only from here, so constants are here too. */
  .data : {
    *(.rodata .rodata.* .data .data.* .got .got.*)
    . = ALIGN(8);
    __init_array_start = .;
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) .init_array))
    __init_array_end = .;
    __fini_array_start = .;
    KEEP(*(SORT_BY_INIT_PRIORITY(.fini_array.*) .fini_array))
    __fini_array_end = .;
    QUAD(0)
  } :data
  /* A program's own sections go after it. */
  .bss : {
    *(.bss .bss.* COMMON)
    . = ALIGN(16);
    __berth_heap = .;
    . += BERTH_HEAP;
    . = ALIGN(BERTH_PAGE);
    __berth_end = .;
  } :data

  /* A Wasm module's memory is last, so that it can grow. */
  .linear __berth_end + BERTH_LINEAR_START : { KEEP(*(.linear)) } :linear
  .linear.rest : { KEEP(*(.linear.rest)) } :linear

  /DISCARD/ : { *(.note .note.* .comment .eh_frame) }
}
