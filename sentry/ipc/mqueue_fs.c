/* The names of POSIX message queues: one flat directory for each IPC namespace. */
#include "common/heap.h"
#include "fs/dentry.h"
#include "fs/vfs.h"
#include "sentry/ipc/mqueue_file.h"
#include "sentry/snapshot/snapshot.h"

#define MQUEUE_MAGIC 0x19800202
enum { MESSAGE_OVERHEAD = 96 }; /* what Linux charges for a message, besides its text */

/* The data of the file system, which may outlive its namespace. */
struct directory {
	const struct mqueue_ns *limits; /* NULL once the namespace is gone */
	struct list queues;
	const struct mq_attr *wanted; /* while mq_open is at work */
};

static uint64_t cost(const struct mqueue *q)
{
	return q->messages_max * (q->message_bytes_max + MESSAGE_OVERHEAD);
}

static int choose_sizes(struct caller *c, const struct directory *dir, struct mqueue *q)
{
	const struct mqueue_ns *limits = dir->limits;
	bool exempt = capable(c->cred, CAP_SYS_RESOURCE);
	int count = 0;
	uint64_t spent = 0;
	list_for_each(other, &dir->queues, struct mqueue, link) {
		count++;
		spent += other->payer == q->payer ? cost(other) : 0;
	}
	if (count >= limits->queues_max && !exempt)
		return -ENOSPC;
	q->messages_max =
		dir->wanted ? dir->wanted->mq_maxmsg : MIN(limits->messages_default, limits->messages_max);
	q->message_bytes_max = dir->wanted ? dir->wanted->mq_msgsize
					   : MIN(limits->message_bytes_default, limits->message_bytes_max);
	if (q->messages_max < 1 || q->messages_max > (exempt ? MQUEUE_MESSAGES_MAX : limits->messages_max) ||
	    q->message_bytes_max < 1 ||
	    q->message_bytes_max > (exempt ? MQUEUE_MESSAGE_BYTES_MAX : limits->message_bytes_max))
		return -EINVAL;
	return spent + cost(q) > c->ops->rlimit(c, RLIMIT_MSGQUEUE) ? -EMFILE : 0;
}

static int create(struct caller *c, struct dentry *entry, const struct inode_spec *spec, struct inode **out)
{
	struct directory *dir = entry->fs->data;
	if (!S_ISREG(spec->mode) || spec->unnamed)
		return spec->unnamed ? -EOPNOTSUPP : -EPERM;
	if (!dir->limits)
		return -EACCES;
	AUTO_FREE struct mqueue *q = kalloc(sizeof *q);
	if (!q)
		return -ENOMEM;
	q->payer = c->cred->uid.real;
	int err = choose_sizes(c, dir, q);
	if (err)
		return err;
	struct inode *inode = *out = inode_new(entry->fs, &mqueue_inode_ops, spec->mode);
	if (!inode)
		return -ENOMEM;
	inode->uid = spec->uid;
	inode->gid = spec->gid;
	inode->size = 80; /* Linux's figure for the line that a read gives */
	q->inode = inode;
	list_append(&dir->queues, &q->link);
	inode->data = steal(q);
	dentry_pin(entry);
	inode_mark_modified(entry->parent->inode);
	return 0;
}

static int remove_entry(struct caller *c, struct dentry *entry)
{
	entry->inode->nlink = 0;
	inode_mark_modified(entry->parent->inode);
	return 0;
}

/* NULL for ENOMEM. */
static struct filesystem *directory_new(struct caller *c)
{
	static const struct inode_ops root_ops = { .create = create, .remove = remove_entry };
	AUTO(filesystem) fs = filesystem_new(c, &mqueue_fs_type);
	struct directory *dir = fs ? fs->data = kalloc(sizeof *dir) : NULL;
	AUTO(inode) root = dir ? inode_new(fs, &root_ops, S_IFDIR | S_ISVTX | ACCESSPERMS) : NULL;
	return root && !filesystem_set_root(fs, root) ? steal(fs) : NULL;
}

