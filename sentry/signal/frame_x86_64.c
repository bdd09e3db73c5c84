/* Builds the stack frame for a guest's signal handler, and restores it for rt_sigreturn. */
#include "platform/fpu_x86_64.h"
#include "sentry/signal/internal.h"

enum { RED_ZONE_BYTES = 128 };

struct signal_frame {
	uint64_t return_address;
	struct abi_ucontext context;
	siginfo_t info;
};

int signal_push_frame(struct task *t, const struct abi_sigaction *action, const siginfo_t *info,
		      sigmask_t blocked)
{
	struct regs *r = &t->regs;
	struct fpu fpu __attribute__((uninitialized));
	context_get_fpu(t->context, &fpu);

	struct abi_stack altstack = signal_get_altstack(t, r->rsp);
	bool switching = action->flags & SA_ONSTACK && !(altstack.flags & (SS_DISABLE | SS_ONSTACK));
	uint64_t top = switching ? altstack.base + altstack.size : r->rsp - RED_ZONE_BYTES;
	uint64_t fpu_addr = align_down(top - fpu_size(&fpu), FPU_ALIGNMENT);
	uint64_t addr = align_down(fpu_addr - sizeof(struct signal_frame), 16) - sizeof(uint64_t);
	bool overflows = (switching || altstack.flags & SS_ONSTACK) && addr <= altstack.base;
	if (overflows || !(action->flags & ABI_SA_RESTORER))
		return -EFAULT;

	struct {
		struct signal_frame frame;
		char rest[FPU_ALIGNMENT + sizeof fpu];
	} image __attribute__((uninitialized));
	memset(&image, 0, fpu_addr - addr);
	memcpy((char *)&image + (fpu_addr - addr), &fpu, fpu_size(&fpu));
	image.frame.return_address = action->restorer;
	image.frame.info = *info;
	image.frame.context = (struct abi_ucontext){ .stack = t->altstack,
						     .error_code = t->fault.error_code,
						     .trap_number = t->fault.trap_number,
						     .fault_addr = t->fault.addr,
						     .fpu = fpu_addr,
						     .old_mask = blocked,
						     .mask = blocked };
	ucontext_from_regs(&image.frame.context, r);
	if (copy_out(t, gaddr(addr), &image, fpu_addr - addr + fpu_size(&fpu)))
		return -EFAULT;

	if (t->altstack.flags & ABI_SS_AUTODISARM)
		t->altstack = (struct abi_stack){ .flags = SS_DISABLE };
	context_set_fpu(t->context, NULL);
	r->rdi = info->si_signo;
	r->rsi = addr + offsetof(struct signal_frame, info);
	r->rdx = addr + offsetof(struct signal_frame, context);
	r->rax = 0;
	r->rsp = addr;
	r->rip = action->handler;
	r->cs = USER_CS;
	r->ss = USER_SS;
	r->eflags &= ~(uint64_t)(EFLAGS_DIRECTION | EFLAGS_RESUME | EFLAGS_TRAP);
	return 0;
}

static int restore_fpu(struct task *t, gaddr_t addr)
{
	struct fpu fpu __attribute__((uninitialized));
	if (addr.raw &&
	    (copy_in(t, &fpu, addr, FPU_LEGACY_BYTES) ||
	     copy_in(t, fpu.extended, gaddr_add(addr, FPU_LEGACY_BYTES), fpu_size(&fpu) - FPU_LEGACY_BYTES)))
		return -EFAULT;
	context_set_fpu(t->context, addr.raw ? &fpu : NULL);
	return 0;
}

long signal_return(struct task *t)
{
	struct abi_ucontext context;
	t->restart.armed = false;
	t->regs.orig_rax = -1;
	if (copy_in(t, &context, gaddr(t->regs.rsp), sizeof context) || restore_fpu(t, gaddr(context.fpu))) {
		signal_force_segv(t);
		return 0;
	}
	signal_set_blocked(t, context.mask);
	ucontext_to_regs(&context, &t->regs);
	signal_set_altstack(t, &context.stack, t->regs.rsp); /* Linux ignores a refusal */
	return (long)t->regs.rax;
}
