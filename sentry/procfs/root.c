/* Mounts /proc, and lists its top directory: the processes and the system-wide files. */
#include <linux/magic.h>

#include "common/heap.h"
#include "fs/mount.h"
#include "sentry/ipc/namespace.h"
#include "sentry/procfs/cpu.h"
#include "sentry/procfs/procfs.h"
#include "sentry/snapshot/snapshot.h"
#include "sentry/uts.h"

/* What mount options hide of other users' processes. The numbers are those of hidepid. */
enum hiding { HIDE_NOTHING, HIDE_CONTENTS, HIDE_PROCESSES, HIDE_FROM_ALL_GROUPS = 4 };

static const char *const hiding_names[] = { "off", "noaccess", "invisible", "", "ptraceable" };

struct proc_options {
	enum hiding hiding;
	gid_t group; /* from which nothing is hidden */
	bool only_processes;
};

/* If `option` starts with `key`, returns what follows that. */
static const char *value_of(const char *option, const char *key)
{
	return strncmp(option, key, strlen(key)) ? NULL : option + strlen(key);
}

static int parse_hiding(const char *value, enum hiding *out)
{
	for (size_t i = 0; i < ARRAY_SIZE(hiding_names); i++) {
		const char digit[] = { (char)('0' + i), 0 };
		if (*hiding_names[i] && (!strcmp(value, hiding_names[i]) || !strcmp(value, digit))) {
			*out = i;
			return 0;
		}
	}
	return -EINVAL;
}

static int parse_option(const struct cred *cred, const char *option, struct proc_options *out)
{
	const char *hiding = value_of(option, "hidepid="), *group = value_of(option, "gid=");
	long number;
	if (hiding)
		return parse_hiding(hiding, &out->hiding);
	if (group && !pseudo_parse_long(group, 0, ID_NONE - 1, &number))
		out->group = gid_from_guest(cred, number);
	else if (!strcmp(option, "subset=pid"))
		out->only_processes = true;
	else if (*option)
		return -EINVAL;
	return 0;
}

static int parse_options(const struct cred *cred, const char *text, struct proc_options *out)
{
	AUTO_FREE char *copy = kstrdup(text);
	int err = copy ? 0 : -ENOMEM;
	for (char *rest = copy; rest && !err;)
		err = parse_option(cred, strsep(&rest, ","), out);
	return err;
}

struct proc_fs {
	struct pid_ns *ns;
	struct proc_options options;
};

struct pid_ns *shown_ns(const struct pseudo *p)
{
	return ((const struct proc_fs *)p->fs->data)->ns;
}

static bool hides(const struct pseudo *p, const struct task *t, enum hiding at_least)
{
	const struct proc_options *options = &((const struct proc_fs *)p->fs->data)->options;
	if (options->hiding < at_least)
		return false;
	if (options->hiding != HIDE_FROM_ALL_GROUPS && cred_in_group(p->caller->cred, options->group))
		return false;
	return !task_may_inspect(reader_of(p), t);
}

bool proc_hides_contents(const struct pseudo *p)
{
	return hides(p, p->subject, HIDE_CONTENTS);
}

static bool advance_to(struct pseudo *p, bool leaders_only)
{
	for (; (p->pid = pid_find_from(shown_ns(p), (pid_t)p->number)); p->number++) {
		p->number = pid_nr(p->pid, shown_ns(p));
		const struct task *t = p->pid->task;
		if (t && (!leaders_only || t->process->pid == p->pid) && !hides(p, t, HIDE_PROCESSES))
			return true;
	}
	return false;
}

static bool advance_process(struct pseudo *p)
{
	return advance_to(p, true);
}

static bool advance_task(struct pseudo *p)
{
	return advance_to(p, false);
}

/* `arg` is whether it is thread-self. */
static int show_self(const struct pseudo *p, struct buffer *out)
{
	pid_t pid = pid_nr(p->caller->pid, shown_ns(p));
	if (!pid)
		return -ENOENT;
	buffer_printf(out, "%d", pid);
	if (p->node->arg)
		buffer_printf(out, "/task/%d", pid_nr(p->caller->tid, shown_ns(p)));
	return 0;
}

