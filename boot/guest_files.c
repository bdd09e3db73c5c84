/* Works on the guest's files for a client of a box. A kernel task makes the calls that a program of that user
 * would make, so the same permissions, limits and protection hold. */
#include "boot/server.h"
#include "fs/attr.h"
#include "fs/dir.h"
#include "fs/entry.h"
#include "sentry/task.h"

static struct pathname named(const struct task *t, const char *text, uint32_t flags)
{
	return (struct pathname){ t->fs, .text = text, .flags = flags };
}

static int look_up(struct task *t, const struct guest_file_request *r, struct path *out)
{
	struct pathname name = named(t, r->path, r->follow ? 0 : AT_SYMLINK_NOFOLLOW);
	return vfs_lookup(&t->caller, &name, out);
}

static int require_regular(const struct inode *inode)
{
	if (S_ISDIR(inode->mode))
		return -EISDIR;
	return S_ISREG(inode->mode) ? 0 : -EINVAL;
}

static int make_parents(struct task *t, const struct guest_file_request *r)
{
	if (!r->parents)
		return 0;
	AUTO_FREE char *path = kstrdup(r->path);
	if (!path)
		return -ENOMEM;
	struct pathname name = named(t, path, 0);
	for (char *slash = path + strspn(path, "/"); (slash = strchr(slash, '/')); *slash++ = '/') {
		if (!slash[strspn(slash, "/")])
			break;
		*slash = '\0';
		int err = vfs_mkdir(&t->caller, &name, ACCESSPERMS);
		if (err && err != -EEXIST)
			return err;
	}
	return 0;
}

static int set_attributes(struct task *t, const struct guest_file_request *r, const struct path *path)
{
	enum { MS_PER_SEC = 1000 };
	int err = r->has_mode ? path_chmod(&t->caller, path, r->mode) : 0;
	if (err || !r->has_mtime)
		return err;
	int64_t fraction = (r->mtime_ms % MS_PER_SEC + MS_PER_SEC) % MS_PER_SEC;
	struct timespec times[2] = { { .tv_nsec = UTIME_OMIT },
				     { (r->mtime_ms - fraction) / MS_PER_SEC, fraction * (long)NS_PER_MS } };
	return path_set_times(&t->caller, path, times);
}

static int64_t read_file(struct task *t, const struct kernel_job *job)
{
	AUTO_PATH path = { 0 };
	AUTO(file) f = NULL;
	int err = look_up(t, &job->files, &path)
			  ?: require_regular(path_inode(&path))
			  ?: vfs_open_path(&t->caller, &path, O_RDONLY | O_NONBLOCK, &f);
	return err
		       ?: guest_file_copy_out(&t->caller, f, job->files.offset, job->files.length,
					      (struct layer_place){ job->file });
}

/* Whether the guest's file is the very host file that is to be copied over it. Emptying it would lose both.
 */
static bool is_source(struct task *t, struct inode *inode, int fd)
{
	struct statx source;
	inode_refresh(&t->caller, inode);
	return !host_statx(fd, "", &source) && (uint32_t)source.stx_ino == (uint32_t)inode->ino &&
	       source.stx_size == (uint64_t)inode->size && source.stx_mtime.tv_sec == inode->mtime.tv_sec &&
	       source.stx_mtime.tv_nsec == inode->mtime.tv_nsec &&
	       source.stx_ctime.tv_nsec == inode->ctime.tv_nsec;
}

static int64_t write_file(struct task *t, const struct kernel_job *job)
{
	const struct guest_file_request *r = &job->files;
	AUTO_PATH existing = { 0 };
	int err = look_up(t, r, &existing) ? make_parents(t, r) : require_regular(path_inode(&existing));
	if (err || (existing.dentry && !r->append && is_source(t, path_inode(&existing), job->file)))
		return err;
	struct pathname name = named(t, r->path, 0);
	uint32_t flags = O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY | (r->append ? O_APPEND : O_TRUNC);
	AUTO(file) f = NULL;
	return vfs_open(&t->caller, &name, flags, r->has_mode ? r->mode & ACCESSPERMS : DEFFILEMODE, &f)
		       ?: require_regular(f->inode)
		       ?: guest_file_copy_in(&t->caller, f, job->file)
				  ?: set_attributes(t, r, &f->path);
}

