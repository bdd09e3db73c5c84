/* The ptrace platform, for hosts that give no listener. A guest thread runs under PTRACE_SYSEMU, traced by
 * the sentry's thread that runs it. Between tracers it is parked in the stub with every signal blocked. Its
 * filter allows nothing but that, so a thread that loses its tracer gains nothing. The spawner does the
 * mapper's work. */
#include <elf.h>
#include <linux/audit.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "platform/fpu_x86_64.h"
#include "platform/internal.h"

enum {
	SYSCALL_STOP = SIGTRAP | 0x80,
	ATTACH_TRIES = 5000,
	XSAVE_MAX_BYTES = 16384,
	XSAVE_WITHOUT_TILES_BYTES = 2816
};
#define AMX_TILES (1ULL << 18) /* they come last, and a stub never asks for them */

/* The XSAVE area as ptrace has it. It must be set whole, AMX's tiles included. */
union xsave {
	struct fpu fpu;
	char bytes[XSAVE_MAX_BYTES];
};

static long ptrace_request(const struct context *c, int request, uint64_t addr, const void *data)
{
	return host_ptrace(request, c->tid, addr, data);
}

/* Returns what it stopped with, or -ESRCH. */
static int await_stop(struct context *c)
{
	int status;
	if (host_wait4(c->tid, &status, __WALL | __WNOTHREAD, NULL) == c->tid && WIFSTOPPED(status))
		return status >> 8;
	c->attached = false;
	return -ESRCH;
}

static long set_mask(const struct context *c, uint64_t mask)
{
	return ptrace_request(c, PTRACE_SETSIGMASK, sizeof mask, &mask);
}

static bool is_parked(const struct context *c, const struct regs *regs)
{
	return regs->rip - STUB_PARK <= STUB_PARK_BYTES && regs->r13 == slot_offset(c->slot);
}

/* The thread's id came through memory that the guest can write. Only the thread that was asked for, once
 * it is under its filter, is parked with this slot in a register. */
static int attach(struct context *c, pid_t pid)
{
	if (!pid || host_tgkill(pid, c->tid, 0) ||
	    ptrace_request(c, PTRACE_SEIZE, 0, (void *)(PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL)))
		return -ESRCH;
	c->attached = true;
	for (int tries = 0; tries < ATTACH_TRIES; tries++) {
		struct regs regs;
		if (ptrace_request(c, PTRACE_INTERRUPT, 0, NULL) || await_stop(c) < 0 ||
		    ptrace_request(c, PTRACE_GETREGS, 0, &regs))
			break;
		if (is_parked(c, &regs)) {
			c->fpu_changed = true;
			return (int)set_mask(c, ~TRAP_SIGNALS);
		}
		if (ptrace_request(c, PTRACE_CONT, 0, NULL))
			break;
		host_ppoll(NULL, 0, &(struct timespec){ .tv_nsec = NS_PER_MS }, NULL);
	}
	return -ESRCH;
}

static void leave_thread(struct context *c)
{
	if (!c->attached)
		return;
	struct regs parked = {
		.rip = STUB_PARK, .r13 = slot_offset(c->slot), .orig_rax = -1, .cs = USER_CS, .ss = USER_SS
	};
	if (ptrace_request(c, PTRACE_SETREGS, 0, &parked) || set_mask(c, UINT64_MAX) ||
	    ptrace_request(c, PTRACE_DETACH, 0, NULL)) {
		space_kill(c->space);
		while (await_stop(c) >= 0)
			;
	}
	c->attached = false;
}

static long save_fpu(struct context *c)
{
	union xsave area __attribute__((uninitialized));
	struct iovec whole = { &area, sizeof area };
	long err = ptrace_request(c, PTRACE_GETREGSET, NT_X86_XSTATE, &whole);
	if (err)
		return err;
	/* Where a signal frame describes the layout, ptrace puts the features that the host has enabled. */
	uint64_t features;
	memcpy(&features, &area.fpu.layout, sizeof features);
	uint32_t size = whole.iov_len < FPU_MAX_BYTES ? whole.iov_len : XSAVE_WITHOUT_TILES_BYTES;
	area.fpu.layout = (struct _fpx_sw_bytes){ FP_XSTATE_MAGIC1, size + FP_XSTATE_MAGIC2_SIZE,
						  features & ~AMX_TILES, size };
	memcpy(area.bytes + size, &(uint32_t){ FP_XSTATE_MAGIC2 }, FP_XSTATE_MAGIC2_SIZE);
	slot_set_fpu(c, &area.fpu);
	c->fpu_changed = false;
	return 0;
}

