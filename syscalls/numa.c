/* The NUMA memory policy syscalls. The guest sees one node, so every valid policy places pages alike. */
#include <linux/mempolicy.h>

#include "sentry/mm.h"
#include "sentry/mm/vma.h"
#include "syscalls/syscalls.h"

enum {
	NODE_FLAGS = MPOL_F_STATIC_NODES | MPOL_F_RELATIVE_NODES,
	MODE_FLAGS = NODE_FLAGS | MPOL_F_NUMA_BALANCING
};
enum { ABI_MPOL_WEIGHTED_INTERLEAVE = 6, MASK_BYTES_MAX = PAGE_BYTES };

/* Checks a mode and its node mask, which has one bit fewer than `bits`. Returns the policy to keep, or
 * a negative errno. Preferring no node is the local policy. */
static int check_policy(struct task *t, int policy, gaddr_t addr, uint64_t bits)
{
	uint8_t mask[MASK_BYTES_MAX] = { 0 };
	int mode = policy & ~MODE_FLAGS;
	bits = addr.raw && bits ? bits - 1 : 0;
	if (mode < 0 || mode > ABI_MPOL_WEIGHTED_INTERLEAVE || (policy & NODE_FLAGS) == NODE_FLAGS ||
	    bits > 8 * sizeof mask)
		return -EINVAL;
	if (policy & MPOL_F_NUMA_BALANCING && mode != MPOL_BIND && mode != MPOL_PREFERRED_MANY)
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
	if (flags == MPOL_F_NODE && mode != MPOL_INTERLEAVE && mode != ABI_MPOL_WEIGHTED_INTERLEAVE)
		return -EINVAL;
	uint8_t mask[MASK_BYTES_MAX] = { flags & MPOL_F_MEMS_ALLOWED ||
					 (mode != MPOL_DEFAULT && mode != MPOL_LOCAL) };
	if (flags & (MPOL_F_NODE | MPOL_F_MEMS_ALLOWED))
		policy = 0;
	return copy_out_optional(t, arg_addr(a, 0), &policy, sizeof policy)
		       ?: copy_out_optional(t, arg_addr(a, 1), mask, align_up(bits - 1, 64) / 8);
}

/* The home node can only be the one that every policy already has. */
long sys_set_mempolicy_home_node(struct task *t, const struct sysargs *a)
{
	uint64_t start = arg_ulong(a, 0), end = start + page_up(arg_ulong(a, 1));
	if (start % PAGE_BYTES || arg_ulong(a, 2) || arg_ulong(a, 3) || end < start)
		return -EINVAL;
	int result = start == end ? 0 : -ENOENT;
	vma_for_each(v, t->mm, start, end) {
		int mode = v->policy & ~MODE_FLAGS;
		if (mode == MPOL_DEFAULT || start == end)
			continue;
		if (mode != MPOL_BIND && mode != MPOL_PREFERRED_MANY)
			return -EOPNOTSUPP;
		result = 0;
	}
	return result;
}

/* Gives a bit for the one node, and another for any other node, of a mask that has one bit fewer than `bits`.
 */
enum { HAS_OWN_NODE = 1, HAS_OTHER_NODES = 2 };

static int read_nodes(struct task *t, gaddr_t addr, uint64_t bits)
{
	uint8_t mask[MASK_BYTES_MAX] = { 0 };
	bits = addr.raw && bits ? bits - 1 : 0;
	if (bits > 8 * sizeof mask)
		return -EINVAL;
	if (copy_in(t, mask, addr, align_up(bits, 64) / 8))
		return -EFAULT;
	int nodes = 0;
	for (size_t bit = 0; bit < bits; bit++)
		if (mask[bit / 8] >> bit % 8 & 1)
			nodes |= bit ? HAS_OTHER_NODES : HAS_OWN_NODE;
	return nodes;
}

/* Every page is already on the only node that it could be moved to. */
long sys_migrate_pages(struct task *t, const struct sysargs *a)
{
	int from = read_nodes(t, arg_addr(a, 2), arg_ulong(a, 1));
	int to = from < 0 ? from : read_nodes(t, arg_addr(a, 3), arg_ulong(a, 1));
	if (to < 0)
		return to;
	const struct task *target = task_or_self(t, arg_int(a, 0));
	if (!target)
		return -ESRCH;
	if (!task_may_inspect(t, target) || (to & HAS_OTHER_NODES && !capable(t->caller.cred, CAP_SYS_NICE)))
		return -EPERM;
	return to & HAS_OWN_NODE && target->mm ? 0 : -EINVAL;
}
