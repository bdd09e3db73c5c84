/* The x86-64 registers, constants and instructions that the portable parts of the kernel need. */
#pragma once

#include "common/types.h"

#define MACHINE_NAME "x86_64"
#define MACHINE_NAME_32 "i686"
#define MACHINE_ELF EM_X86_64
#define MACHINE_ELF_32 EM_386
#define MACHINE_AUDIT_ARCH AUDIT_ARCH_X86_64

enum { SYSCALL_INSTRUCTION_BYTES = 2, JUMP_BYTES = 5 };
enum { CLONE_ARG_CHILD_TID = 3, CLONE_ARG_TLS = 4 }; /* other architectures swap these arguments of clone */
enum { USER_CS = 0x33, USER_SS = 0x2b };
enum {
	EFLAGS_TRAP = 1 << 8,
	EFLAGS_INTERRUPTS = 1 << 9,
	EFLAGS_DIRECTION = 1 << 10,
	EFLAGS_RESUME = 1 << 16
};

/* A thread's registers, in the layout of Linux's user_regs_struct. Those that portable code needs have a
 * second name, which says what they are for. */
#define REGISTER(name, portable_name)         \
	union {                               \
		uint64_t name, portable_name; \
	}
struct regs {
	uint64_t r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8;
	REGISTER(rax, result);
	uint64_t rcx, rdx, rsi, rdi;
	REGISTER(orig_rax, syscall_number); /* of the syscall in progress, or -1 */
	REGISTER(rip, ip);
	uint64_t cs, eflags;
	REGISTER(rsp, sp);
	uint64_t ss;
	REGISTER(fs_base, tls);
	uint64_t gs_base, ds, es, fs, gs;
};
#undef REGISTER

struct sysargs {
	uint64_t raw[6];
};

static inline struct sysargs syscall_args(const struct regs *r)
{
	return (struct sysargs){ { r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9 } };
}

/* The registers that a new program starts with. It is still inside the exec call. */
static inline struct regs regs_after_exec(const struct regs *r, uint64_t entry, uint64_t stack_pointer)
{
	return (struct regs){ .syscall_number = r->syscall_number,
			      .ip = entry,
			      .sp = stack_pointer,
			      .eflags = EFLAGS_INTERRUPTS,
			      .cs = USER_CS,
			      .ss = USER_SS };
}

/* Puts the registers back as they were at the syscall instruction, for a handler of SIGSYS. */
static inline void regs_undo_syscall(struct regs *r)
{
	r->rax = r->orig_rax;
}

/* Makes the thread run its syscall instruction again, for the call `number`. */
static inline void regs_restart_syscall(struct regs *r, uint64_t number)
{
	r->rax = number;
	r->rip -= SYSCALL_INSTRUCTION_BYTES;
}

#define USER_ADDRESS_END ((1UL << 47) - PAGE_BYTES) /* Linux's TASK_SIZE */

/* A clock that costs no call, and ticks one to five times a nanosecond. */
static inline uint64_t cpu_cycles(void)
{
	return __builtin_ia32_rdtsc();
}

static inline void cpu_set_thread_pointer(uint64_t addr)
{
	__asm__ volatile("wrfsbase %0" : : "r"(addr));
}

static inline void cpu_relax(void)
{
	__builtin_ia32_pause();
}