static int show_cpuinfo(const struct pseudo *p, struct buffer *out)
{
	cpuinfo_print(cpus_of(p), out);
	return 0;
}

/* A sandbox has no interrupts, so these tables have only their headings. */
static int show_interrupts(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "%11s", "");
	for (int cpu = 0; (cpu = cpu_set_next(cpus_of(p), cpu)) >= 0; cpu++)
		buffer_printf(out, "CPU%-8d", cpu);
	buffer_printf(out, "\n");
	return 0;
}

static int show_filesystems(const struct pseudo *p, struct buffer *out)
{
	vfs_print_types(p->caller->vfs, out);
	return 0;
}

/* `arg` is the table's offset in the namespace. */
static int show_ipc_table(const struct pseudo *p, struct buffer *out)
{
	struct task *t = reader_of(p);
	ipc_table_print(t, (const struct ipc_table *)((char *)t->ns.ipc + p->node->arg), out);
	return 0;
}

static const struct pseudo_node sysvipc_nodes[] = {
	PSEUDO_FILE("msg", show_ipc_table, .arg = offsetof(struct ipc_ns, queues)),
	PSEUDO_FILE("sem", show_ipc_table, .arg = offsetof(struct ipc_ns, semaphores)),
	PSEUDO_FILE("shm", show_ipc_table, .arg = offsetof(struct ipc_ns, segments)),
	{ 0 },
};

static const struct pseudo_node tty_nodes[] = {
	PSEUDO_TEXT("drivers", "/dev/tty             /dev/tty        5       0 system:/dev/tty\n"
			       "/dev/ptmx            /dev/ptmx       5       2 system\n"
			       "pty_slave            /dev/pts      136 0-1048575 pty:slave\n"
			       "pty_master           /dev/ptm      128 0-1048575 pty:master\n"),
	{ 0 },
};

/* clang-format off */
#define PROCESS_NODES \
	PSEUDO_LINK("self", .show = show_self), \
	PSEUDO_LINK("thread-self", .show = show_self, .arg = true), \
	PSEUDO_DIR("", process_nodes, &task_scope, .guarded = true, .advance = advance_process), \
	PSEUDO_DIR("", process_nodes, &task_scope, .guarded = true, .advance = advance_task, .unlisted = true)
/* clang-format on */

static const struct pseudo_node root_nodes[] = {
	PSEUDO_LINK("mounts", .text = "self/mounts"),
	PSEUDO_LINK("net", .text = "self/net"),
	PSEUDO_DIR("sys", sysctl_nodes),
	PSEUDO_DIR("sysvipc", sysvipc_nodes),
	PSEUDO_DIR("tty", tty_nodes),
	PSEUDO_FILE("cpuinfo", show_cpuinfo),
	PSEUDO_FILE("filesystems", show_filesystems),
	PSEUDO_FILE("loadavg", loadavg_show),
	PSEUDO_FILE("locks", locks_show),
	PSEUDO_FILE("meminfo", meminfo_show),
	PSEUDO_FILE("partitions", partitions_show),
	PSEUDO_FILE("stat", system_stat_show),
	PSEUDO_FILE("uptime", uptime_show),
	PSEUDO_FILE("vmstat", vmstat_show),
	PSEUDO_TEXT("version", "Linux version " LINUX_RELEASE " (sentry@sandbox) (gcc) " LINUX_BUILD "\n"),
	PSEUDO_TEXT("devices", "Character devices:\n  1 mem\n  5 /dev/tty\n  5 /dev/ptmx\n128 ptm\n136 "
			       "pts\n\nBlock devices:\n  7 loop\n"),
	PSEUDO_FILE("zoneinfo", zoneinfo_show),
	/* Java 17 looks for its limits in cgroup v2 only if these are listed. */
	PSEUDO_TEXT("cgroups", "#subsys_name\thierarchy\tnum_cgroups\tenabled\n"
			       "cpuset\t0\t1\t1\ncpu\t0\t1\t1\ncpuacct\t0\t1\t1\nblkio\t0\t1\t1\n"
			       "memory\t0\t1\t1\npids\t0\t1\t1\n"),
	/* Files that list things which a sandbox never has. */
	PSEUDO_TEXT("buddyinfo", ""),
	PSEUDO_TEXT("consoles", ""),
	PSEUDO_TEXT("crypto", ""),
	PSEUDO_TEXT("dma", ""),
	PSEUDO_TEXT("iomem", ""),
	PSEUDO_TEXT("ioports", ""),
	PSEUDO_TEXT("kallsyms", ""),
	PSEUDO_TEXT("cmdline", "\n"),
	PSEUDO_TEXT("diskstats", ""),
	PSEUDO_FILE("interrupts", show_interrupts),
	PSEUDO_FILE("softirqs", show_interrupts),
	PSEUDO_TEXT("misc", ""),
	PSEUDO_TEXT("modules", ""),
	PSEUDO_TEXT("swaps", "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n"),
	PROCESS_NODES,
	{ 0 },
};

