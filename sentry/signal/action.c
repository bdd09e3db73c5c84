/* A task's signal actions, mask and alternate stack, for sigaction, sigprocmask and sigaltstack. */
#include "common/heap.h"
#include "sentry/signal/internal.h"

#define SIGNALS_IGNORED_BY_DEFAULT \
	(SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH))

enum { ALTSTACK_MIN_BYTES = 2048 };

struct sighand *sighand_new(const struct sighand *from)
{
	struct sighand *s = kalloc(sizeof *s);
	if (!s)
		return NULL;
	s->refs = 1;
	if (from)
		memcpy(s->actions, from->actions, sizeof s->actions);
	return s;
}

void sighand_reset_handlers(struct sighand *s)
{
	for (struct abi_sigaction *a = s->actions; a <= s->actions + SIGNAL_MAX; a++)
		*a = (struct abi_sigaction){ a->handler == ABI_SIG_IGN ? ABI_SIG_IGN : ABI_SIG_DFL };
}

void sighand_put(struct sighand *s)
{
	if (s && !--s->refs)
		kfree(s);
}

enum signal_effect signal_effect(const struct process *p, int signo)
{
	uint64_t handler = p->sighand->actions[signo].handler;
	if (handler != ABI_SIG_DFL)
		return handler == ABI_SIG_IGN ? EFFECT_IGNORE : EFFECT_HANDLER;
	if (SIGNAL_BIT(signo) & SIGNALS_IGNORED_BY_DEFAULT)
		return EFFECT_IGNORE;
	return SIGNAL_BIT(signo) & SIGNALS_STOPPING ? EFFECT_STOP : EFFECT_KILL;
}

bool signal_refused(const struct task *t, int signo)
{
	return t->blocked & SIGNAL_BIT(signo) || t->process->sighand->actions[signo].handler == ABI_SIG_IGN;
}

void signal_set_action(struct process *p, int signo, const struct abi_sigaction *action)
{
	p->sighand->actions[signo] = *action;
	p->sighand->actions[signo].mask &= ~SIGNALS_UNBLOCKABLE;
	if (signal_effect(p, signo) == EFFECT_IGNORE)
		signals_discard(p, SIGNAL_BIT(signo));
}

void signal_set_blocked(struct task *t, sigmask_t blocked)
{
	sigmask_t newly = blocked & ~t->blocked;
	t->blocked = blocked & ~SIGNALS_UNBLOCKABLE;
	signals_reassign(t->process, newly);
	signal_recheck(t);
}

int signal_mask_for_call(struct task *t, gaddr_t addr, size_t size)
{
	sigmask_t mask;
	if (!addr.raw)
		return 0;
	if (size != sizeof mask)
		return -EINVAL;
	if (copy_in(t, &mask, addr, sizeof mask))
		return -EFAULT;
	t->saved_blocked = t->blocked;
	t->restore_blocked = true;
	signal_set_blocked(t, mask);
	return 0;
}

static bool on_altstack(const struct task *t, uint64_t sp)
{
	const struct abi_stack *s = &t->altstack;
	return !(s->flags & ABI_SS_AUTODISARM) && sp > s->base && sp - s->base <= s->size;
}

struct abi_stack signal_get_altstack(const struct task *t, uint64_t sp)
{
	struct abi_stack stack = t->altstack;
	stack.flags &= ABI_SS_AUTODISARM;
	stack.flags |= !stack.size ? SS_DISABLE : on_altstack(t, sp) ? SS_ONSTACK : 0;
	return stack;
}

int signal_set_altstack(struct task *t, const struct abi_stack *stack, uint64_t sp)
{
	uint32_t mode = stack->flags & ~ABI_SS_AUTODISARM;
	if (on_altstack(t, sp))
		return -EPERM;
	if (mode && mode != SS_DISABLE && mode != SS_ONSTACK)
		return -EINVAL;
	if (mode != SS_DISABLE && stack->size < ALTSTACK_MIN_BYTES)
		return -ENOMEM;
	t->altstack = (struct abi_stack){ .flags = stack->flags };
	if (mode != SS_DISABLE) {
		t->altstack.base = stack->base;
		t->altstack.size = stack->size;
	}
	return 0;
}
