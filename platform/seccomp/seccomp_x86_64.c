/* The seccomp platform. A guest thread's filter turns each syscall into SIGSYS. The host saves the
 * thread's state in its slot, the stub's handler rings the doorbell, and the sentry answers with a context
 * for the handler to return to. All that is in the slot is the guest's to forge: it is copied out once. */
#include <linux/audit.h>

#include "platform/fpu_x86_64.h"
#include "platform/internal.h"

#define SIGNAL(signo) (1ULL << ((signo)-1))
#define TRAP_SIGNALS                                                                           \
	(SIGNAL(SIGSYS) | SIGNAL(SIGSEGV) | SIGNAL(SIGBUS) | SIGNAL(SIGFPE) | SIGNAL(SIGILL) | \
	 SIGNAL(SIGTRAP) | SIGNAL(KICK_SIGNAL))

/* What the host saves, from the context on. */
struct host_frame {
	struct abi_ucontext context;
	siginfo_t info;
};

static struct mailbox *mailbox_of(const struct context *c)
{
	return (struct mailbox *)(context_slot(c) + SLOT_STACK_BYTES);
}

static int adopt(struct context *c, int listener)
{
	int err = doorbell_open(&c->bell, c->space->platform, listener);
	c->tid = c->bell.tid;
	return err;
}

static void post_registers(struct context *c, const struct regs *regs)
{
	uint64_t slot = context_slot_addr(c);
	struct abi_ucontext resume = { .stack = { .base = slot, .size = SLOT_STACK_BYTES },
				       .fpu = c->fpu_offset == FPU_RESET ? 0 : slot + c->fpu_offset,
				       .mask = ~TRAP_SIGNALS };
	ucontext_from_regs(&resume, regs);
	struct mailbox *mailbox = mailbox_of(c);
	mailbox->resume = resume;
	mailbox->fs_base = regs->fs_base;
	mailbox->gs_base = regs->gs_base;
	mailbox->posted = false;
}

/* A ring with nothing posted means that a host SIGSTOP lost the answer. */
static int await_stop(struct context *c)
{
	do {
		doorbell_answer(&c->bell, (int64_t)context_slot_addr(c));
		if (doorbell_wait(&c->bell))
			return -ESRCH;
	} while (!mailbox_of(c)->posted);
	return 0;
}

static void classify(const struct host_frame *frame, struct trap *trap)
{
	const siginfo_t *info = &frame->info;
	bool from_host_kernel = info->si_code > 0 && info->si_signo > 0 && info->si_signo <= SIGSYS &&
				TRAP_SIGNALS & SIGNAL(info->si_signo);
	if (!from_host_kernel || info->si_signo == KICK_SIGNAL) {
		trap->kind = TRAP_KICKED;
	} else if (info->si_signo == SIGSYS) {
		trap->kind = info->si_arch == AUDIT_ARCH_X86_64 ? TRAP_SYSCALL : TRAP_FOREIGN_SYSCALL;
	} else {
		trap->kind = TRAP_FAULT;
		trap->fault = (struct fault){ info->si_signo, info->si_code, (uint64_t)info->si_addr,
					      frame->context.trap_number, frame->context.error_code };
	}
}

static bool take_registers(struct context *c, struct regs *regs, struct trap *trap)
{
	const volatile struct mailbox *mailbox = mailbox_of(c);
	struct host_frame frame;
	uint64_t offset = mailbox->frame - context_slot_addr(c);
	if (offset > SLOT_STACK_BYTES - sizeof frame)
		return false;
	memcpy(&frame, context_slot(c) + offset, sizeof frame);
	atomic_signal_fence(memory_order_seq_cst); /* the compiler may not go back to the original */
	c->fpu_offset = frame.context.fpu - context_slot_addr(c);
	if (c->fpu_offset > SLOT_STACK_BYTES - FPU_LEGACY_BYTES)
		c->fpu_offset = FPU_RESET;
	ucontext_to_regs(&frame.context, regs);
	regs->fs_base = mailbox->fs_base;
	regs->gs_base = mailbox->gs_base;
	classify(&frame, trap);
	return true;
}

static void run(struct context *c, struct regs *regs, struct trap *trap)
{
	kernel_unlock();
	post_registers(c, regs);
	if (await_stop(c) || !take_registers(c, regs, trap))
		trap->kind = TRAP_DEAD;
	kernel_lock();
}

static void get_fpu(struct context *c, struct fpu *out)
{
	static_assert(SLOT_STACK_BYTES + FPU_MAX_BYTES <= SLOT_BYTES, "any claimed size stays in the slot");
	if (c->fpu_offset == FPU_RESET) {
		fpu_reset(out);
		return;
	}
	const char *saved = context_slot(c) + c->fpu_offset;
	memcpy(out, saved, FPU_LEGACY_BYTES);
	atomic_signal_fence(memory_order_seq_cst);
	memcpy(out->extended, saved + FPU_LEGACY_BYTES, fpu_size(out) - FPU_LEGACY_BYTES);
}

static void set_fpu(struct context *c, const struct fpu *fpu)
{
	c->fpu_offset = fpu ? align_down(SLOT_STACK_BYTES - fpu_size(fpu), FPU_ALIGNMENT) : FPU_RESET;
	if (fpu)
		memcpy(context_slot(c) + c->fpu_offset, fpu, fpu_size(fpu));
}

const struct platform_ops seccomp_platform = {
	.name = "seccomp",
	.thread_kind = SPAWN_GUEST,
	.adopt = adopt,
	.run = run,
	.get_fpu = get_fpu,
	.set_fpu = set_fpu,
};
