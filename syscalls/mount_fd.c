/* The new mount API: fsopen, fsconfig, fsmount, move_mount and the like. */
#include <stdio.h>

#include "common/heap.h"
#include "fs/mount_ops.h"
#include "syscalls/pathname.h"

enum { KEY_MAX = 256, VALUE_MAX = 256, OPTIONS_MAX = PAGE_BYTES };
enum { ABI_FSCONFIG_CMD_CREATE_EXCL = 8, ABI_MOVE_MOUNT_BENEATH = 0x200, ABI_MOVE_MOUNT_FLAGS = 0x377 };

#define MOUNT_ATTR_KNOWN                                                                                    \
	(MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC | MOUNT_ATTR__ATIME | \
	 MOUNT_ATTR_NODIRATIME | MOUNT_ATTR_NOSYMFOLLOW)

struct setup {
	enum { SETUP_DESCRIBING, SETUP_CREATED, SETUP_RECONFIGURING, SETUP_FAILED } phase;
	char *type, *source;
	struct buffer options; /* as mount(2) takes them */
	bool read_only;
	uint32_t super_flags;
	struct filesystem *fs;
};

static ssize_t setup_read(struct caller *c, struct file *f, struct io *io)
{
	return -ENODATA; /* no file system here leaves messages */
}

static void setup_release(struct file *f)
{
	struct setup *setup = f->data;
	if (!setup)
		return;
	kfree(setup->type);
	kfree(setup->source);
	buffer_free(&setup->options);
	filesystem_put(setup->fs);
	kfree(setup);
}

static const struct file_ops setup_ops = { .read = setup_read,
					   .release = setup_release,
					   .anon_name = "[fscontext]" };

/* With no file system, it is to make one of this type. */
static long open_setup(struct task *t, const char *type, struct filesystem *fs, bool cloexec)
{
	AUTO(file) f = file_new_anon(&t->caller, &setup_ops, 0600, O_RDWR);
	struct setup *setup = f ? f->data = kalloc(sizeof *setup) : NULL;
	if (!setup || !(setup->type = kstrdup(type)))
		return -ENOMEM;
	if (fs) {
		setup->phase = SETUP_RECONFIGURING;
		setup->fs = filesystem_get(fs);
		setup->read_only = fs->read_only;
		setup->super_flags = fs->super_flags;
	}
	return fd_install(t, f, cloexec);
}

static bool may_mount(const struct task *t)
{
	return mount_ns_may_change(t->ns.mount, t->caller.cred);
}

static uint32_t lookup_flags(bool follow, bool empty_path)
{
	return (follow ? 0 : AT_SYMLINK_NOFOLLOW) | (empty_path ? AT_EMPTY_PATH : 0);
}

long sys_fsopen(struct task *t, const struct sysargs *a)
{
	uint32_t flags = arg_uint(a, 1);
	if (!may_mount(t))
		return -EPERM;
	if (report_unknown_flags(t, flags, FSOPEN_CLOEXEC))
		return -EINVAL;
	GUEST_PATHNAME(type);
	int err = pathname_copy_in(t, &type, AT_FDCWD, arg_addr(a, 0), AT_EMPTY_PATH);
	if (err || !vfs_find_type(t->caller.vfs, type.text))
		return err ?: -ENODEV;
	return open_setup(t, type.text, NULL, flags);
}

long sys_fspick(struct task *t, const struct sysargs *a)
{
	uint32_t flags = arg_uint(a, 2);
	if (!may_mount(t))
		return -EPERM;
	if (report_unknown_flags(t, flags,
				 FSPICK_CLOEXEC | FSPICK_SYMLINK_NOFOLLOW | FSPICK_NO_AUTOMOUNT |
					 FSPICK_EMPTY_PATH))
		return -EINVAL;
	AUTO_PATH at = { 0 };
	uint32_t lookup = lookup_flags(!(flags & FSPICK_SYMLINK_NOFOLLOW), flags & FSPICK_EMPTY_PATH);
	int err = path_from_guest(t, arg_int(a, 0), arg_addr(a, 1), lookup, &at);
	if (err || !path_is_mount_root(&at))
		return err ?: -EINVAL;
	return open_setup(t, at.mount->fs->type->name, at.mount->fs, flags & FSPICK_CLOEXEC);
}

