/* Credentials across exec: Linux's bprm_fill_uid and cap_bprm_creds_from_file. */
#include "sentry/exec_cred.h"

#include <linux/securebits.h>

#include "fs/vfs.h"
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

static bool has_borrowed_ids(const struct cred *cred)
{
	return cred->uid.effective != cred->uid.real || cred->gid.effective != cred->gid.real;
}

/* Whether another process could steer the new program, by changing its root or working directory. */
static bool steerable(const struct task *t)
{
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
	struct cred *cred = cred_copy(old);
	if (!cred)
		return -ENOMEM;
	if (!t->no_new_privs && !(file_mount_flags(program) & MS_NOSUID))
		apply_set_id_bits(cred, program->inode);

	uid_t root = uid_from_guest(cred, 0);
	bool root_counts = !(cred->securebits & SECBIT_NOROOT);
	bool effective = root_counts && cred->uid.effective == root;
	cred->cap_permitted = effective || (root_counts && cred->uid.real == root)
				      ? old->cap_bounding | old->cap_inheritable
				      : 0;

	bool set_id = has_borrowed_ids(cred);
	if ((set_id || cred->cap_permitted & ~old->cap_permitted) && (t->no_new_privs || steerable(t))) {
		if (t->no_new_privs || !capable_in(old, old->ns, CAP_SETUID)) {
			cred->uid.effective = cred->uid.real;
			cred->gid.effective = cred->gid.real;
		}
		cred->cap_permitted &= old->cap_permitted;
	}
	cred->uid.saved = cred->uid.fs = cred->uid.effective;
	cred->gid.saved = cred->gid.fs = cred->gid.effective;
	if (set_id)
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
	if (cred->uid.effective != old->uid.effective || cred->uid.fs != old->uid.fs ||
	    cred->gid.effective != old->gid.effective || cred->gid.fs != old->gid.fs ||
	    gains_capabilities(old, cred)) {
		t->parent_death_signal = 0;
		if (t->mm)
			t->mm->dumpable = false;
	}
}
