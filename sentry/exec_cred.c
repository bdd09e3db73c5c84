/* Credentials across exec: Linux's bprm_fill_uid and cap_bprm_creds_from_file. */
#include "sentry/exec_cred.h"

#include <linux/securebits.h>

#include "fs/negative_cache.h"
#include "fs/xattr.h"
#include "sentry/mm.h"

static void apply_set_id_bits(struct cred *cred, const struct inode *inode)
{
	if (id_map_to_inside(&cred->ns->uids, inode->uid) == ID_NONE ||
	    id_map_to_inside(&cred->ns->gids, inode->gid) == ID_NONE)
		return;
	if (inode->mode & S_ISUID)
		cred->uid.effective = inode->uid;
	if (inode->mode & S_ISGID && inode->mode & S_IXGRP)
		cred->gid.effective = inode->gid;
}

/* What a program's security.capability attribute grants. */
struct file_caps {
	bool present, effective;
	uint64_t permitted, inheritable;
};

static struct file_caps read_file_caps(struct task *t, const struct file *program)
{
	AUTO_BUFFER value = { 0 };
	struct vfs_cap_data data;
	if (path_get_xattr(&t->caller, &program->path, "security.capability", &value) < 0 ||
	    value.size != sizeof data)
		return (struct file_caps){ 0 };
	memcpy(&data, value.data, sizeof data);
	if ((data.magic_etc & VFS_CAP_REVISION_MASK) != VFS_CAP_REVISION_2)
		return (struct file_caps){ 0 };
	return (struct file_caps){
		.present = true,
		.effective = data.magic_etc & VFS_CAP_FLAGS_EFFECTIVE,
		.permitted = caps_from_words(data.data[0].permitted, data.data[1].permitted),
		.inheritable = caps_from_words(data.data[0].inheritable, data.data[1].inheritable)
	};
}

/* Root's programs have every capability, unless a set-uid one says which. */
static bool runs_as_root(const struct cred *cred, struct file_caps caps)
{
	uid_t root = uid_from_guest(cred, 0);
	return !(cred->securebits & SECBIT_NOROOT) &&
	       (cred->uid.real == root || (cred->uid.effective == root && !caps.present));
}

static bool has_borrowed_ids(const struct cred *cred)
{
	return cred->uid.effective != cred->uid.real || cred->gid.effective != cred->gid.real;
}

/* Whether another process could control the new program, by tracing it or by changing its root or working
 * directory: Linux's check_unsafe_exec. */
static bool exec_is_unsafe(const struct task *t)
{
	if (t->tracee.tracer && !t->tracee.privileged)
		return true;
	if (!fs_context_shared(t->fs))
		return false;
	list_for_each(other, &t->kernel->tasks, struct task, kernel_link)
		if (other->fs == t->fs && other->process != t->process)
			return true;
	return false;
}

int exec_cred_compute(struct task *t, const struct file *program, struct exec_cred *out)
{
	const struct cred *old = t->caller.cred;
	bool trusted = !(file_mount_flags(program) & MS_NOSUID);
	struct file_caps caps = trusted ? read_file_caps(t, program) : (struct file_caps){ 0 };
	uint64_t granted = (caps.permitted & old->cap_bounding) | (caps.inheritable & old->cap_inheritable);
	if (caps.effective && caps.permitted & ~granted) /* it would not know what it lacks */
		return -EPERM;
	struct cred *cred = cred_copy(old);
	if (!cred)
		return -ENOMEM;
	if (trusted && !t->no_new_privs)
		apply_set_id_bits(cred, program->inode);

	uid_t root = uid_from_guest(cred, 0);
	bool as_root = runs_as_root(cred, caps),
	     effective = caps.effective || (as_root && cred->uid.effective == root);
	cred->cap_permitted = as_root ? old->cap_bounding | old->cap_inheritable : granted;

	bool set_id = has_borrowed_ids(cred);
	if ((set_id || cred->cap_permitted & ~old->cap_permitted) && (t->no_new_privs || exec_is_unsafe(t))) {
		if (t->no_new_privs || !capable_in(old, old->ns, CAP_SETUID)) {
			cred->uid.effective = cred->uid.real;
			cred->gid.effective = cred->gid.real;
		}
		cred->cap_permitted &= old->cap_permitted;
	}
	cred->uid.saved = cred->uid.fs = cred->uid.effective;
	cred->gid.saved = cred->gid.fs = cred->gid.effective;
	if (set_id || caps.present)
		cred->cap_ambient = 0;
	cred->cap_permitted |= cred->cap_ambient;
	cred->cap_effective = effective ? cred->cap_permitted : cred->cap_ambient;
	cred->securebits &= ~SECBIT_KEEP_CAPS;

	out->cred = cred;
	out->secure = set_id || (cred->uid.real != root && cred->cap_permitted & ~cred->cap_ambient);
	out->dumpable = !out->secure && !inode_permission(&t->caller, program->inode, MAY_READ);
	return 0;
}

/* Capabilities in a namespace of one's own making are no gain. */
static bool gains_capabilities(const struct cred *old, const struct cred *cred)
{
	if (cred->ns == old->ns)
		return cred->cap_permitted & ~old->cap_permitted;
	for (const struct user_ns *ns = cred->ns; ns; ns = ns->parent)
		if (ns->parent == old->ns && ns->creator == old->uid.effective)
			return false;
	return true;
}

void task_set_cred(struct task *t, struct cred *cred)
{
	AUTO(cred) old = t->caller.cred;
	t->caller.cred = cred;
	if (!cred_searches_alike(old, cred))
		caller_leave_view(&t->caller);
	if (cred->uid.effective != old->uid.effective || cred->uid.fs != old->uid.fs ||
	    cred->gid.effective != old->gid.effective || cred->gid.fs != old->gid.fs ||
	    gains_capabilities(old, cred)) {
		t->parent_death_signal = 0;
		if (t->mm)
			t->mm->dumpable = false;
	}
}
