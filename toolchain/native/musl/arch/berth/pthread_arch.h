// A sandbox has one thread, and may use neither %fs nor %gs.

extern hidden uintptr_t __berth_thread;

static inline uintptr_t __get_tp(void) { return __berth_thread; }

// No signal is ever handled, so this is never read.
#define MC_PC gregs[0]
