/* Mounts /proc, and lists its top directory: the processes and the system-wide files. */
#include <linux/magic.h>

#include "fs/mount.h"
#include "sentry/ipc/namespace.h"
#include "sentry/procfs/cpu.h"
#include "sentry/procfs/procfs.h"
#include "sentry/snapshot/snapshot.h"
#include "sentry/uts.h"

static bool advance_to(struct pseudo *p, bool leaders_only)
{
	for (; (p->pid = pid_find_from(shown_ns(p), (pid_t)p->number)); p->number++) {
		p->number = pid_nr(p->pid, shown_ns(p));
		if (p->pid->task && (!leaders_only || p->pid->task->process->pid == p->pid))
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

static const struct pseudo_node root_nodes[] = {
	PSEUDO_LINK("self", .show = show_self),
	PSEUDO_LINK("thread-self", .show = show_self, .arg = true),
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
	/* Files that list things which a sandbox never has. */
	PSEUDO_TEXT("cgroups", "#subsys_name\thierarchy\tnum_cgroups\tenabled\n"),
	PSEUDO_TEXT("cmdline", "\n"),
	PSEUDO_TEXT("diskstats", ""),
	PSEUDO_FILE("interrupts", show_interrupts),
	PSEUDO_FILE("softirqs", show_interrupts),
	PSEUDO_TEXT("misc", ""),
	PSEUDO_TEXT("modules", ""),
	PSEUDO_TEXT("swaps", "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n"),
	PSEUDO_DIR("", process_nodes, &task_scope, .advance = advance_process),
	PSEUDO_DIR("", process_nodes, &task_scope, .advance = advance_task, .unlisted = true),
	{ 0 },
};

static int mount_proc(struct caller *c, const char *options, struct filesystem **out)
{
	static const struct pseudo_node root = PSEUDO_DIR("", root_nodes);
	struct task *t = task_of(c);
	struct pid_ns *ns = t == t->container->init ? t->ns.pid : pid_home(c->tid); /* init may be hidden */
	if (!capable_in(c->cred, ns->owner, CAP_SYS_ADMIN))
		return -EPERM;
	*out = pseudo_fs_new(c, &procfs_type, &root);
	if (!*out)
		return -ENOMEM;
	(*out)->data = pid_ns_get(ns);
	return 0;
}

static void release_proc(struct filesystem *fs)
{
	pid_ns_put(fs->data);
}

const struct fs_type procfs_type = { .name = "proc",
				     .magic = PROC_SUPER_MAGIC,
				     .mount = mount_proc,
				     .release = release_proc,
				     .user_mountable = true };

static void *snapshot_proc(struct snapshot *s, void *object)
{
	struct filesystem *fs = object;
	struct pid_ns *shown = snap_need(s, "pid_ns", pid_ns, (struct pid_ns *)fs->data);
	if (s->loading) {
		snapshot_try(s, mount_proc(s->caller, "", &fs), "mount proc");
		pid_ns_put(fs->data);
		fs->data = pid_ns_get(shown);
	}
	return fs;
}

SNAPSHOT_TYPE(filesystem, proc, &procfs_type, snapshot_proc);
