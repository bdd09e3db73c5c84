/* prctl(2): gets and sets a task's name, its parent-death signal and its other settings. */
#include <linux/prctl.h>
#include <linux/securebits.h>

#include "sentry/mm.h"
#include "sentry/mm/vma.h"
#include "sentry/seccomp.h"
#include "syscalls/capabilities.h"

#define ABI_PR_GET_AUXV 0x41555856

enum { ABI_PR_SET_MDWE = 65, ABI_PR_GET_MDWE = 66 };
enum { ABI_MDWE_REFUSE_EXEC_GAIN = 1, ABI_MDWE_NO_INHERIT = 2 };

/* Whether the arguments from `index` on are all 0, as most options demand of those they do not use. */
static bool unused_from(const struct sysargs *a, int index)
{
	for (; index < 5; index++)
		if (arg_ulong(a, index))
			return false;
	return true;
}

static long set_name(struct task *t, gaddr_t addr)
{
	char name[COMM_SIZE];
	if (copy_string_in(t, name, addr, sizeof name - 1) == -EFAULT)
		return -EFAULT;
	task_set_comm(t, name);
	return 0;
}

static long get_name(struct task *t, gaddr_t addr)
{
	char name[COMM_SIZE] = { 0 };
	memcpy(name, t->comm, strnlen(t->comm, sizeof name - 1));
	return copy_out(t, addr, name, sizeof name);
}

static long get_auxv(struct task *t, const struct sysargs *a)
{
	struct mm_layout layout = t->mm->layout;
	if (!unused_from(a, 3))
		return -EINVAL;
	return copy_out(t, arg_addr(a, 1), layout.auxv, MIN(arg_ulong(a, 2), sizeof layout.auxv))
		       ?: (long)sizeof layout.auxv;
}

/* Moves what /proc takes for the command line or the environment, as setproctitle does. */
static bool layout_valid(const struct mm_layout *l)
{
	const uint64_t addresses[] = { l->code_start, l->code_end,  l->data_start,  l->data_end,
				       l->brk_start,  l->brk,	    l->stack_start, l->arg_start,
				       l->arg_end,    l->env_start, l->env_end };
	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
		if (addresses[i] < MAP_MIN_ADDR || addresses[i] >= USER_ADDRESS_END)
			return false;
	return l->code_start < l->code_end && l->data_start <= l->data_end && l->brk_start <= l->brk &&
	       l->arg_start <= l->arg_end && l->env_start <= l->env_end;
}

/* The word of a layout that an option of PR_SET_MM sets, or NULL. */
static uint64_t *layout_field(struct mm_layout *l, uint64_t option)
{
	uint64_t *const fields[] = {
		[PR_SET_MM_START_CODE] = &l->code_start,
		[PR_SET_MM_END_CODE] = &l->code_end,
		[PR_SET_MM_START_DATA] = &l->data_start,
		[PR_SET_MM_END_DATA] = &l->data_end,
		[PR_SET_MM_START_STACK] = &l->stack_start,
		[PR_SET_MM_START_BRK] = &l->brk_start,
		[PR_SET_MM_BRK] = &l->brk,
		[PR_SET_MM_ARG_START] = &l->arg_start,
		[PR_SET_MM_ARG_END] = &l->arg_end,
		[PR_SET_MM_ENV_START] = &l->env_start,
		[PR_SET_MM_ENV_END] = &l->env_end,
	};
	return option < ARRAY_SIZE(fields) ? fields[option] : NULL;
}

/* The heap's slack lies past the old break, and means nothing past a new one. */
static int commit_layout(struct mm *mm, struct mm_layout *layout)
{
	if (!layout_valid(layout) || layout->brk > mm_top(mm))
		return -EINVAL;
	if (layout->brk != mm->layout.brk)
		layout->heap_end = 0;
	mm->layout = *layout;
	return 0;
}

static long set_whole_layout(struct task *t, gaddr_t addr, uint64_t size)
{
	struct prctl_mm_map map;
	uint64_t auxv[AUXV_WORDS] = { 0 };
	if (size != sizeof map)
		return -EINVAL;
	if (copy_in(t, &map, addr, sizeof map))
		return -EFAULT;
	if (map.auxv_size && (!map.auxv || map.auxv_size > sizeof auxv))
		return -EINVAL;
	if (copy_in(t, auxv, gaddr((uintptr_t)map.auxv), MIN(map.auxv_size, sizeof auxv - 2 * sizeof *auxv)))
		return -EFAULT;
	if (map.exe_fd != UINT32_MAX) {
		report_unsupported(t, "PR_SET_MM field", PR_SET_MM_EXE_FILE);
		return -EPERM;
	}
	WITH_MUTEX(&t->mm->lock);
	struct mm_layout l = t->mm->layout;
	l.code_start = map.start_code;
	l.code_end = map.end_code;
	l.data_start = map.start_data;
	l.data_end = map.end_data;
	l.brk_start = map.start_brk;
	l.brk = map.brk;
	l.stack_start = map.start_stack;
	l.arg_start = map.arg_start;
	l.arg_end = map.arg_end;
	l.env_start = map.env_start;
	l.env_end = map.env_end;
	if (map.auxv_size)
		memcpy(l.auxv, auxv, sizeof auxv);
	return commit_layout(t->mm, &l);
}

