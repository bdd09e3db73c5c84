/* Decodes the futex and robust-list syscalls for sentry/futex. */
#include <linux/futex.h>

#include "sentry/cache/cache.h"
#include "sentry/futex.h"
#include "syscalls/syscalls.h"

enum { ABI_FUTEX2_U32 = 2, ABI_FUTEX2_PRIVATE = 128 };

static long wait_one(struct task *t, struct futex_wait wait, uint32_t bitset, uint64_t deadline)
{
	int err = futex_wait(t, &wait, 1, bitset, deadline);
	if (err == -EINTR)
		return deadline == FOREVER ? -ERESTARTSYS : -ERESTART_RESTARTBLOCK;
	return err;
}

static long wait_commands(struct task *t, int command, const struct sysargs *a, struct futex_wait wait)
{
	bool realtime = arg_int(a, 1) & FUTEX_CLOCK_REALTIME || command == FUTEX_LOCK_PI;
	clockid_t clock = realtime ? CLOCK_REALTIME : CLOCK_MONOTONIC;
	uint64_t deadline = FOREVER, timeout_ns;
	int err = 0;
	if (command != FUTEX_WAIT)
		err = copy_deadline_in(t, &deadline, clock, arg_addr(a, 3));
	else if (arg_ulong(a, 3) && !(err = copy_timespec_in(t, &timeout_ns, arg_addr(a, 3))))
		deadline = task_deadline(t, timeout_ns);
	if (err)
		return err;
	if (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET)
		return wait_one(t, wait, command == FUTEX_WAIT ? FUTEX_BITSET_MATCH_ANY : arg_uint(a, 5),
				deadline);
	if (command == FUTEX_WAIT_REQUEUE_PI)
		err = futex_wait_requeue_pi(t, wait, (struct futex){ arg_addr(a, 4), wait.futex.shared },
					    deadline);
	else
		err = futex_lock_pi(t, wait.futex, deadline, false);
	return err == -EINTR ? -ERESTARTNOINTR : err;
}

long sys_futex(struct task *t, const struct sysargs *a)
{
	int op = arg_int(a, 1), command = op & FUTEX_CMD_MASK, count = arg_int(a, 2), count2 = arg_int(a, 3);
	struct futex first = { arg_addr(a, 0), !(op & FUTEX_PRIVATE_FLAG) },
		     second = { arg_addr(a, 4), first.shared };
	uint32_t value3 = arg_uint(a, 5);
	if (op & FUTEX_CLOCK_REALTIME && command != FUTEX_WAIT_BITSET && command != FUTEX_WAIT_REQUEUE_PI &&
	    command != FUTEX_LOCK_PI2)
		return -ENOSYS;
	switch (command) {
	case FUTEX_WAIT:
	case FUTEX_WAIT_BITSET:
	case FUTEX_WAIT_REQUEUE_PI:
	case FUTEX_LOCK_PI:
	case FUTEX_LOCK_PI2:
		return wait_commands(t, command, a, (struct futex_wait){ first, arg_uint(a, 2) });
	case FUTEX_WAKE:
		return futex_wake(t, first, count, FUTEX_BITSET_MATCH_ANY);
	case FUTEX_WAKE_BITSET:
		return futex_wake(t, first, count, value3);
	case FUTEX_WAKE_OP:
		return futex_wake_op(t, first, count, second, count2, value3);
	case FUTEX_REQUEUE:
		return futex_requeue(t, first, second, count, count2, NULL);
	case FUTEX_CMP_REQUEUE:
		return futex_requeue(t, first, second, count, count2, &value3);
	case FUTEX_CMP_REQUEUE_PI:
		return count != 1 ? -EINVAL
				  : futex_requeue_pi(t, (struct futex_wait){ first, value3 }, second, count2);
	case FUTEX_TRYLOCK_PI:
		return futex_lock_pi(t, first, FOREVER, true);
	case FUTEX_UNLOCK_PI:
		return futex_unlock_pi(t, first);
	default:
		report_unsupported(t, "futex operation", command);
		return -ENOSYS;
	}
}

