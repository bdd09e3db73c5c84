/* A call's arguments as text, by their kinds in the table. Whatever came from the guest is escaped. */
#pragma once

#include "common/buffer.h"
#include "syscalls/syscalls.h"

/* The arguments up to the first that the call fills in; and the rest. Each drops the kernel lock. */
void trace_args_before(struct buffer *out, struct task *t, const struct syscall_handler *call,
		       const struct sysargs *a);
void trace_args_after(struct buffer *out, struct task *t, const struct syscall_handler *call,
		      const struct sysargs *a, long result);

void trace_show_signal(struct buffer *out, int signo);
