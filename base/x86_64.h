/* The x86-64 processor, as the whole kernel sees it. */
#pragma once

#include "common/types.h"

#define MACHINE_NAME "x86_64"
#define MACHINE_NAME_32 "i686"

/* A thread's registers, in the layout of Linux's user_regs_struct. */
struct regs {
	uint64_t r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi;
	uint64_t orig_rax; /* the number of the syscall in progress, or -1 */
	uint64_t rip, cs, eflags, rsp, ss, fs_base, gs_base, ds, es, fs, gs;
};

struct sysargs {
	uint64_t raw[6];
};

static inline struct sysargs syscall_args(const struct regs *r)
{
	return (struct sysargs){ { r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9 } };
}

#define USER_ADDRESS_END ((1UL << 47) - PAGE_BYTES) /* Linux's TASK_SIZE */

static inline void cpu_relax(void)
{
	__builtin_ia32_pause();
}
