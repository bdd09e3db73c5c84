/* Records which files a syscall read, wrote, deleted or was denied, for the report. */
#include <linux/fs.h>

#include "fs/view.h"
#include "fs/walk.h"
#include "syscalls/recorder.h"

/* What a call does to its first name and to its second. */
enum effect { NOTHING, LOOKS, OPENS, RUNS, WRITES, DELETES };

static const uint8_t effects[SYSCALL_COUNT][2] = {
	[SYS_stat] = { LOOKS },
	[SYS_lstat] = { LOOKS },
	[SYS_newfstatat] = { LOOKS },
	[SYS_statx] = { LOOKS },
	[SYS_access] = { LOOKS },
	[SYS_faccessat] = { LOOKS },
	[SYS_faccessat2] = { LOOKS },
	[SYS_readlink] = { LOOKS },
	[SYS_readlinkat] = { LOOKS },
	[SYS_chdir] = { LOOKS },
	[SYS_open] = { OPENS },
	[SYS_openat] = { OPENS },
	[SYS_openat2] = { OPENS },
	[SYS_creat] = { OPENS },
	[SYS_execve] = { RUNS },
	[SYS_execveat] = { RUNS },
	[SYS_mkdir] = { WRITES },
	[SYS_mkdirat] = { WRITES },
	[SYS_mknod] = { WRITES },
	[SYS_mknodat] = { WRITES },
	[SYS_symlink] = { WRITES },
	[SYS_symlinkat] = { WRITES },
	[SYS_truncate] = { WRITES },
	[SYS_chmod] = { WRITES },
	[SYS_fchmodat] = { WRITES },
	[SYS_fchmodat2] = { WRITES },
	[SYS_chown] = { WRITES },
	[SYS_lchown] = { WRITES },
	[SYS_fchownat] = { WRITES },
	[SYS_utime] = { WRITES },
	[SYS_utimes] = { WRITES },
	[SYS_futimesat] = { WRITES },
	[SYS_utimensat] = { WRITES },
	[SYS_setxattr] = { WRITES },
	[SYS_lsetxattr] = { WRITES },
	[SYS_removexattr] = { WRITES },
	[SYS_lremovexattr] = { WRITES },
	[SYS_link] = { NOTHING, WRITES },
	[SYS_linkat] = { NOTHING, WRITES },
	[SYS_unlink] = { DELETES },
	[SYS_unlinkat] = { DELETES },
	[SYS_rmdir] = { DELETES },
	[SYS_rename] = { DELETES, WRITES },
	[SYS_renameat] = { DELETES, WRITES },
	[SYS_renameat2] = { DELETES, WRITES },
};

static void append_name(struct buffer *path, const char *name)
{
	if (*name)
		buffer_printf(path, "%s%s", path->size == 1 ? "" : "/", name);
}

/* Whether a lookup would fail where the view may stand between the guest and a file of the host's. */
static bool ends_withheld(struct walk *w, int result)
{
	if (!result)
		while ((result = walk_last(w, true)) == WALK_AGAIN)
			continue;
	return result == -ENOENT && w->missing && view_may_withhold(path_inode(&w->at), w->last);
}

/* Every symlink is resolved but the last, unless the way there is barred. */
static void resolve(struct task *t, const struct pathname *name, struct recorded_name *out)
{
	AUTO_WALK w = { 0 };
	struct buffer *path = &out->path;
	int result = *name->text ? walk_to_parent(&w, &t->caller, name) : -EINVAL;
	if (!result) {
		path_print(&w.at, NULL, path);
		append_name(path, w.last_kind == LAST_NAME || w.last_kind == LAST_DOTDOT ? w.last : "");
	} else if (name->dir && *name->text != '/') {
		file_print_name(name->dir, NULL, path);
		append_name(path, name->text);
	} else {
		path_print(*name->text == '/' ? &name->fs->root : &name->fs->cwd, NULL, path);
		append_name(path, name->text + strspn(name->text, "/"));
	}
	out->withheld = ends_withheld(&w, result);
}

void recorder_note_name(struct task *t, const struct pathname *name)
{
	struct recorded_names *names = t->recorded_names;
	uint64_t number = t->regs.syscall_number;
	if (number < SYSCALL_COUNT && (effects[number][0] || effects[number][1]) &&
	    names->count < ARRAY_SIZE(names->list))
		resolve(t, name, &names->list[names->count++]);
}

static void add(struct task *t, enum record_kind kind, const struct buffer *path)
{
	struct record_list *list = &t->container->record->lists[kind];
	if (path->failed)
		list->cut = true;
	else
		record_add(list, NULL, path->data, path->size);
}

static void note_opened(struct task *t, int fd, uint32_t flags)
{
	AUTO(file) f = fd_get(t, fd);
	if (!f || !S_ISREG(f->inode->mode))
		return;
	AUTO_BUFFER path = { 0 };
	file_print_name(f, NULL, &path);
	if (f->readable && !(flags & (O_TRUNC | O_EXCL)))
		add(t, RECORD_READ, &path);
	if (f->writable || flags & (O_CREAT | O_TRUNC))
		add(t, RECORD_WRITTEN, &path);
}

void recorder_note_files(struct task *t, uint64_t number, const struct sysargs *a, long result)
{
	uint32_t open_flags = number == SYS_open ? arg_uint(a, 1) : number == SYS_openat ? arg_uint(a, 2) : 0;
	bool exchanges = number == SYS_renameat2 && arg_uint(a, 4) & RENAME_EXCHANGE;
	for (size_t i = 0; i < t->recorded_names->count; i++) {
		const struct buffer *path = &t->recorded_names->list[i].path;
		enum effect effect = exchanges ? WRITES : effects[number][i];
		if (effect == NOTHING)
			continue;
		if (result == -EACCES || result == -EPERM || result == -EROFS)
			add(t, RECORD_DENIED, path);
		else if (result == -ENOENT && t->recorded_names->list[i].withheld)
			add(t, RECORD_MISSING, path);
		else if (result >= 0 && effect == OPENS)
			note_opened(t, (int)result, open_flags);
		else if (result >= 0 && effect != LOOKS)
			add(t,
			    effect == RUNS     ? RECORD_READ
			    : effect == WRITES ? RECORD_WRITTEN
					       : RECORD_DELETED,
			    path);
	}
}
