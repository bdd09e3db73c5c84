/* Recording which files a call read, wrote, deleted or was denied. */
#include <linux/fs.h>

#include "fs/walk.h"
#include "syscalls/recorder.h"

/* What a call does to its first name and to its second. */
enum effect { NOTHING, OPENS, RUNS, WRITES, DELETES };

static const uint8_t effects[SYSCALL_COUNT][2] = {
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

/* Every symlink is resolved but the last, unless the way there is barred. */
static void print_absolute(struct task *t, const struct pathname *name, struct buffer *out)
{
	AUTO_WALK w = { 0 };
	if (*name->text && !walk_to_parent(&w, &t->caller, name)) {
		path_print(&w.at, NULL, out);
		append_name(out, w.last_kind == LAST_NAME || w.last_kind == LAST_DOTDOT ? w.last : "");
	} else if (name->dir) {
		file_print_name(name->dir, NULL, out);
		append_name(out, name->text);
	} else {
		path_print(*name->text == '/' ? &name->fs->root : &name->fs->cwd, NULL, out);
		append_name(out, name->text + strspn(name->text, "/"));
	}
}

void recorder_note_name(struct task *t, const struct pathname *name)
{
	struct recorded_names *names = t->recorded_names;
	uint64_t number = t->regs.orig_rax;
	if (number < SYSCALL_COUNT && (effects[number][0] || effects[number][1]) &&
	    names->count < ARRAY_SIZE(names->paths))
		print_absolute(t, name, &names->paths[names->count++]);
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
		const struct buffer *path = &t->recorded_names->paths[i];
		enum effect effect = exchanges ? WRITES : effects[number][i];
		if (effect == NOTHING)
			continue;
		if (result == -EACCES || result == -EPERM || result == -EROFS)
			add(t, RECORD_DENIED, path);
		else if (result == -ENOENT &&
			 effect != RUNS) /* a search of PATH asks for nothing in particular */
			add(t, RECORD_MISSING, path);
		else if (result >= 0 && effect == OPENS)
			note_opened(t, (int)result, open_flags);
		else if (result >= 0)
			add(t,
			    effect == RUNS     ? RECORD_READ
			    : effect == WRITES ? RECORD_WRITTEN
					       : RECORD_DELETED,
			    path);
	}
}
