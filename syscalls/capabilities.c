/* Capabilities: capget, capset, and what prctl does to the other sets and to the securebits. */
#include "syscalls/capabilities.h"

#include <linux/prctl.h>
#include <linux/securebits.h>

#include "sentry/exec_cred.h"

enum { WORDS_MAX = _LINUX_CAPABILITY_U32S_3 };

/* How many 32-bit words a set has in the header's version. An unknown one is overwritten with ours. */
static int words_in_version(struct task *t, gaddr_t header)
{
	uint32_t version;
	if (copy_in(t, &version, header, sizeof version))
		return -EFAULT;
	if (version == _LINUX_CAPABILITY_VERSION_1)
		return _LINUX_CAPABILITY_U32S_1;
	if (version == _LINUX_CAPABILITY_VERSION_2 || version == _LINUX_CAPABILITY_VERSION_3)
		return WORDS_MAX;
	version = _LINUX_CAPABILITY_VERSION_3;
	return copy_out(t, header, &version, sizeof version) ?: -EINVAL;
}

static int copy_pid_in(struct task *t, pid_t *pid, gaddr_t header)
{
	return copy_in(t, pid, gaddr_add(header, offsetof(struct __user_cap_header_struct, pid)),
		       sizeof *pid);
}

long sys_capget(struct task *t, const struct sysargs *a)
{
	gaddr_t header = arg_addr(a, 0), data_addr = arg_addr(a, 1);
	int words = words_in_version(t, header);
	if (!data_addr.raw) /* only asks for the version */
		return words == -EFAULT ? words : 0;
	if (words < 0)
		return words;
	pid_t pid;
	if (copy_pid_in(t, &pid, header))
		return -EFAULT;
	if (pid < 0)
		return -EINVAL;
	const struct task *target = task_or_self(t, pid);
	if (!target)
		return -ESRCH;
	const struct cred *cred = target->caller.cred;
	struct __user_cap_data_struct data[WORDS_MAX];
	for (int i = 0; i < words; i++)
		data[i] = (struct __user_cap_data_struct){ .effective = cred->cap_effective >> 32 * i,
							   .permitted = cred->cap_permitted >> 32 * i,
							   .inheritable = cred->cap_inheritable >> 32 * i };
	return copy_out(t, data_addr, data, words * sizeof *data);
}

static bool may_set_caps(const struct cred *cred)
{
	return capable_in(cred, cred->ns, CAP_SETPCAP);
}

long sys_capset(struct task *t, const struct sysargs *a)
{
	int words = words_in_version(t, arg_addr(a, 0));
	if (words < 0)
		return words;
	pid_t pid;
	if (copy_pid_in(t, &pid, arg_addr(a, 0)))
		return -EFAULT;
	if (pid && task_find(t, pid) != t)
		return -EPERM;
	struct __user_cap_data_struct data[WORDS_MAX] = { 0 };
	if (copy_in(t, data, arg_addr(a, 1), words * sizeof *data))
		return -EFAULT;

	const struct cred *old = t->caller.cred;
	uint64_t effective = caps_from_words(data[0].effective, data[1].effective);
	uint64_t permitted = caps_from_words(data[0].permitted, data[1].permitted);
	uint64_t inheritable = caps_from_words(data[0].inheritable, data[1].inheritable);
	uint64_t may_inherit = old->cap_bounding & (may_set_caps(old) ? CAP_ALL : old->cap_permitted);
	if (inheritable & ~(old->cap_inheritable | may_inherit) || permitted & ~old->cap_permitted ||
	    effective & ~permitted)
		return -EPERM;
	struct cred *cred = cred_copy(old);
	if (!cred)
		return -ENOMEM;
	cred->cap_effective = effective;
	cred->cap_permitted = permitted;
	cred->cap_inheritable = inheritable;
	cred->cap_ambient &= permitted & inheritable;
	task_set_cred(t, cred);
	return 0;
}

/* Gives the task new credentials, in which one field differs. */
#define CHANGE_CRED(t, field, value)                                \
	({                                                          \
		struct cred *changed = cred_copy((t)->caller.cred); \
		if (changed) {                                      \
			changed->field = (value);                   \
			task_set_cred(t, changed);                  \
		}                                                   \
		changed ? 0 : -ENOMEM;                              \
	})

long prctl_bounding_set(struct task *t, const struct sysargs *a)
{
	const struct cred *cred = t->caller.cred;
	bool drop = arg_int(a, 0) == PR_CAPBSET_DROP;
	uint64_t cap = arg_ulong(a, 1);
	if (drop && !may_set_caps(cred))
		return -EPERM;
	if (cap >= CAP_COUNT)
		return -EINVAL;
	if (drop)
		return CHANGE_CRED(t, cap_bounding, cred->cap_bounding & ~CAP_BIT(cap));
	return !!(cred->cap_bounding & CAP_BIT(cap));
}

long prctl_ambient_set(struct task *t, const struct sysargs *a)
{
	const struct cred *cred = t->caller.cred;
	uint64_t operation = arg_ulong(a, 1), cap = arg_ulong(a, 2);
	if (cap >= CAP_COUNT || arg_ulong(a, 3) || arg_ulong(a, 4))
		return -EINVAL;
	switch (operation) {
	case PR_CAP_AMBIENT_CLEAR_ALL:
		return cap ? -EINVAL : CHANGE_CRED(t, cap_ambient, 0);
	case PR_CAP_AMBIENT_IS_SET:
		return !!(cred->cap_ambient & CAP_BIT(cap));
	case PR_CAP_AMBIENT_LOWER:
		return CHANGE_CRED(t, cap_ambient, cred->cap_ambient & ~CAP_BIT(cap));
	case PR_CAP_AMBIENT_RAISE:
		if (!(cred->cap_permitted & cred->cap_inheritable & CAP_BIT(cap)) ||
		    cred->securebits & SECBIT_NO_CAP_AMBIENT_RAISE)
			return -EPERM;
		return CHANGE_CRED(t, cap_ambient, cred->cap_ambient | CAP_BIT(cap));
	default:
		return -EINVAL;
	}
}

long prctl_set_securebits(struct task *t, const struct sysargs *a)
{
	const struct cred *cred = t->caller.cred;
	uint64_t bits = arg_ulong(a, 1), locks = cred->securebits & SECURE_ALL_LOCKS;
	/* Each lock bit is just above the securebit that it locks, and cannot be cleared. */
	if ((bits ^ cred->securebits) & (locks | locks >> 1) ||
	    report_unknown_flags(t, bits, SECURE_ALL_BITS | SECURE_ALL_LOCKS) || !may_set_caps(cred))
		return -EPERM;
	return CHANGE_CRED(t, securebits, bits);
}

long prctl_set_keepcaps(struct task *t, const struct sysargs *a)
{
	uint32_t bits = t->caller.cred->securebits;
	uint64_t keep = arg_ulong(a, 1);
	if (keep > 1)
		return -EINVAL;
	if (bits & SECBIT_KEEP_CAPS_LOCKED)
		return -EPERM;
	return CHANGE_CRED(t, securebits, keep ? bits | SECBIT_KEEP_CAPS : bits & ~SECBIT_KEEP_CAPS);
}
