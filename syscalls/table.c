/* Builds the table of handlers and argument kinds from common/syscalls.def, for dispatch and tracing. */
#include "syscalls/syscalls.h"

#define FULL(number, name, ...) [number] = { sys_##name, { __VA_ARGS__ } },
#define PARTIAL(number, name, note, ...) [number] = { sys_##name, { __VA_ARGS__ } },
#define REFUSED PARTIAL
#define NONE(number, name, note)

const struct syscall_handler syscall_handlers[SYSCALL_COUNT] = {
#include "common/syscalls.def"
};
