/* The table of syscalls, as an array. */
#include "syscalls/syscalls.h"

#define FULL(number, name, ...) [number] = { #name, sys_##name, "", SUPPORT_FULL, { __VA_ARGS__ } },
#define PARTIAL(number, name, note, ...) \
	[number] = { #name, sys_##name, note, SUPPORT_PARTIAL, { __VA_ARGS__ } },
#define REFUSED(number, name, note, ...) \
	[number] = { #name, sys_##name, note, SUPPORT_NONE, { __VA_ARGS__ } },
#define NONE(number, name, note) [number] = { #name, NULL, note, SUPPORT_NONE },

const struct syscall_desc syscall_table[SYSCALL_COUNT] = {
#include "syscalls/table.def"
};
