/* The syscalls that get and set user and group ids. The rules for the two are the same, so each is written
 * once, for an `id_kind`. */
#include <linux/limits.h>
#include <linux/securebits.h>

#include "common/heap.h"
#include "sentry/exec_cred.h"
#include "syscalls/syscalls.h"

enum id_kind { USER, GROUP };

/* The capabilities that follow the file-system uid. */
#define CAPS_OF_FSUID                                                               \
	(CAP_BIT(CAP_CHOWN) | CAP_BIT(CAP_MKNOD) | CAP_BIT(CAP_DAC_OVERRIDE) |      \
	 CAP_BIT(CAP_DAC_READ_SEARCH) | CAP_BIT(CAP_FOWNER) | CAP_BIT(CAP_FSETID) | \
	 CAP_BIT(CAP_MAC_OVERRIDE) | CAP_BIT(CAP_LINUX_IMMUTABLE))

static struct ids *ids_of(struct cred *cred, enum id_kind kind)
{
	return kind == USER ? &cred->uid : &cred->gid;
}

static uint32_t to_guest(const struct cred *cred, enum id_kind kind, uint32_t stored)
{
	return kind == USER ? uid_to_guest(cred, stored) : gid_to_guest(cred, stored);
}

static uint32_t from_guest(const struct cred *cred, enum id_kind kind, uint32_t id)
{
	return kind == USER ? uid_from_guest(cred, id) : gid_from_guest(cred, id);
}

static bool may_set_any(const struct cred *cred, enum id_kind kind)
{
	return capable_in(cred, cred->ns, kind == USER ? CAP_SETUID : CAP_SETGID);
}

/* Translates the first `count` arguments, of which -1 stays ID_NONE. False if one is not mapped. */
static bool decode_ids(const struct cred *cred, enum id_kind kind, const struct sysargs *a, int count,
		       uint32_t *out)
{
	for (int i = 0; i < count; i++) {
		out[i] = from_guest(cred, kind, arg_uint(a, i));
		if (out[i] == ID_NONE && arg_uint(a, i) != ID_NONE)
			return false;
	}
	return true;
}

/* Capabilities come and go with root's uid: Linux's cap_emulate_setxuid. */
static void follow_uids(struct cred *cred, const struct ids *old)
{
	uid_t root = uid_from_guest(cred, 0);
	if (cred->securebits & SECBIT_NO_SETUID_FIXUP)
		return;
	if (ids_include(old, root) && !ids_include(&cred->uid, root)) {
		if (!(cred->securebits & SECBIT_KEEP_CAPS))
			cred->cap_permitted = cred->cap_effective = 0;
		cred->cap_ambient = 0;
	}
	if ((old->effective == root) != (cred->uid.effective == root))
		cred->cap_effective = old->effective == root ? 0 : cred->cap_permitted;
}

static void follow_fsuid(struct cred *cred, uid_t old)
{
	uid_t root = uid_from_guest(cred, 0);
	if (cred->securebits & SECBIT_NO_SETUID_FIXUP)
		return;
	if (old == root && cred->uid.fs != root)
		cred->cap_effective &= ~CAPS_OF_FSUID;
	if (old != root && cred->uid.fs == root)
		cred->cap_effective |= cred->cap_permitted & CAPS_OF_FSUID;
}

/* Sets those that are not ID_NONE. The file-system id follows the effective one. */
static int commit_ids(struct task *t, enum id_kind kind, uint32_t real, uint32_t effective, uint32_t saved)
{
	struct cred *cred = cred_copy(t->caller.cred);
	if (!cred)
		return -ENOMEM;
	struct ids *ids = ids_of(cred, kind), old = *ids;
	ids->real = real == ID_NONE ? old.real : real;
	ids->fs = ids->effective = effective == ID_NONE ? old.effective : effective;
	ids->saved = saved == ID_NONE ? old.saved : saved;
	if (kind == USER)
		follow_uids(cred, &old);
	task_set_cred(t, cred);
	return 0;
}

static long set_id(struct task *t, enum id_kind kind, const struct sysargs *a)
{
	struct cred *cred = t->caller.cred;
	const struct ids *old = ids_of(cred, kind);
	uint32_t id = from_guest(cred, kind, arg_uint(a, 0));
	if (id == ID_NONE)
		return -EINVAL;
	if (may_set_any(cred, kind))
		return commit_ids(t, kind, id, id, id);
	if (id != old->real && id != old->saved)
		return -EPERM;
	return commit_ids(t, kind, ID_NONE, id, ID_NONE);
}

static long set_two_ids(struct task *t, enum id_kind kind, const struct sysargs *a)
{
	struct cred *cred = t->caller.cred;
	const struct ids *old = ids_of(cred, kind);
	uint32_t ids[2];
	if (!decode_ids(cred, kind, a, 2, ids))
		return -EINVAL;
	uint32_t real = ids[0], effective = ids[1], saved = ID_NONE;
	bool own_real = real == ID_NONE || real == old->real || real == old->effective;
	bool own_effective = effective == ID_NONE || ids_include(old, effective);
	if (!(own_real && own_effective) && !may_set_any(cred, kind))
		return -EPERM;
	if (real != ID_NONE || (effective != ID_NONE && effective != old->real))
		saved = effective == ID_NONE ? old->effective : effective;
	return commit_ids(t, kind, real, effective, saved);
}

