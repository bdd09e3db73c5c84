/* Answers the calls that touch only a task's own state: its ids, its signals and its memory. */
#include <asm/prctl.h>
#include <linux/futex.h>
#include <linux/random.h>
#include <sys/syscall.h>

#include "platform/stub/library.h"

#define UNBLOCKABLE (1ULL << (SIGKILL - 1) | 1ULL << (SIGSTOP - 1))

/* The old value may be asked for in the place of the new. Since the sentry may yet have to make the call, the
 * place is tested without being changed. */
static bool is_writable(const struct stub_cache *cache, uint64_t addr, size_t size)
{
	struct stub_sigaction saved;
	return !addr ||
	       (copy_from_guest(cache, &saved, addr, size) && copy_to_guest(cache, addr, &saved, size));
}

static int64_t give_old(const struct stub_cache *cache, uint64_t addr, const void *old, size_t size)
{
	return !addr || copy_to_guest(cache, addr, old, size) ? 0 : -EFAULT;
}

static int64_t set_action(struct stub_cache *cache, const uint64_t *args)
{
	int signo = (int)args[0];
	if (!cache->owns_signals || args[3] != sizeof(uint64_t) || signo < 1 || signo > SIGNAL_MAX)
		return UNANSWERED;
	struct stub_sigaction old = cache->actions[signo], new;
	if (!is_writable(cache, args[2], sizeof old))
		return UNANSWERED;
	if (args[1]) {
		if (UNBLOCKABLE >> (signo - 1) & 1 || !copy_from_guest(cache, &new, args[1], sizeof new))
			return UNANSWERED;
		new.flags &= SIGACTION_FLAGS;
		new.mask &= ~UNBLOCKABLE;
		struct log_entry entry = { LOG_SIGACTION,
					   signo,
					   { new.handler, new.flags, new.restorer, new.mask } };
		if (!log_append(cache, entry))
			return UNANSWERED;
		cache->actions[signo] = new;
	}
	return give_old(cache, args[2], &old, sizeof old);
}

static int64_t set_mask(struct stub_cache *cache, const uint64_t *args)
{
	uint64_t old = cache->blocked, mask;
	int how = (int)args[0];
	if (!cache->owns_signals || args[3] != sizeof mask || !is_writable(cache, args[2], sizeof old))
		return UNANSWERED;
	if (args[1]) {
		if (!copy_from_guest(cache, &mask, args[1], sizeof mask))
			return UNANSWERED;
		if (how == SIG_BLOCK)
			mask |= old;
		else if (how == SIG_UNBLOCK)
			mask = old & ~mask;
		else if (how != SIG_SETMASK)
			return UNANSWERED;
		if (!log_append(cache, (struct log_entry){ LOG_SIGMASK, 0, { mask } }))
			return UNANSWERED;
		cache->blocked = mask & ~UNBLOCKABLE;
	}
	return give_old(cache, args[2], &old, sizeof old);
}

static int64_t take_step(struct stub_cache *cache, const struct stub_call *call, size_t arg_count)
{
	enum { MMAP_FD_ARG = 4 }; /* whose number depends on what the process has inherited */
	if (cache->steps_done >= cache->step_count)
		return UNANSWERED;
	const struct cached_step *step =
		(const struct cached_step *)(cache->data + cache->steps) + cache->steps_done;
	if (step->number != call->number)
		return UNANSWERED;
	for (size_t i = 0; i < arg_count; i++)
		if (i != MMAP_FD_ARG && step->args[i] != call->args[i])
			return UNANSWERED;
	const struct lent_fd *lent = lent_find(cache, (int)call->args[MMAP_FD_ARG]);
	if (step->file >= 0 && (!lent || lent->file != step->file))
		return UNANSWERED;
	cache->steps_done++;
	return step->result;
}

static int64_t move_break(struct stub_cache *cache, const struct stub_call *call)
{
	uint64_t brk = call->args[0], old_end = page_up(cache->brk), end = page_up(brk);
	if (!cache->brk)
		return take_step(cache, call, 1);
	if (!brk)
		return (int64_t)cache->brk;
	if (brk < cache->brk_low || brk > cache->brk_high)
		return UNANSWERED;
	if (end > old_end && !stub_zero((void *)old_end, end - old_end))
		return UNANSWERED;
	if (!log_append(cache, (struct log_entry){ LOG_BRK, 0, { brk } }))
		return UNANSWERED;
	cache->brk = brk;
	return (int64_t)brk;
}

static int64_t get_limit(const struct stub_cache *cache, const uint64_t *args)
{
	if ((int)args[0] || (int)args[1] != RLIMIT_STACK || args[2])
		return UNANSWERED;
	return copy_to_guest(cache, args[3], &cache->stack_limit, sizeof cache->stack_limit) ? 0 : UNANSWERED;
}

static int64_t get_random(struct stub_cache *cache, const uint64_t *args)
{
	size_t size = args[1], left = MIN(cache->random_left, sizeof cache->random);
	if (!size || size > left || (uint32_t)args[2] > GRND_NONBLOCK)
		return UNANSWERED;
	uint8_t *bytes = cache->random + left - size;
	if (!copy_to_guest(cache, args[0], bytes, size))
		return UNANSWERED;
	stub_zero(bytes, size);
	cache->random_left = left - size;
	return (int64_t)size;
}

/* Nobody can be waiting on the private futex of a lone thread. */
static int64_t wake_nobody(const struct stub_cache *cache, const uint64_t *args)
{
	bool valid = args[0] % sizeof(uint32_t) == 0 && is_guest_range(cache, args[0], sizeof(uint32_t));
	return cache->alone && valid && (int)args[1] == FUTEX_WAKE_PRIVATE ? 0 : UNANSWERED;
}

static int64_t set_thread_pointer(const uint64_t *args)
{
	if ((int)args[0] != ARCH_SET_FS || args[1] >= USER_ADDRESS_END)
		return UNANSWERED;
	cpu_set_thread_pointer(args[1]);
	return 0;
}

static int64_t log_address(struct stub_cache *cache, int kind, uint64_t addr, int64_t result)
{
	return log_append(cache, (struct log_entry){ kind, 0, { addr } }) ? result : UNANSWERED;
}

int64_t stub_answer_task(struct stub_cache *cache, const struct stub_call *call)
{
	const uint64_t *args = call->args;
	switch (call->number) {
	case __NR_getpid:
		return cache->pid;
	case __NR_gettid:
		return cache->tid;
	case __NR_getuid:
		return cache->uid;
	case __NR_geteuid:
		return cache->euid;
	case __NR_getgid:
		return cache->gid;
	case __NR_getegid:
		return cache->egid;
	case __NR_rt_sigaction:
		return set_action(cache, args);
	case __NR_rt_sigprocmask:
		return set_mask(cache, args);
	case __NR_mmap:
		return take_step(cache, call, 6);
	case __NR_mprotect:
		return take_step(cache, call, 3);
	case __NR_brk:
		return move_break(cache, call);
	case __NR_prlimit64:
		return get_limit(cache, args);
	case __NR_getrandom:
		return get_random(cache, args);
	case __NR_futex:
		return wake_nobody(cache, args);
	case __NR_arch_prctl:
		return set_thread_pointer(args);
	case __NR_set_tid_address:
		return log_address(cache, LOG_CLEAR_TID, args[0], cache->tid);
	case __NR_set_robust_list:
		if (args[1] != sizeof(struct robust_list_head))
			return UNANSWERED;
		return log_address(cache, LOG_ROBUST_LIST, args[0], 0);
	case __NR_rseq:
		return -ENOSYS;
	default:
		return UNANSWERED;
	}
}