static int check_command(uint32_t command, bool key, bool value, int aux)
{
	enum { BINARY_MAX = 1 << 20 };
	switch (command) {
	case FSCONFIG_SET_FLAG:
		return key && !value && !aux ? 0 : -EINVAL;
	case FSCONFIG_SET_STRING:
		return key && value && !aux ? 0 : -EINVAL;
	case FSCONFIG_SET_BINARY:
		return key && value && aux > 0 && aux <= BINARY_MAX ? 0 : -EINVAL;
	case FSCONFIG_SET_PATH:
	case FSCONFIG_SET_PATH_EMPTY:
		return key && value && (aux >= 0 || aux == AT_FDCWD) ? 0 : -EINVAL;
	case FSCONFIG_SET_FD:
		return key && !value && aux >= 0 ? 0 : -EINVAL;
	case FSCONFIG_CMD_CREATE:
	case ABI_FSCONFIG_CMD_CREATE_EXCL:
	case FSCONFIG_CMD_RECONFIGURE:
		return !key && !value && !aux ? 0 : -EINVAL;
	default:
		return -EOPNOTSUPP;
	}
}

/* Returns whether `key` names a flag that any file system can have. */
static bool set_super_flag(struct setup *setup, const char *key)
{
	static const struct {
		const char *name;
		uint32_t set, clear;
	} flags[] = { { "sync", MS_SYNCHRONOUS },
		      { "async", 0, MS_SYNCHRONOUS },
		      { "dirsync", MS_DIRSYNC },
		      { "lazytime", MS_LAZYTIME },
		      { "nolazytime", 0, MS_LAZYTIME } };
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		if (strcmp(key, flags[i].name) != 0)
			continue;
		setup->super_flags = (setup->super_flags & ~flags[i].clear) | flags[i].set;
		return true;
	}
	return false;
}

/* Programs probe for an option by setting it, so each is tried alone on a file system that is then thrown
 * away. An overlay cannot be made from one option. */
static bool is_refused(struct task *t, const struct setup *setup, const char *option)
{
	AUTO(filesystem) trial = NULL;
	return strcmp(setup->type, "overlay") != 0 &&
	       filesystem_make(&t->caller, setup->type, option, &trial) == -EINVAL;
}

static int set_option(struct task *t, struct setup *setup, uint32_t command, const char *key,
		      const char *value)
{
	if (setup->phase != SETUP_DESCRIBING && setup->phase != SETUP_RECONFIGURING)
		return -EBUSY;
	if (!strcmp(key, "ro") || !strcmp(key, "rw")) {
		setup->read_only = !strcmp(key, "ro");
		return 0;
	}
	if (set_super_flag(setup, key))
		return 0;
	if (command != FSCONFIG_SET_FLAG && command != FSCONFIG_SET_STRING)
		return -EINVAL; /* no file system here has an option of another kind */
	if (!strcmp(key, "source")) {
		if (!value || setup->source)
			return -EINVAL;
		setup->source = kstrdup(value);
		return setup->source ? 0 : -ENOMEM;
	}
	if (setup->options.size > OPTIONS_MAX)
		return -EINVAL;
	char option[KEY_MAX + VALUE_MAX];
	snprintf(option, sizeof option, "%s%s%s", key, value ? "=" : "", value ?: "");
	if (is_refused(t, setup, option))
		return -EINVAL;
	buffer_printf(&setup->options, "%s%s", setup->options.size ? "," : "", option);
	return setup->options.failed ? -ENOMEM : 0;
}