static long load_fpu(struct context *c)
{
	enum { X87_AND_SSE = 3 };
	union xsave area = { 0 };
	struct iovec whole = { &area, sizeof area }; /* the host takes as much as it has */
	context_get_fpu(c, &area.fpu);
	if (fpu_size(&area.fpu) == FPU_LEGACY_BYTES)
		area.fpu.extended[0] = X87_AND_SSE;
	return ptrace_request(c, PTRACE_SETREGSET, NT_X86_XSTATE, &whole);
}

/* ptrace does not tell a fault's trap number or error code. A signal frame does, so the thread is stepped
 * into the stub's handler, which it never runs. */
static int read_fault(struct context *c, int signo, struct trap *trap)
{
	struct regs in_handler;
	struct abi_ucontext context;
	if (ptrace_request(c, PTRACE_SINGLESTEP, 0, (void *)(long)signo) || await_stop(c) < 0 ||
	    ptrace_request(c, PTRACE_GETREGS, 0, &in_handler) ||
	    !slot_read_frame(c, in_handler.rdx, &context, trap))
		return -ESRCH;
	c->fpu_changed = true;
	return (int)set_mask(c, ~TRAP_SIGNALS);
}

static int read_syscall(struct context *c, struct regs *regs, struct trap *trap)
{
	struct __ptrace_syscall_info info = { 0 };
	if (ptrace_request(c, PTRACE_GET_SYSCALL_INFO, sizeof info, &info) < 0)
		return -ESRCH;
	trap->kind = info.arch == AUDIT_ARCH_X86_64 ? TRAP_SYSCALL : TRAP_FOREIGN_SYSCALL;
	regs->rax = regs->orig_rax;
	return 0;
}

static int run_unlocked(struct context *c, struct regs *regs, struct trap *trap)
{
	struct regs next = *regs;
	next.orig_rax = -1; /* or the host would restart the call */
	next.cs |= 3;
	next.ss |= 3;
	long err = (c->fpu_changed ? load_fpu(c) : 0) ?: ptrace_request(c, PTRACE_SETREGS, 0, &next);
	if (err && err != -ESRCH) { /* as when the host refuses a signal frame */
		*trap = (struct trap){ TRAP_FAULT, { SIGSEGV, SI_KERNEL } };
		slot_set_fpu(c, NULL);
		return 0;
	}
	int stop = ptrace_request(c, PTRACE_SYSEMU, 0, NULL) ? -ESRCH : await_stop(c);
	if (stop < 0 || ptrace_request(c, PTRACE_GETREGS, 0, regs))
		return -ESRCH;
	trap->kind = TRAP_KICKED;
	if (is_fault_signal(stop))
		err = read_fault(c, stop, trap);
	else
		err = save_fpu(c) ?: stop == SYSCALL_STOP ? read_syscall(c, regs, trap) : 0;
	regs->orig_rax = -1;
	return (int)err;
}

static void run(struct context *c, struct regs *regs, struct trap *trap)
{
	pid_t pid = c->space->pid;
	if (UNLOCKED((c->attached ? 0 : attach(c, pid)) ?: run_unlocked(c, regs, trap)))
		trap->kind = TRAP_DEAD;
}

/* The host lets nobody reap a stub before its traced threads are collected, so no SIGCHLD tells of it. */
static void on_hangup(struct watch *watch, uint32_t events)
{
	struct space *s = container_of(watch, struct space, hangup);
	if (s->died)
		s->died(s->owner);
}

static int adopt(struct context *c, int fd, const struct stub_reply *reply)
{
	struct space *s = c->space;
	c->tid = (pid_t)reply->value;
	s->hangup.fd = s->socket;
	s->hangup.ready = on_hangup;
	watch_arm(&s->hangup, POLLHUP);
	return c->tid > 0 ? 0 : -EAGAIN;
}

static void post_requests(struct space *s)
{
	spawner_ask(s, SPAWN_RUN_REQUESTS, 0);
}

/* The guest can falsify the result, and so mislead the kernel about its own mappings. */
static long await_requests(struct space *s)
{
	struct stub_reply reply;
	if (spawner_answer(s, &reply) == -ESRCH || reply.value < -(long)PAGE_BYTES)
		return -ENOMEM;
	return reply.value;
}

const struct platform_ops ptrace_platform = {
	.name = "ptrace",
	.thread_kind = SPAWN_TRACEE,
	.adopt = adopt,
	.run = run,
	.leave_thread = leave_thread,
	.post_requests = post_requests,
	.await_requests = await_requests,
};
