/* A task's magic links: its program, its directories, its descriptors and its namespaces. Each leads to an
 * object of this kernel's that the task already holds, and never by way of a host path. */
#include <stdio.h>

#include "fs/vfs.h"
#include "sentry/ns_file.h"
#include "sentry/procfs/procfs.h"

static struct file *file_of(const struct pseudo *p)
{
	const struct task *t = p->subject;
	return t->files ? fd_table_peek(t->files, (int)p->number) : NULL;
}

/* A container's init has no root of its own. */
struct path task_root(const struct task *t)
{
	return t->fs ? t->fs->root : t->ns.mount ? mount_ns_root(t->ns.mount) : (struct path){ 0 };
}

int task_link_follow(const struct pseudo *p, struct path *out)
{
	const struct task *t = p->subject;
	enum task_link link = p->node->arg;
	if (link == LINK_CWD || link == LINK_ROOT) {
		struct path place = link == LINK_CWD && t->fs ? t->fs->cwd : task_root(t);
		*out = path_get(&place);
		return place.mount ? 0 : -ENOENT;
	}
	const struct file *f = link == LINK_FD ? file_of(p) : t->mm ? t->mm->exe : NULL;
	return f ? file_to_path(f, out) : -ENOENT;
}

int task_link_show(const struct pseudo *p, struct buffer *out)
{
	AUTO_PATH target = { 0 };
	int err = task_link_follow(p, &target);
	if (!err)
		path_print(&target, &reader_of(p)->fs->root, out);
	return err;
}

static bool advance_fd(struct pseudo *p)
{
	const struct task *t = p->subject;
	int fd = t->files ? fd_table_next(t->files, (int)p->number) : -1;
	p->number = fd;
	return fd >= 0;
}

/* lsof takes the access mode from the link's own. */
static void refresh_fd(const struct pseudo *p, struct inode *inode)
{
	const struct file *f = file_of(p);
	if (f)
		inode->mode = S_IFLNK | (f->readable ? S_IRUSR | S_IXUSR : 0) |
			      (f->writable ? S_IWUSR | S_IXUSR : 0);
	inode->size = 64;
}

/* Its size is the number of open descriptors. */
void fd_directory_refresh(const struct pseudo *p, struct inode *inode)
{
	struct pseudo entry = *p;
	inode->size = 0;
	for (entry.number = 0; advance_fd(&entry); entry.number++)
		inode->size++;
}

static int show_fdinfo(const struct pseudo *p, struct buffer *out)
{
	const struct task *t = p->subject;
	if (!file_of(p))
		return -ENOENT;
	AUTO(file) f = file_get(file_of(p));
	uint32_t flags = f->flags | (fd_table_cloexec(t->files, (int)p->number) ? O_CLOEXEC : 0);
	buffer_printf(out, "pos:\t%ld\nflags:\t0%o\nmnt_id:\t%d\nino:\t%lu\n", f->pos, flags,
		      f->path.mount ? f->path.mount->id : 0, f->inode->ino);
	locks_print_held(p, f, out);
	if (f->ops->describe)
		f->ops->describe(p->caller, f, out);
	return 0;
}

const struct pseudo_node fd_nodes[] = {
	PSEUDO_LINK("", .guarded = true, .show = task_link_show, .follow = task_link_follow,
		    .refresh = refresh_fd, .advance = advance_fd, .arg = LINK_FD),
	{ 0 },
};

const struct pseudo_node fdinfo_nodes[] = {
	PSEUDO_FILE("", show_fdinfo, .guarded = true, .advance = advance_fd),
	{ 0 },
};

/* The first mapping of a file that starts at the node's number or later, or NULL. */
static const struct vma *next_file_mapping(const struct pseudo *p)
{
	const struct mm *mm = ((const struct task *)p->subject)->mm;
	struct tree_node *node = mm ? tree_at_least(&mm->vmas, p->number) : NULL;
	while (node && !container_of(node, struct vma, node)->file)
		node = tree_next(node);
	return tree_entry(node, struct vma, node);
}

static bool advance_mapping(struct pseudo *p)
{
	const struct vma *v = next_file_mapping(p);
	p->number = v ? vma_start(v) : 0;
	return v;
}

static void spell_mapping(const struct pseudo *p, char name[NAME_MAX + 1])
{
	snprintf(name, NAME_MAX + 1, "%lx-%lx", p->number, next_file_mapping(p)->end);
}

static int find_mapped_file(const struct pseudo *p, struct path *out)
{
	const struct vma *v = next_file_mapping(p);
	return v && vma_start(v) == p->number ? file_to_path(v->file, out) : -ENOENT;
}

static int show_mapped_file(const struct pseudo *p, struct buffer *out)
{
	AUTO_PATH target = { 0 };
	int err = find_mapped_file(p, &target);
	if (!err)
		path_print(&target, &reader_of(p)->fs->root, out);
	return err;
}

/* Linux lets a privileged task open the file. Here some mappings are of the kernel's own, so none may. */
static int refuse_to_follow(const struct pseudo *p, struct path *out)
{
	return -EPERM;
}

const struct pseudo_node map_file_nodes[] = {
	PSEUDO_LINK("", .guarded = true, .show = show_mapped_file, .follow = refuse_to_follow,
		    .advance = advance_mapping, .spell = spell_mapping),
	{ 0 },
};

enum { FOR_CHILDREN = 1 }; /* in an `arg`, beside the CLONE_NEW flag */

/* A zombie is still in its user and PID namespaces. */
static bool find_ns(const struct pseudo *p, struct ns_handle *out)
{
	const struct task *t = p->subject;
	*out = ns_handle_of_task(t, (int)p->node->arg & ~FOR_CHILDREN);
	if (p->node->arg & FOR_CHILDREN)
		out->set.pid = t->ns.pid;
	return t->ns.mount || p->node->arg == CLONE_NEWUSER || p->node->arg == CLONE_NEWPID;
}

static int show_ns(const struct pseudo *p, struct buffer *out)
{
	struct ns_handle ns;
	if (!find_ns(p, &ns))
		return -ENOENT;
	ns_handle_print(&ns, out);
	return 0;
}

static int follow_ns(const struct pseudo *p, struct path *out)
{
	struct ns_handle ns;
	return find_ns(p, &ns) ? ns_handle_to_path(reader_of(p), &ns, out) : -ENOENT;
}

#define NS_LINK(name, kind) \
	PSEUDO_LINK(name, .guarded = true, .show = show_ns, .follow = follow_ns, .arg = (kind))

const struct pseudo_node ns_nodes[] = {
	NS_LINK("cgroup", CLONE_NEWCGROUP),
	NS_LINK("ipc", CLONE_NEWIPC),
	NS_LINK("mnt", CLONE_NEWNS),
	NS_LINK("net", CLONE_NEWNET),
	NS_LINK("pid", CLONE_NEWPID),
	NS_LINK("pid_for_children", CLONE_NEWPID | FOR_CHILDREN),
	NS_LINK("user", CLONE_NEWUSER),
	NS_LINK("uts", CLONE_NEWUTS),
	{ 0 },
};
