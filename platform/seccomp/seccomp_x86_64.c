/* The seccomp platform. A guest thread's filter turns each syscall into SIGSYS. The host saves the
 * thread's state in its slot, the stub's handler rings the doorbell, and the sentry answers with a context
 * for the handler to return to. All that is in the slot is the guest's to forge: it is copied out once. */
#include "platform/internal.h"

static struct mailbox *mailbox_of(const struct context *c)
{
	return (struct mailbox *)(context_slot(c) + SLOT_STACK_BYTES);
}

static int adopt(struct context *c, int listener, const struct report *report)
{
	int err = listener < 0 ? listener : doorbell_open(&c->bell, c->space->platform, listener);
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

static bool take_registers(struct context *c, struct regs *regs, struct trap *trap)
{
	const volatile struct mailbox *mailbox = mailbox_of(c);
	struct abi_ucontext context;
	if (!slot_read_frame(c, mailbox->frame, &context, trap))
		return false;
	ucontext_to_regs(&context, regs);
	regs->fs_base = mailbox->fs_base;
	regs->gs_base = mailbox->gs_base;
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

static int start_mapper(struct space *s)
{
	struct report report;
	spawner_ask(s, SPAWN_MAPPER, 0);
	int listener = spawner_answer(s, &report);
	return listener < 0 ? listener : doorbell_open(&s->mapper, s->platform, listener);
}

static void post_orders(struct space *s)
{
	doorbell_answer(&s->mapper, (int64_t)++s->batch);
}

static long finish_batch(struct space *s)
{
	for (;;) {
		if (doorbell_wait(&s->mapper))
			return -ENOMEM;
		if (s->mapper.args[0] == s->batch)
			return (long)s->mapper.args[1];
		doorbell_answer(&s->mapper, (int64_t)s->batch);
	}
}

static long await_orders(struct space *s)
{
	return UNLOCKED(finish_batch(s));
}

const struct platform_ops seccomp_platform = {
	.name = "seccomp",
	.thread_kind = SPAWN_GUEST,
	.adopt = adopt,
	.run = run,
	.start_orders = start_mapper,
	.post_orders = post_orders,
	.await_orders = await_orders,
};