static int carry_out(struct task *t, struct setup *setup, bool reconfigure)
{
	if (setup->phase != (reconfigure ? SETUP_RECONFIGURING : SETUP_DESCRIBING))
		return -EBUSY;
	const char *options = setup->options.data ?: "";
	int err = reconfigure	 ? filesystem_reconfigure(&t->caller, setup->fs, options, setup->read_only)
		  : may_mount(t) ? filesystem_make(&t->caller, setup->type, options, &setup->fs)
				 : -EPERM;
	if (!err && setup->fs->refs == 1)
		setup->fs->read_only |= setup->read_only;
	if (!err && (reconfigure || setup->fs->refs == 1))
		setup->fs->super_flags = setup->super_flags;
	setup->phase = err ? SETUP_FAILED : reconfigure ? SETUP_RECONFIGURING : SETUP_CREATED;
	buffer_free(&setup->options);
	return err;
}

long sys_fsconfig(struct task *t, const struct sysargs *a)
{
	uint32_t command = arg_uint(a, 1);
	gaddr_t key_addr = arg_addr(a, 2), value_addr = arg_addr(a, 3);
	int err = arg_int(a, 0) < 0 ? -EINVAL
				    : check_command(command, key_addr.raw, value_addr.raw, arg_int(a, 4));
	if (err)
		return err;
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	if (!f || f->ops != &setup_ops)
		return f ? -EINVAL : -EBADF;
	if (!key_addr.raw)
		return carry_out(t, f->data, command == FSCONFIG_CMD_RECONFIGURE);
	char key[KEY_MAX], value[VALUE_MAX];
	ssize_t length = copy_string_in(t, key, key_addr, sizeof key);
	if (length >= 0 && command == FSCONFIG_SET_STRING)
		length = copy_string_in(t, value, value_addr, sizeof value);
	if (length < 0)
		return length == -EFAULT ? -EFAULT : -EINVAL;
	return set_option(t, f->data, command, key, command == FSCONFIG_SET_STRING ? value : NULL);
}

static uint32_t flags_of_attributes(uint64_t attributes)
{
	/* The first four have the values of the MS_ flags. */
	return (attributes & (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)) |
	       (attributes & MOUNT_ATTR_NODIRATIME ? MS_NODIRATIME : 0) |
	       (attributes & MOUNT_ATTR_NOSYMFOLLOW ? MS_NOSYMFOLLOW : 0);
}

/* The MS_ flag for the way of keeping access times, or -EINVAL. */
static int atime_flag_of(uint64_t attributes)
{
	uint64_t route = attributes & MOUNT_ATTR__ATIME;
	return route == MOUNT_ATTR_RELATIME	 ? MS_RELATIME
	       : route == MOUNT_ATTR_NOATIME	 ? MS_NOATIME
	       : route == MOUNT_ATTR_STRICTATIME ? 0
						 : -EINVAL;
}

static long install_place(struct task *t, struct path place, bool cloexec)
{
	AUTO(file) f = NULL;
	return vfs_open_path(&t->caller, &place, O_PATH, &f) ?: fd_install(t, f, cloexec);
}

long sys_fsmount(struct task *t, const struct sysargs *a)
{
	uint32_t flags = arg_uint(a, 1), attributes = arg_uint(a, 2);
	if (!may_mount(t))
		return -EPERM;
	if (report_unknown_flags(t, flags, FSMOUNT_CLOEXEC) ||
	    report_unknown_flags(t, attributes, MOUNT_ATTR_KNOWN) || atime_flag_of(attributes) < 0)
		return -EINVAL;
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	if (!f)
		return -EBADF;
	struct setup *setup = f->data;
	if (f->ops != &setup_ops || !setup->fs)
		return -EINVAL;
	if (setup->phase != SETUP_CREATED)
		return -EBUSY;
	AUTO(mount) m = mount_new(setup->fs->root, setup->source ?: "none",
				  flags_of_attributes(attributes) | atime_flag_of(attributes));
	if (!m)
		return -ENOMEM;
	m->loose = true;
	setup->phase = SETUP_RECONFIGURING;
	return install_place(t, mount_root(m), flags);
}