/* The newer calls say how wide the word is. Linux has only 32 bits too. */
static int decode_futex2(const struct futex_waitv *in, struct futex_wait *out)
{
	if ((in->flags & ~ABI_FUTEX2_PRIVATE) != ABI_FUTEX2_U32 || in->val > UINT32_MAX || in->__reserved)
		return -EINVAL;
	*out = (struct futex_wait){ { gaddr(in->uaddr), !(in->flags & ABI_FUTEX2_PRIVATE) }, in->val };
	return 0;
}

static int read_futex2_deadline(struct task *t, gaddr_t addr, clockid_t clock, uint64_t *deadline)
{
	if (addr.raw && clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC)
		return -EINVAL;
	return copy_deadline_in(t, deadline, clock, addr);
}

static int read_waitv(struct task *t, gaddr_t addr, size_t count, struct futex_wait *out)
{
	struct futex_waitv in[FUTEX_WAIT_MAX];
	int err = copy_in(t, in, addr, count * sizeof *in);
	for (size_t i = 0; !err && i < count; i++)
		err = decode_futex2(&in[i], &out[i]);
	return err;
}

long sys_futex_waitv(struct task *t, const struct sysargs *a)
{
	struct futex_wait waits[FUTEX_WAIT_MAX];
	uint32_t count = arg_uint(a, 1);
	uint64_t deadline;
	if (report_unknown_flags(t, arg_uint(a, 2), 0) || !count || count > FUTEX_WAIT_MAX ||
	    !arg_ulong(a, 0))
		return -EINVAL;
	int err = read_futex2_deadline(t, arg_addr(a, 3), arg_int(a, 4), &deadline);
	err = err ?: read_waitv(t, arg_addr(a, 0), count, waits);
	err = err ?: futex_wait(t, waits, count, FUTEX_BITSET_MATCH_ANY, deadline);
	return err == -EINTR ? -ERESTARTSYS : err;
}

long sys_futex_wait(struct task *t, const struct sysargs *a)
{
	struct futex_waitv in = { .uaddr = arg_ulong(a, 0), .val = arg_ulong(a, 1), .flags = arg_uint(a, 3) };
	struct futex_wait wait;
	uint64_t deadline;
	if (decode_futex2(&in, &wait) || arg_ulong(a, 2) > UINT32_MAX)
		return -EINVAL;
	int err = read_futex2_deadline(t, arg_addr(a, 4), arg_int(a, 5), &deadline);
	err = err ?: futex_wait(t, &wait, 1, arg_uint(a, 2), deadline);
	return err == -EINTR ? -ERESTARTSYS : err;
}

long sys_futex_wake(struct task *t, const struct sysargs *a)
{
	struct futex_waitv in = { .uaddr = arg_ulong(a, 0), .val = arg_ulong(a, 1), .flags = arg_uint(a, 3) };
	struct futex_wait wake;
	if (decode_futex2(&in, &wake) || !wake.expected)
		return -EINVAL;
	return arg_int(a, 2) ? futex_wake(t, wake.futex, arg_int(a, 2), wake.expected) : 0;
}

long sys_futex_requeue(struct task *t, const struct sysargs *a)
{
	struct futex_wait pair[2];
	if (report_unknown_flags(t, arg_uint(a, 1), 0) || !arg_ulong(a, 0))
		return -EINVAL;
	int err = read_waitv(t, arg_addr(a, 0), ARRAY_SIZE(pair), pair);
	return err
		       ?: futex_requeue(t, pair[0].futex, pair[1].futex, arg_int(a, 2), arg_int(a, 3),
					&pair[0].expected);
}

long sys_set_robust_list(struct task *t, const struct sysargs *a)
{
	if (arg_ulong(a, 1) != sizeof(struct robust_list_head))
		return -EINVAL;
	t->robust_list = arg_addr(a, 0);
	return 0;
}

long sys_get_robust_list(struct task *t, const struct sysargs *a)
{
	struct task *target = task_or_self(t, arg_int(a, 0));
	if (!target)
		return -ESRCH;
	if (!task_may_inspect(t, target))
		return -EPERM;
	cache_recall(target);
	gaddr_t head = target->robust_list;
	size_t size = sizeof(struct robust_list_head);
	return copy_out(t, arg_addr(a, 2), &size, sizeof size)
		       ?: copy_out(t, arg_addr(a, 1), &head, sizeof head);
}