/* Moves what /proc takes for the command line, the heap and so on, as setproctitle does. */
static long set_layout(struct task *t, const struct sysargs *a)
{
	uint64_t option = arg_ulong(a, 1);
	if (option == PR_SET_MM_MAP && unused_from(a, 4))
		return set_whole_layout(t, arg_addr(a, 2), arg_ulong(a, 3));
	if (option == PR_SET_MM_MAP_SIZE && unused_from(a, 4))
		return copy_int_out(t, arg_addr(a, 2), sizeof(struct prctl_mm_map));
	WITH_MUTEX(&t->mm->lock);
	struct mm_layout layout = t->mm->layout;
	uint64_t *field = layout_field(&layout, option);
	if (!field) {
		report_unsupported(t, "PR_SET_MM field", option);
		return -EINVAL;
	}
	if (!unused_from(a, 3))
		return -EINVAL;
	if (!capable(t->caller.cred, CAP_SYS_RESOURCE))
		return -EPERM;
	*field = arg_ulong(a, 2);
	return commit_layout(t->mm, &layout);
}

static long get_mdwe(const struct process *p)
{
	return (p->refuses_exec_gain ? ABI_MDWE_REFUSE_EXEC_GAIN : 0) |
	       (p->children_may_gain_exec ? ABI_MDWE_NO_INHERIT : 0);
}

/* Once set, it can be neither cleared nor changed. */
static long set_mdwe(struct task *t, const struct sysargs *a)
{
	uint64_t flags = arg_ulong(a, 1), now = get_mdwe(t->process);
	if (!unused_from(a, 2) || flags & ~(uint64_t)(ABI_MDWE_REFUSE_EXEC_GAIN | ABI_MDWE_NO_INHERIT) ||
	    flags == ABI_MDWE_NO_INHERIT)
		return -EINVAL;
	if (now && flags != now)
		return -EPERM;
	t->process->refuses_exec_gain = flags & ABI_MDWE_REFUSE_EXEC_GAIN;
	t->process->children_may_gain_exec = flags & ABI_MDWE_NO_INHERIT;
	return 0;
}

static long set_flag(bool *flag, bool value)
{
	*flag = value;
	return 0;
}

long sys_prctl(struct task *t, const struct sysargs *a)
{
	uint64_t value = arg_ulong(a, 1);
	switch (arg_int(a, 0)) {
	case PR_SET_PDEATHSIG:
		if (value > SIGNAL_MAX)
			return -EINVAL;
		t->parent_death_signal = (int)value;
		return 0;
	case PR_GET_PDEATHSIG:
		return copy_int_out(t, arg_addr(a, 1), t->parent_death_signal);
	case PR_SET_DUMPABLE:
		return value > 1 ? -EINVAL : set_flag(&t->mm->dumpable, value);
	case PR_GET_DUMPABLE:
		return t->mm->dumpable;
	case PR_SET_NAME:
		return set_name(t, gaddr(value));
	case PR_GET_NAME:
		return get_name(t, gaddr(value));
	case PR_SET_CHILD_SUBREAPER:
		return set_flag(&t->process->subreaper, value);
	case PR_GET_CHILD_SUBREAPER:
		return copy_int_out(t, arg_addr(a, 1), t->process->subreaper);
	case PR_SET_NO_NEW_PRIVS:
		return value == 1 && unused_from(a, 2) ? set_flag(&t->no_new_privs, true) : -EINVAL;
	case PR_GET_NO_NEW_PRIVS:
		return unused_from(a, 1) ? t->no_new_privs : -EINVAL;
	case PR_GET_SECCOMP:
		return seccomp_mode(t);
	case PR_SET_SECCOMP:
		if (value == SECCOMP_MODE_FILTER)
			return sys_seccomp(t, &(struct sysargs){ { SECCOMP_SET_MODE_FILTER, 0, a->raw[2] } });
		return value == SECCOMP_MODE_STRICT ? seccomp_enter_strict(t) : -EINVAL;
	case PR_SET_THP_DISABLE:
		return unused_from(a, 2) ? set_flag(&t->sched.no_huge_pages, value) : -EINVAL;
	case PR_GET_THP_DISABLE:
		return unused_from(a, 1) ? t->sched.no_huge_pages : -EINVAL;
	case PR_SET_TIMERSLACK:
		t->sched.timer_slack_ns = value ?: t->sched.default_timer_slack_ns;
		return 0;
	case PR_GET_TIMERSLACK:
		return (long)MIN(t->sched.timer_slack_ns, FOREVER);
	case PR_SET_TIMING:
		return value == PR_TIMING_STATISTICAL ? 0 : -EINVAL;
	case PR_GET_TIMING:
		return PR_TIMING_STATISTICAL;
	case PR_SET_TSC:
		return report_unknown_flags(t, value, PR_TSC_ENABLE) || !value ? -EINVAL : 0;
	case PR_GET_TSC:
		return copy_int_out(t, arg_addr(a, 1), PR_TSC_ENABLE);
	case PR_GET_TID_ADDRESS:
		return copy_out(t, gaddr(value), &(gaddr_t){ t->clear_tid.raw }, sizeof(gaddr_t));
	case ABI_PR_GET_AUXV:
		return get_auxv(t, a);
	case ABI_PR_SET_MDWE:
		return set_mdwe(t, a);
	case ABI_PR_GET_MDWE:
		return unused_from(a, 1) ? get_mdwe(t->process) : -EINVAL;
	case PR_SET_MM:
		return set_layout(t, a);
	case PR_SET_KEEPCAPS:
		return prctl_set_keepcaps(t, a);
	case PR_GET_KEEPCAPS:
		return !!(t->caller.cred->securebits & SECBIT_KEEP_CAPS);
	case PR_SET_SECUREBITS:
		return prctl_set_securebits(t, a);
	case PR_GET_SECUREBITS:
		return t->caller.cred->securebits;
	case PR_CAPBSET_READ:
	case PR_CAPBSET_DROP:
		return prctl_bounding_set(t, a);
	case PR_CAP_AMBIENT:
		return prctl_ambient_set(t, a);
	default:
		report_unsupported(t, "prctl option", arg_uint(a, 0));
		return -EINVAL;
	}
}
