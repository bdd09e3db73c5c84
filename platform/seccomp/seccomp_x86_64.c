/* The seccomp platform. A guest thread's filter turns each syscall into SIGSYS. The host saves the thread's
 * state in its slot, the stub's handler posts that, and the sentry answers with a context for the handler to
 * return to. Rewritten code takes a fast path instead: it posts just the call, and gets just the result.
 * All that is in the slot is the guest's to forge, so it is copied out once. */
#include "platform/seccomp/seccomp.h"
#include "platform/stub/fast_path.h"

static int adopt(struct context *c, int listener, const struct stub_reply *reply)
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
	bool closed = regs->gs_base || c->must_trap || regs->eflags & EFLAGS_TRAP;
	mailbox->gs_base = closed ? regs->gs_base : slot;
	mailbox->framed = true;
	mailbox->trap_on_exit = false;
}

static void post_result(struct context *c, const struct regs *regs)
{
	struct mailbox *mailbox = mailbox_of(c);
	mailbox->result = regs->rax;
	mailbox->payload_addr = c->payload.addr;
	mailbox->payload_size = c->payload.kind == PAYLOAD_OUT ? c->payload.size : 0;
	mailbox->zeroes = c->payload.kind == PAYLOAD_ZEROES ? c->payload.size : 0;
	if (c->trap_on_exit)
		mailbox->trap_on_exit = true;
}

static void take_call(struct context *c, struct regs *regs, struct trap *trap)
{
	const volatile struct mailbox *mailbox = mailbox_of(c);
	uint64_t args[6];
	for (size_t i = 0; i < ARRAY_SIZE(args); i++)
		args[i] = mailbox->args[i];
	regs->rax = mailbox->number % FAST_PATH_CALLS;
	regs->rip = mailbox->ip;
	trap->signals = mailbox->signals;
	regs->rdi = args[0];
	regs->rsi = args[1];
	regs->rdx = args[2];
	regs->r10 = args[3];
	regs->r8 = args[4];
	regs->r9 = args[5];
	uint64_t addr = args[fast_calls[regs->rax].argument], size = mailbox->payload_size;
	if (size <= PAYLOAD_BYTES && addr < c->space->platform->info.top)
		c->payload = (struct payload){ PAYLOAD_IN, addr, size };
	trap->kind = fast_calls[regs->rax].posted ? TRAP_SYSCALL : TRAP_DEAD;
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
	if (regs->gs_base == context_slot_addr(c))
		regs->gs_base = 0;
	return true;
}

static void run(struct context *c, struct regs *regs, struct trap *trap)
{
	kernel_unlock();
	if (c->in_fast_path)
		post_result(c, regs);
	else
		post_registers(c, regs);
	c->payload.kind = PAYLOAD_NONE;
	int err = handoff_to_guest(c, (int64_t)regs->rax);
	trap->signals = 1;
	c->in_fast_path = !err && !mailbox_of(c)->framed;
	if (c->in_fast_path)
		take_call(c, regs, trap);
	else if (err || !take_registers(c, regs, trap))
		trap->kind = TRAP_DEAD;
	kernel_lock();
}

static int start_mapper(struct space *s)
{
	struct stub_reply reply;
	spawner_ask(s, SPAWN_MAPPER, 0);
	int listener = spawner_answer(s, &reply);
	return listener < 0 ? listener : doorbell_open(&s->mapper, s->platform, listener);
}

static void post_requests(struct space *s)
{
	doorbell_answer(&s->mapper, (int64_t)++s->batch);
}

static long finish_batch(struct space *s)
{
	for (;;) {
		if (doorbell_wait(&s->mapper))
			return -ESRCH;
		if (s->mapper.args[0] == s->batch)
			return (long)s->mapper.args[1];
		doorbell_answer(&s->mapper, (int64_t)s->batch);
	}
}

static long await_requests(struct space *s)
{
	long result = UNLOCKED(finish_batch(s));
	if (result != -ESRCH)
		return result;
	space_kill(s);
	return -ENOMEM;
}

const struct platform_ops seccomp_platform = {
	.name = "seccomp",
	.thread_kind = SPAWN_GUEST,
	.adopt = adopt,
	.run = run,
	.leave_thread = handoff_stop_spinning,
	.will_block = handoff_stop_spinning,
	.is_parked = handoff_is_parked,
	.start_requests = start_mapper,
	.post_requests = post_requests,
	.await_requests = await_requests,
};
