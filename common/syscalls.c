/* The names, notes and support levels of common/syscalls.def, as an array. */
#include "common/syscalls.h"

#define FULL(number, name, ...) [number] = { #name, "", SUPPORT_FULL },
#define PARTIAL(number, name, note, ...) [number] = { #name, note, SUPPORT_PARTIAL },
#define REFUSED(number, name, note, ...) [number] = { #name, note, SUPPORT_NONE },
#define NONE REFUSED

const struct syscall_desc syscall_table[SYSCALL_COUNT] = {
#include "common/syscalls.def"
};
