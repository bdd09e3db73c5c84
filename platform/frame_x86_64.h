/* Linux's signal context. The host builds one when a guest thread traps, and the kernel builds one when
 * it delivers a signal to the guest. */
#pragma once

#include <signal.h>

#include "base/x86_64.h"

enum { ABI_UC_FP_XSTATE = 1, ABI_UC_SIGCONTEXT_SS = 2, ABI_UC_STRICT_RESTORE_SS = 4 };

/* The flags of sigaction that Linux keeps. */
#define ABI_SA_EXPOSE_TAGBITS 0x800
#define ABI_SA_RESTORER 0x04000000
#define SIGACTION_FLAGS                                                                               \
	((uint32_t)(SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER | \
		    SA_RESETHAND | ABI_SA_EXPOSE_TAGBITS | ABI_SA_RESTORER))

struct abi_stack {
	uint64_t base;
	uint32_t flags, padding;
	uint64_t size;
};

struct abi_ucontext {
	uint64_t flags, link;
	struct abi_stack stack;
	uint64_t r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, eflags;
	uint16_t cs, gs, fs, ss;
	uint64_t error_code, trap_number, old_mask, fault_addr, fpu, reserved[8];
	uint64_t mask;
};

#define COPY_FRAME_REGS(to, from)                                                                            \
	((to)->r8 = (from)->r8, (to)->r9 = (from)->r9, (to)->r10 = (from)->r10, (to)->r11 = (from)->r11,     \
	 (to)->r12 = (from)->r12, (to)->r13 = (from)->r13, (to)->r14 = (from)->r14, (to)->r15 = (from)->r15, \
	 (to)->rdi = (from)->rdi, (to)->rsi = (from)->rsi, (to)->rbp = (from)->rbp, (to)->rbx = (from)->rbx, \
	 (to)->rdx = (from)->rdx, (to)->rax = (from)->rax, (to)->rcx = (from)->rcx, (to)->rsp = (from)->rsp, \
	 (to)->rip = (from)->rip, (to)->eflags = (from)->eflags, (to)->cs = (from)->cs,                      \
	 (to)->ss = (from)->ss)

static inline void ucontext_from_regs(struct abi_ucontext *uc, const struct regs *regs)
{
	uc->flags = ABI_UC_FP_XSTATE | ABI_UC_SIGCONTEXT_SS | ABI_UC_STRICT_RESTORE_SS;
	COPY_FRAME_REGS(uc, regs);
}

static inline void ucontext_to_regs(const struct abi_ucontext *uc, struct regs *regs)
{
	COPY_FRAME_REGS(regs, uc);
}