static long set_three_ids(struct task *t, enum id_kind kind, const struct sysargs *a)
{
	struct cred *cred = t->caller.cred;
	uint32_t ids[3];
	if (!decode_ids(cred, kind, a, 3, ids))
		return -EINVAL;
	if (ids[0] == ID_NONE && ids[1] == ID_NONE && ids[2] == ID_NONE)
		return 0; /* and the file-system id stays too */
	for (int i = 0; i < 3; i++)
		if (ids[i] != ID_NONE && !ids_include(ids_of(cred, kind), ids[i]) && !may_set_any(cred, kind))
			return -EPERM;
	return commit_ids(t, kind, ids[0], ids[1], ids[2]);
}

static long get_three_ids(struct task *t, enum id_kind kind, const struct sysargs *a)
{
	const struct ids *ids = ids_of(t->caller.cred, kind);
	const uint32_t stored[] = { ids->real, ids->effective, ids->saved };
	for (int i = 0; i < 3; i++) {
		uint32_t id = to_guest(t->caller.cred, kind, stored[i]);
		if (copy_out(t, arg_addr(a, i), &id, sizeof id))
			return -EFAULT;
	}
	return 0;
}

/* Gives the old id, whether or not it made the change. */
static long set_fs_id(struct task *t, enum id_kind kind, const struct sysargs *a)
{
	struct cred *old = t->caller.cred;
	uint32_t id = from_guest(old, kind, arg_uint(a, 0));
	uint32_t previous = to_guest(old, kind, ids_of(old, kind)->fs);
	if (id == ID_NONE || !(ids_include(ids_of(old, kind), id) || may_set_any(old, kind)))
		return previous;
	struct cred *cred = cred_copy(old);
	if (cred) {
		ids_of(cred, kind)->fs = id;
		follow_fsuid(cred, old->uid.fs);
		task_set_cred(t, cred);
	}
	return previous;
}

long sys_getuid(struct task *t, const struct sysargs *a)
{
	return uid_to_guest(t->caller.cred, t->caller.cred->uid.real);
}

long sys_geteuid(struct task *t, const struct sysargs *a)
{
	return uid_to_guest(t->caller.cred, t->caller.cred->uid.effective);
}

long sys_getgid(struct task *t, const struct sysargs *a)
{
	return gid_to_guest(t->caller.cred, t->caller.cred->gid.real);
}

long sys_getegid(struct task *t, const struct sysargs *a)
{
	return gid_to_guest(t->caller.cred, t->caller.cred->gid.effective);
}

long sys_setuid(struct task *t, const struct sysargs *a)
{
	return set_id(t, USER, a);
}

long sys_setgid(struct task *t, const struct sysargs *a)
{
	return set_id(t, GROUP, a);
}

long sys_setreuid(struct task *t, const struct sysargs *a)
{
	return set_two_ids(t, USER, a);
}

long sys_setregid(struct task *t, const struct sysargs *a)
{
	return set_two_ids(t, GROUP, a);
}

long sys_setresuid(struct task *t, const struct sysargs *a)
{
	return set_three_ids(t, USER, a);
}

long sys_setresgid(struct task *t, const struct sysargs *a)
{
	return set_three_ids(t, GROUP, a);
}

long sys_getresuid(struct task *t, const struct sysargs *a)
{
	return get_three_ids(t, USER, a);
}

long sys_getresgid(struct task *t, const struct sysargs *a)
{
	return get_three_ids(t, GROUP, a);
}

long sys_setfsuid(struct task *t, const struct sysargs *a)
{
	return set_fs_id(t, USER, a);
}

long sys_setfsgid(struct task *t, const struct sysargs *a)
{
	return set_fs_id(t, GROUP, a);
}

long sys_getgroups(struct task *t, const struct sysargs *a)
{
	const struct cred *cred = t->caller.cred;
	int room = arg_int(a, 0), count = (int)cred->group_count;
	if (room < 0 || (room && room < count))
		return -EINVAL;
	if (!room || !count)
		return count;
	AUTO_FREE gid_t *groups = kalloc_array(count, sizeof *groups);
	if (!groups)
		return -ENOMEM;
	for (int i = 0; i < count; i++)
		groups[i] = gid_to_guest(cred, cred->groups[i]);
	return copy_out(t, arg_addr(a, 1), groups, count * sizeof *groups) ?: count;
}

long sys_setgroups(struct task *t, const struct sysargs *a)
{
	const struct cred *old = t->caller.cred;
	uint32_t count = arg_uint(a, 0);
	if (!may_set_any(old, GROUP) || !old->ns->gids.count || old->ns->setgroups_denied)
		return -EPERM;
	if (count > NGROUPS_MAX)
		return -EINVAL;
	AUTO_FREE gid_t *groups = kalloc_array(count + 1, sizeof *groups);
	if (!groups)
		return -ENOMEM;
	if (copy_in(t, groups, arg_addr(a, 1), count * sizeof *groups))
		return -EFAULT;
	for (uint32_t i = 0; i < count; i++) {
		groups[i] = gid_from_guest(old, groups[i]);
		if (groups[i] == ID_NONE)
			return -EINVAL;
	}
	struct cred *cred = cred_copy_with_groups(old, groups, count);
	if (!cred)
		return -ENOMEM;
	task_set_cred(t, cred);
	return 0;
}
