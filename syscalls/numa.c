/* The NUMA memory policy syscalls. The guest sees one node, so every valid policy places pages alike. */
#include <linux/mempolicy.h>

#include "sentry/mm.h"
#include "syscalls/syscalls.h"

enum { MODE_FLAGS = MPOL_F_STATIC_NODES | MPOL_F_RELATIVE_NODES, MASK_BYTES_MAX = PAGE_BYTES };

/* Checks a mode and its node mask, which has one bit fewer than `bits`. Returns the policy to keep, or
 * a negative errno. Preferring no node is the local policy. */
static int check_policy(struct task *t, int policy, gaddr_t addr, uint64_t bits)
{
	uint8_t mask[MASK_BYTES_MAX] = { 0 };
	int mode = policy & ~MODE_FLAGS;
	bits = addr.raw && bits ? bits - 1 : 0;
	if (mode < 0 || mode > MPOL_PREFERRED_MANY || (policy & MODE_FLAGS) == MODE_FLAGS ||
	    bits > 8 * sizeof mask)
		return -EINVAL;
	if (copy_in(t, mask, addr, align_up(bits, 64) / 8))
		return -EFAULT;
	bool any = false;
	for (size_t bit = 0; bit < bits; bit++)
		any |= mask[bit / 8] >> bit % 8 & 1;
	if (mode == MPOL_DEFAULT)
		return any ? -EINVAL : MPOL_DEFAULT;
	if (mode == MPOL_LOCAL || (mode == MPOL_PREFERRED && !any))
		return any || policy & MODE_FLAGS ? -EINVAL : MPOL_LOCAL;
	return any && (mask[0] & 1 || policy & MPOL_F_RELATIVE_NODES) ? policy : -EINVAL;
}

long sys_set_mempolicy(struct task *t, const struct sysargs *a)
{
	int policy = check_policy(t, arg_int(a, 0), arg_addr(a, 1), arg_ulong(a, 2));
	if (policy >= 0)
		t->memory_policy = policy;
	return MIN(policy, 0);
}

long sys_mbind(struct task *t, const struct sysargs *a)
{
	uint32_t flags = arg_uint(a, 5);
	int policy = check_policy(t, arg_int(a, 2), arg_addr(a, 3), arg_ulong(a, 4));
	if (policy < 0 || report_unknown_flags(t, flags, MPOL_MF_STRICT | MPOL_MF_MOVE | MPOL_MF_MOVE_ALL))
		return policy < 0 ? policy : -EINVAL;
	if (flags & MPOL_MF_MOVE_ALL && !capable(t->caller.cred, CAP_SYS_NICE))
		return -EPERM;
	return mm_set_policy(t, arg_ulong(a, 0), arg_ulong(a, 1), policy);
}

long sys_get_mempolicy(struct task *t, const struct sysargs *a)
{
	uint64_t bits = arg_ulong(a, 2), addr = arg_ulong(a, 3), flags = arg_ulong(a, 4);
	if (report_unknown_flags(t, flags, MPOL_F_NODE | MPOL_F_ADDR | MPOL_F_MEMS_ALLOWED) ||
	    (arg_ulong(a, 1) && (!bits || bits > 8 * MASK_BYTES_MAX)))
		return -EINVAL;
	if (flags & MPOL_F_MEMS_ALLOWED ? flags != MPOL_F_MEMS_ALLOWED : addr && !(flags & MPOL_F_ADDR))
		return -EINVAL;
	const struct vma *v = mm_find(t->mm, addr);
	if (flags & MPOL_F_ADDR && !v)
		return -EFAULT;
	int policy = flags & MPOL_F_ADDR ? v->policy : t->memory_policy, mode = policy & ~MODE_FLAGS;
	if (flags == MPOL_F_NODE && mode != MPOL_INTERLEAVE)
		return -EINVAL;
	uint8_t mask[MASK_BYTES_MAX] = { flags & MPOL_F_MEMS_ALLOWED ||
					 (mode != MPOL_DEFAULT && mode != MPOL_LOCAL) };
	if (flags & (MPOL_F_NODE | MPOL_F_MEMS_ALLOWED))
		policy = 0;
	return copy_out_optional(t, arg_addr(a, 0), &policy, sizeof policy)
		       ?: copy_out_optional(t, arg_addr(a, 1), mask, align_up(bits - 1, 64) / 8);
}