static int write_entry(struct task *t, const struct kernel_job *job, const struct path *path,
		       const char *name)
{
	struct inode *inode = path_inode(path);
	struct stat status;
	inode_refresh(&t->caller, inode);
	inode_stat(&t->caller, inode, &status);
	AUTO_BUFFER target = { 0 };
	if (S_ISLNK(status.st_mode)) /* one of /proc may refuse, and is then listed with no text */
		path_readlink(&t->caller, path, &target);
	struct guest_file_entry entry = {
		.size = status.st_size,
		.device = status.st_dev,
		.inode = status.st_ino,
		.mtime_ms = status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / (long)NS_PER_MS,
		.mode = status.st_mode,
		.uid = status.st_uid,
		.gid = status.st_gid,
		.links = status.st_nlink,
		.name_size = strlen(name),
		.target_size = target.size,
	};
	AUTO_BUFFER record = { .failed = target.failed };
	buffer_append(&record, &entry, sizeof entry);
	buffer_append(&record, name, entry.name_size);
	buffer_append(&record, target.data, target.size);
	return kernel_job_write(job, &record);
}

static int64_t stat_file(struct task *t, const struct kernel_job *job)
{
	AUTO_PATH path = { 0 };
	AUTO_FREE char *name = kstrdup(job->files.path);
	if (!name)
		return -ENOMEM;
	for (size_t length = strlen(name); length > 1 && name[length - 1] == '/'; length--)
		name[length - 1] = '\0';
	return look_up(t, &job->files, &path)
		       ?: write_entry(t, job, &path, *basename(name) ? basename(name) : "/");
}

static int open_directory(struct task *t, const struct pathname *name, uint32_t flags, struct file **out)
{
	int err = vfs_open(&t->caller, name, O_RDONLY | O_DIRECTORY | flags, 0, out)
			  ?: dir_begin_read(&t->caller, *out);
	if (err)
		file_put(steal(*out));
	return err;
}

bool guest_dir_next(struct file *dir, char name[NAME_MAX + 1])
{
	for (struct dir_entry entry; dir_entry_at(dir, dir->pos, &entry);) {
		dir->pos++;
		*stpncpy(name, entry.name, NAME_MAX) = '\0';
		if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
			return true;
	}
	return false;
}

static int64_t list_directory(struct task *t, const struct kernel_job *job)
{
	struct pathname name = named(t, job->files.path, 0);
	AUTO(file) dir = NULL;
	int err = open_directory(t, &name, 0, &dir);
	for (char child[NAME_MAX + 1]; !err && guest_dir_next(dir, child);) {
		AUTO_PATH path = { 0 };
		err = vfs_lookup(&t->caller, &(struct pathname){ t->fs, dir, child, AT_SYMLINK_NOFOLLOW },
				 &path);
		if (err == -ENOENT) /* it has been removed meanwhile */
			err = 0;
		else if (!err)
			err = t->caller.killed ? -EINTR : write_entry(t, job, &path, child);
	}
	return err;
}

static int64_t make_directory(struct task *t, const struct kernel_job *job)
{
	const struct guest_file_request *r = &job->files;
	struct pathname name = named(t, r->path, 0);
	int err = make_parents(t, r) ?: vfs_mkdir(&t->caller, &name, r->has_mode ? r->mode : ACCESSPERMS);
	AUTO_PATH path = { 0 };
	if (err == -EEXIST && r->parents)
		return !look_up(t, r, &path) && S_ISDIR(path_inode(&path)->mode) ? 0 : err;
	return err ?: look_up(t, r, &path) ?: set_attributes(t, r, &path);
}

/* A directory that is being emptied. They form a stack on the heap, because the guest chooses the depth. */
struct level {
	struct level *parent;
	struct file *dir;
	char name[];
};

static struct pathname named_in(const struct task *t, const struct level *level, const char *text)
{
	return (struct pathname){ t->fs, level ? level->dir : NULL, text };
}