long sys_open_tree(struct task *t, const struct sysargs *a)
{
	uint32_t flags = arg_uint(a, 2);
	if (report_unknown_flags(t, flags,
				 AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW |
					 OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC) ||
	    (flags & AT_RECURSIVE && !(flags & OPEN_TREE_CLONE)))
		return -EINVAL;
	if (flags & OPEN_TREE_CLONE && !may_mount(t))
		return -EPERM;
	AUTO_PATH at = { 0 };
	int err = path_from_guest(t, arg_int(a, 0), arg_addr(a, 1), flags, &at);
	if (err || !(flags & OPEN_TREE_CLONE))
		return err ?: install_place(t, at, flags & OPEN_TREE_CLOEXEC);
	AUTO(mount) copy = NULL;
	err = mount_clone(t->ns.mount, &at, flags & AT_RECURSIVE, &copy);
	if (err)
		return err;
	copy->loose = true;
	return install_place(t, mount_root(copy), flags & OPEN_TREE_CLOEXEC);
}

long sys_move_mount(struct task *t, const struct sysargs *a)
{
	uint32_t flags = arg_uint(a, 4);
	if (!may_mount(t))
		return -EPERM;
	if (report_unknown_flags(t, flags, ABI_MOVE_MOUNT_FLAGS) ||
	    (flags & MOVE_MOUNT_SET_GROUP && flags & ABI_MOVE_MOUNT_BENEATH))
		return -EINVAL;
	AUTO_PATH from = { 0 };
	AUTO_PATH to = { 0 };
	uint32_t from_flags = lookup_flags(flags & MOVE_MOUNT_F_SYMLINKS, flags & MOVE_MOUNT_F_EMPTY_PATH);
	uint32_t to_flags = lookup_flags(flags & MOVE_MOUNT_T_SYMLINKS, flags & MOVE_MOUNT_T_EMPTY_PATH);
	int err = path_from_guest_or_null(t, arg_int(a, 0), arg_addr(a, 1), from_flags, &from);
	err = err ?: path_from_guest_or_null(t, arg_int(a, 2), arg_addr(a, 3), to_flags, &to);
	if (!err && flags & MOVE_MOUNT_SET_GROUP)
		return mount_join_group(t->ns.mount, &from, &to);
	return err ?: mount_move(t->ns.mount, &from, &to, flags & ABI_MOVE_MOUNT_BENEATH);
}

static bool attributes_valid(struct task *t, const struct mount_attr *attr)
{
	const uint64_t types = MS_SHARED | MS_SLAVE | MS_PRIVATE | MS_UNBINDABLE;
	uint64_t atime_cleared = attr->attr_clr & MOUNT_ATTR__ATIME;
	if (report_unknown_flags(t, attr->attr_set | attr->attr_clr, MOUNT_ATTR_KNOWN) ||
	    attr->propagation & ~types || attr->propagation & (attr->propagation - 1))
		return false;
	return atime_cleared ? atime_cleared == MOUNT_ATTR__ATIME && atime_flag_of(attr->attr_set) >= 0
			     : !(attr->attr_set & MOUNT_ATTR__ATIME);
}

long sys_mount_setattr(struct task *t, const struct sysargs *a)
{
	uint32_t flags = arg_uint(a, 2);
	if (report_unknown_flags(t, flags,
				 AT_EMPTY_PATH | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT))
		return -EINVAL;
	struct mount_attr attr;
	int err = copy_struct_in(t, &attr, sizeof attr, sizeof attr, arg_addr(a, 3), arg_ulong(a, 4));
	if (err || !may_mount(t))
		return err ?: -EPERM;
	if (!(attr.attr_set | attr.attr_clr | attr.propagation))
		return 0;
	if (!attributes_valid(t, &attr))
		return -EINVAL;
	uint32_t clear = flags_of_attributes(attr.attr_clr), set = flags_of_attributes(attr.attr_set);
	if (attr.attr_clr & MOUNT_ATTR__ATIME) {
		clear |= MS_RELATIME | MS_NOATIME;
		set |= atime_flag_of(attr.attr_set);
	}
	AUTO_PATH at = { 0 };
	err = path_from_guest(t, arg_int(a, 0), arg_addr(a, 1), flags, &at);
	err = err ?: mount_change_flags(t->ns.mount, &at, clear, set, flags & AT_RECURSIVE);
	if (!err && attr.propagation)
		err = mount_change_propagation(t->ns.mount, &at, attr.propagation, flags & AT_RECURSIVE);
	return err;
}