static int make_proc(struct caller *c, struct pid_ns *ns, struct proc_options options,
		     struct filesystem **out)
{
	static const struct pseudo_node process_nodes_only[] = { PROCESS_NODES, { 0 } };
	static const struct pseudo_node roots[] = { PSEUDO_DIR("", root_nodes),
						    PSEUDO_DIR("", process_nodes_only) };
	AUTO_FREE struct proc_fs *proc = kalloc(sizeof *proc);
	*out = proc ? pseudo_fs_new(c, &procfs_type, &roots[options.only_processes]) : NULL;
	if (!*out)
		return -ENOMEM;
	*proc = (struct proc_fs){ pid_ns_get(ns), options };
	(*out)->data = steal(proc);
	return 0;
}

static int show_options(struct filesystem *fs, const struct proc_options *options)
{
	AUTO_BUFFER text = { 0 };
	if (options->group)
		buffer_printf(&text, ",gid=%u", options->group);
	if (options->hiding)
		buffer_printf(&text, ",hidepid=%s", hiding_names[options->hiding]);
	if (options->only_processes)
		buffer_printf(&text, ",subset=pid");
	return text.failed ? -ENOMEM : filesystem_set_options(fs, text.size ? text.data + 1 : "");
}

static int mount_proc(struct caller *c, const char *text, struct filesystem **out)
{
	struct task *t = task_of(c);
	struct pid_ns *ns = t == t->container->init ? t->ns.pid : pid_home(c->tid); /* init may be hidden */
	if (!capable_in(c->cred, ns->owner, CAP_SYS_ADMIN))
		return -EPERM;
	struct proc_options options = { 0 };
	AUTO(filesystem) fs = NULL;
	int err = parse_options(c->cred, text, &options) ?: make_proc(c, ns, options, &fs);
	err = err ?: show_options(fs, &options);
	*out = err ? NULL : steal(fs);
	return err;
}

static int remount_proc(struct caller *c, struct filesystem *fs, const char *text)
{
	struct proc_fs *proc = fs->data;
	struct proc_options options = proc->options;
	int err = parse_options(c->cred, text, &options);
	if (!err && options.only_processes != proc->options.only_processes)
		return -EINVAL;
	err = err ?: show_options(fs, &options);
	if (!err)
		proc->options = options;
	return err;
}

static void release_proc(struct filesystem *fs)
{
	struct proc_fs *proc = fs->data;
	if (proc)
		pid_ns_put(proc->ns);
	kfree(proc);
}

const struct fs_type procfs_type = { .name = "proc",
				     .magic = PROC_SUPER_MAGIC,
				     .mount = mount_proc,
				     .remount = remount_proc,
				     .release = release_proc,
				     .user_mountable = true };

static void *snapshot_proc(struct snapshot *s, void *object)
{
	struct filesystem *fs = object;
	struct proc_fs proc = s->loading ? (struct proc_fs){ 0 } : *(struct proc_fs *)fs->data;
	proc.ns = snap_need(s, "pid_ns", pid_ns, proc.ns);
	proc.options.hiding = snap_up_to(s, "hiding", proc.options.hiding, HIDE_FROM_ALL_GROUPS);
	SNAP(s, "group", proc.options.group);
	SNAP(s, "only_processes", proc.options.only_processes);
	if (s->loading)
		snapshot_try(s, make_proc(s->caller, proc.ns, proc.options, &fs), "mount proc");
	return fs;
}

SNAPSHOT_TYPE(filesystem, proc, &procfs_type, snapshot_proc);