static int give_directory(struct ipc_ns *ns, struct filesystem *fs)
{
	((struct directory *)fs->data)->limits = &ns->posix;
	return mount_internal(fs, &ns->posix.root);
}

/* Mounts the namespace's directory for the kernel's own use, if that is yet to be done. */
static int prepare(struct caller *c, struct ipc_ns *ns)
{
	if (ns->posix.root.mount)
		return 0;
	AUTO(filesystem) fs = directory_new(c);
	return fs ? give_directory(ns, fs) : -ENOMEM;
}

static int mount_queues(struct caller *c, const char *options, struct filesystem **out)
{
	struct ipc_ns *ns = task_of(c)->ns.ipc;
	int err = capable_in(c->cred, ns->owner, CAP_SYS_ADMIN) ? prepare(c, ns) : -EPERM;
	if (!err)
		*out = filesystem_get(ns->posix.root.mount->fs);
	return err;
}

static void release_directory(struct filesystem *fs)
{
	kfree(fs->data);
}

const struct fs_type mqueue_fs_type = { .name = "mqueue",
					.magic = MQUEUE_MAGIC,
					.mount = mount_queues,
					.release = release_directory,
					.user_mountable = true };

static struct directory *directory_of(const struct mqueue_ns *ns)
{
	return ns->root.mount->fs->data;
}

void mqueue_ns_release(struct mqueue_ns *ns)
{
	if (ns->root.mount)
		directory_of(ns)->limits = NULL;
	path_put(&ns->root);
}

/* Gives a context whose root is the directory, in which to look `name` up. */
static int enter(struct task *t, const char *name, struct fs_context **out)
{
	if (strchr(name, '/') || !strcmp(name, ".") || !strcmp(name, ".."))
		return -EACCES;
	if (prepare(&t->caller, t->ns.ipc))
		return -ENOMEM;
	*out = fs_context_new(t->ns.ipc->posix.root, t->fs->umask);
	return *out ? 0 : -ENOMEM;
}

int mqueue_open(struct task *t, const char *name, uint32_t flags, mode_t mode, const struct mq_attr *attr,
		struct file **out)
{
	AUTO(fs_context) fs = NULL;
	int err = enter(t, name, &fs);
	if (err || (flags & O_ACCMODE) == O_ACCMODE)
		return err ?: -EINVAL;
	struct directory *dir = directory_of(&t->ns.ipc->posix);
	dir->wanted = attr; /* nothing in this file system drops the kernel lock */
	err = vfs_open(&t->caller, &(struct pathname){ .fs = fs, .text = name },
		       flags & (O_ACCMODE | O_CREAT | O_EXCL | O_NONBLOCK), mode, out);
	dir->wanted = NULL;
	return err;
}

int mqueue_unlink(struct task *t, const char *name)
{
	AUTO(fs_context) fs = NULL;
	return enter(t, name, &fs) ?: vfs_unlink(&t->caller, &(struct pathname){ .fs = fs, .text = name });
}

static void *snapshot_directory(struct snapshot *s, void *object)
{
	return object ?: snapshot_made(s, directory_new(s->caller));
}

SNAPSHOT_TYPE(filesystem, mqueue, &mqueue_fs_type, snapshot_directory);

/* A view that mounts the directory has made it already. */
void mqueue_ns_snapshot(struct snapshot *s, struct ipc_ns *ns)
{
	struct filesystem *own = ns->posix.root.mount ? ns->posix.root.mount->fs : NULL;
	struct filesystem *fs = snap_ref(s, "mqueue", filesystem, own);
	if (!fs || fs == own)
		return;
	snap_check(s, fs->type == &mqueue_fs_type && !((struct directory *)fs->data)->limits, "mqueue");
	mqueue_ns_release(&ns->posix);
	snapshot_try(s, give_directory(ns, fs), "mount mqueue");
}

bool mqueue_put_back(struct mqueue *q)
{
	struct filesystem *fs = q->inode->fs;
	if (fs->type == &mqueue_fs_type)
		list_append(&((struct directory *)fs->data)->queues, &q->link);
	return fs->type == &mqueue_fs_type;
}
