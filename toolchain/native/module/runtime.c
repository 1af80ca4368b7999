// Runs the one module that wasm2c has turned into C, as a preview 1 command.
//
// Its memory is the end of the slot's, so growing one grows the other, and there is no heap besides.

#include "berth_calls.h"
#include "module.h"

// `berth build` writes this, with the other imports and the macros that describe the module.
#include "module_imports.h"

#define MAX_PAGES 65535

static Z_module_instance_t instance;
static wasm_rt_funcref_t entries[BERTH_TABLE_ENTRIES];
static uint32_t entries_used;

static _Noreturn void finish(uint32_t status) {
  for (;;) __berth_call_proc_exit((uint64_t[]){status}, __berth_end);
}

static void say(const char *text) {
  uint32_t buffer[3] = {(uint32_t)((uintptr_t)text - BERTH_DATA), (uint32_t)strlen(text)};
  uint64_t at = (uintptr_t)buffer - BERTH_DATA;
  __berth_call_fd_write((uint64_t[]){2, at, 1, at + 8}, (void *)BERTH_DATA);
}

void wasm_rt_trap(wasm_rt_trap_t trap) {
  static const char *const causes[] = {
      [WASM_RT_TRAP_OOB] = "wasm trap: out of bounds access\n",
      [WASM_RT_TRAP_INT_OVERFLOW] = "wasm trap: integer overflow\n",
      [WASM_RT_TRAP_DIV_BY_ZERO] = "wasm trap: integer divide by zero\n",
      [WASM_RT_TRAP_INVALID_CONVERSION] = "wasm trap: invalid conversion to integer\n",
      [WASM_RT_TRAP_UNREACHABLE] = "wasm trap: unreachable executed\n",
      [WASM_RT_TRAP_CALL_INDIRECT] = "wasm trap: bad indirect call\n",
  };
  if (trap < sizeof causes / sizeof *causes && causes[trap]) say(causes[trap]);
  __builtin_trap();
}

// `berth build` has numbered the types, so that equal ones have equal numbers.
uint32_t wasm_rt_register_func_type(uint32_t params, uint32_t results, ...) {
  static const uint32_t numbers[] = {BERTH_TYPES};
  static uint32_t next;
  (void)params, (void)results;
  return numbers[next++];
}

void wasm_rt_allocate_memory(wasm_rt_memory_t *memory, uint32_t pages, uint32_t most) {
  *memory = (wasm_rt_memory_t){__berth_end, pages, most < MAX_PAGES ? most : MAX_PAGES, pages * BERTH_PAGE};
}

uint32_t wasm_rt_grow_memory(wasm_rt_memory_t *memory, uint32_t pages) {
  uint32_t old = memory->pages;
  if (pages > memory->max_pages - old) return UINT32_MAX;
  if (pages && __berth_call_memory_grow((uint64_t[]){pages}, __berth_end)) return UINT32_MAX;
  memory->pages += pages;
  memory->size += pages * BERTH_PAGE;
  return old;
}

// A table that is not the last to have grown is moved to the end first.
uint32_t wasm_rt_grow_funcref_table(wasm_rt_funcref_table_t *table, uint32_t count, wasm_rt_funcref_t value) {
  uint32_t old = table->size, moved = table->data + old == entries + entries_used ? 0 : old;
  if (count > table->max_size - old || (uint64_t)moved + count > BERTH_TABLE_ENTRIES - entries_used) return UINT32_MAX;
  if (moved || !old) table->data = memcpy(entries + entries_used, table->data, moved * sizeof value);
  for (uint32_t i = 0; i < count && value.func; i++) table->data[old + i] = value;
  entries_used += moved + count;
  table->size += count;
  return old;
}

void wasm_rt_allocate_funcref_table(wasm_rt_funcref_table_t *table, uint32_t count, uint32_t most) {
  *table = (wasm_rt_funcref_table_t){entries, most, 0};
  wasm_rt_grow_funcref_table(table, count, wasm_rt_funcref_null_value);
}

void Z_wasi_snapshot_preview1Z_proc_exit(struct Z_wasi_snapshot_preview1_instance_t *host, uint32_t status) {
  (void)host;
  finish(status);
}

_Noreturn void __berth_start(void) {
  Z_module_init_module();
  Z_module_instantiate(&instance BERTH_IMPORTS);
  Z_moduleZ__start(&instance);
  finish(0);
}