/* Removes an entry of *top or, if that is a directory that is not empty and `descends`, pushes it. */
static int remove_or_push(struct task *t, struct level **top, const char *text, bool descends)
{
	struct pathname name = named_in(t, *top, text);
	int err = vfs_rmdir(&t->caller, &name);
	if (err == -ENOTDIR)
		return vfs_unlink(&t->caller, &name);
	if (err != -ENOTEMPTY || !descends)
		return err;
	AUTO_FREE struct level *level = kalloc(sizeof *level + strlen(text) + 1);
	err = level ? open_directory(t, &name, O_NOFOLLOW, &level->dir) : -ENOMEM;
	if (err)
		return err;
	strcpy(level->name, text);
	level->parent = *top;
	*top = steal(level);
	return 0;
}

static bool ends_in_parent(const char *path)
{
	size_t length = strlen(path);
	while (length && path[length - 1] == '/')
		length--;
	return length >= 2 && !memcmp(path + length - 2, "..", 2) && (length == 2 || path[length - 3] == '/');
}

static int64_t remove_file(struct task *t, const struct kernel_job *job)
{
	struct level *top = NULL;
	int err = remove_or_push(t, &top, job->files.path,
				 job->files.recursive && !ends_in_parent(job->files.path));
	for (char child[NAME_MAX + 1]; top;) {
		if (!err && guest_dir_next(top->dir, child)) {
			err = UNLOCKED(0) ?: t->caller.killed ? -EINTR : remove_or_push(t, &top, child, true);
		} else {
			AUTO_FREE struct level *emptied = top;
			top = emptied->parent;
			file_put(emptied->dir);
			err = err ?: remove_or_push(t, &top, emptied->name, false);
		}
		if (err == -ENOENT) /* the guest has been quicker */
			err = 0;
	}
	return err;
}

static int64_t rename_file(struct task *t, const struct kernel_job *job)
{
	struct pathname from = named(t, job->files.path, 0), to = named(t, job->files.other, 0);
	return vfs_rename(&t->caller, &from, &to, 0);
}

static int64_t make_symlink(struct task *t, const struct kernel_job *job)
{
	struct pathname name = named(t, job->files.path, 0);
	return *job->files.other ? vfs_symlink(&t->caller, &name, job->files.other) : -ENOENT;
}

static int64_t make_link(struct task *t, const struct kernel_job *job)
{
	struct pathname from = named(t, job->files.path, AT_SYMLINK_NOFOLLOW);
	struct pathname to = named(t, job->files.other, 0);
	return vfs_link(&t->caller, &from, &to);
}

static int64_t set_file(struct task *t, const struct kernel_job *job)
{
	AUTO_PATH path = { 0 };
	return look_up(t, &job->files, &path) ?: set_attributes(t, &job->files, &path);
}

static int64_t (*const actions[GUEST_FILE_ACTION_COUNT])(struct task *t, const struct kernel_job *job) = {
	[GUEST_FILE_READ] = read_file,	     [GUEST_FILE_WRITE] = write_file,
	[GUEST_FILE_STAT] = stat_file,	     [GUEST_FILE_LIST] = list_directory,
	[GUEST_FILE_MKDIR] = make_directory, [GUEST_FILE_REMOVE] = remove_file,
	[GUEST_FILE_RENAME] = rename_file,   [GUEST_FILE_SYMLINK] = make_symlink,
	[GUEST_FILE_LINK] = make_link,	     [GUEST_FILE_SET] = set_file,
	[GUEST_FILE_TREE] = guest_tree_save,
};

static int64_t act(struct task *t, const struct kernel_job *job)
{
	const struct guest_file_request *r = &job->files;
	if (strlen(r->path) >= PATH_MAX || strlen(r->other) >= PATH_MAX)
		return -ENAMETOOLONG;
	struct pathname workdir = named(t, job->workdir, 0);
	bool is_relative =
		*r->path != '/' || (*r->other && *r->other != '/' && r->action != GUEST_FILE_SYMLINK);
	int err = is_relative ? vfs_chdir(&t->caller, &workdir) : 0;
	return err ?: actions[r->action](t, job);
}

struct message handle_files(struct client *client, struct message *request)
{
	struct guest_file_request *r = &request->control.files;
	if (r->action >= GUEST_FILE_ACTION_COUNT || !r->path || !request->control.process.cwd)
		return reply_of(-EINVAL);
	r->other = r->other ?: "";
	return box_start_job(client, request, act);
}
