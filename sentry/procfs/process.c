/* /proc/PID and /proc/PID/task/TID: their entries, their owner, and the smallest of their files. */
#include "fs/mount.h"
#include "net/namespace.h"
#include "sentry/core_dump.h"
#include "sentry/cpu_time.h"
#include "sentry/filesystems.h"
#include "sentry/procfs/procfs.h"
#include "sentry/usage.h"

enum { OOM_SCORE_ADJ_MAX = 1000 };

static void *find_task(const struct pseudo *p)
{
	return p->pid->task;
}

/* The files of a task that is not dumpable are root's. */
static void get_task_owner(const struct pseudo *p, uid_t *uid, gid_t *gid)
{
	const struct task *t = p->subject;
	const struct cred *cred = t->caller.cred;
	bool own = S_ISDIR(p->node->mode) || (t->mm && t->mm->dumpable);
	*uid = own ? cred->uid.effective : 0;
	*gid = own ? cred->gid.effective : 0;
}

static bool may_inspect_task(const struct pseudo *p)
{
	if (p->node->children == process_nodes)
		return !proc_hides_contents(p);
	return task_may_inspect(reader_of(p), p->subject);
}

const struct pseudo_scope task_scope = { find_task, get_task_owner, may_inspect_task };

static int show_comm(const struct pseudo *p, struct buffer *out)
{
	const struct task *t = p->subject;
	buffer_printf(out, "%s\n", t->comm);
	return 0;
}

static int store_comm(const struct pseudo *p, const char *text, size_t size)
{
	struct task *t = p->subject;
	if (t->process != reader_of(p)->process)
		return -EINVAL;
	task_set_comm(t, text);
	return 0;
}

/* `arg` is whether it is mountinfo. */
static int open_mounts(const struct pseudo *p, struct file *f)
{
	const struct task *t = p->subject;
	struct path root = task_root(t);
	return t->ns.mount ? mount_table_open(t->ns.mount, &root, p->node->arg, f) : -EINVAL;
}

static int show_oom_score_adj(const struct pseudo *p, struct buffer *out)
{
	const struct task *t = p->subject;
	buffer_printf(out, "%d\n", t->process->oom_score_adj);
	return 0;
}

static int set_oom_score_adj(const struct pseudo *p, long value)
{
	struct process *process = ((struct task *)p->subject)->process;
	if (value < MIN(process->oom_score_adj, 0) && !capable(p->caller->cred, CAP_SYS_RESOURCE))
		return -EACCES;
	process->oom_score_adj = (int)value;
	return 0;
}

static int store_oom_score_adj(const struct pseudo *p, const char *text, size_t size)
{
	long value;
	return pseudo_parse_long(text, -OOM_SCORE_ADJ_MAX, OOM_SCORE_ADJ_MAX, &value)
		       ?: set_oom_score_adj(p, value);
}

static int show_time_offsets(const struct pseudo *p, struct buffer *out)
{
	const char *offsets = kernel_of(p)->config.time_offsets;
	if (!offsets || !*offsets)
		offsets = "monotonic           0         0\nboottime            0         0\n";
	buffer_printf(out, "%s", offsets);
	return 0;
}

/* Thousandths of the sandbox's memory, adjusted, on Linux's scale. */
static int show_oom_score(const struct pseudo *p, struct buffer *out)
{
	AUTO(task) t = task_get(p->subject);
	struct resident resident = task_resident(t);
	long used = (long)((resident.anon_bytes + resident.file_bytes) /
			   (t->kernel->config.memory_bytes / OOM_SCORE_ADJ_MAX + 1));
	int adjustment = t->process->oom_score_adj;
	bool spared = !t->mm || adjustment == -OOM_SCORE_ADJ_MAX;
	buffer_printf(out, "%ld\n", spared ? 0 : (OOM_SCORE_ADJ_MAX + used + adjustment) * 2 / 3);
	return 0;
}

/* Only the host knows what reached a disk. `arg` is whether it is about the whole process. */
static int show_io(const struct pseudo *p, struct buffer *out)
{
	const struct task *t = p->subject;
	const struct io_counts *io = p->node->arg ? &t->process->io : &t->io;
	buffer_printf(out, "rchar: %lu\nwchar: %lu\nsyscr: %lu\nsyscw: %lu\n", io->reads.bytes,
		      io->writes.bytes, io->reads.calls, io->writes.calls);
	buffer_printf(out, "read_bytes: 0\nwrite_bytes: 0\ncancelled_write_bytes: 0\n");
	return 0;
}

/* Only the peak can be reset. The other commands are about bits in the host's page tables. */
static int store_clear_refs(const struct pseudo *p, const char *text, size_t size)
{
	enum { RESET_PEAK = 5 };
	long command;
	if (pseudo_parse_long(text, 1, RESET_PEAK, &command))
		return -EINVAL;
	if (command != RESET_PEAK) {
		report_unsupported(reader_of(p), "clear_refs command", command);
		return -EINVAL;
	}
	AUTO(mm) mm = task_get_mm(p->subject);
	if (mm)
		paging_reset_peak(mm);
	return 0;
}

static int show_core_filter(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "%08x\n", core_filter(((const struct task *)p->subject)->process));
	return 0;
}

static int store_core_filter(const struct pseudo *p, const char *text, size_t size)
{
	long filter;
	if (pseudo_parse_long(text, 0, UINT32_MAX, &filter))
		return -EINVAL;
	((struct task *)p->subject)->process->core_filter_changes =
		(filter & CORE_FILTER_ALL) ^ CORE_FILTER_DEFAULT;
	return 0;
}

/* Only the host knows how long a thread has waited for a processor. */
static int show_schedstat(const struct pseudo *p, struct buffer *out)
{
	AUTO(task) t = task_get(p->subject);
	uint64_t run_ns = cpu_time_total(task_cpu_time(t));
	buffer_printf(out, "%lu 0 %lu\n", run_ns, t->caller.sleeper.sleeps + 1);
	return 0;
}

static int show_sched(const struct pseudo *p, struct buffer *out)
{
	enum { DEFAULT_PRIORITY = 120 };
	AUTO(task) t = task_get(p->subject);
	uint64_t run_ns = cpu_time_total(task_cpu_time(t));
	if (p->pid->task != t)
		return -ESRCH;
	buffer_printf(out, "%s (%d, #threads: %zu)\n", t->comm, pid_nr(p->pid, shown_ns(p)),
		      thread_count(t->process));
	buffer_printf(out, "-------------------------------------------------------------------\n");
	buffer_printf(out, "%-45s:%14llu.%06llu\n", "se.sum_exec_runtime", run_ns / NS_PER_MS,
		      run_ns % NS_PER_MS);
	const struct {
		const char *name;
		int64_t value;
	} lines[] = {
		{ "nr_switches", (int64_t)t->caller.sleeper.sleeps },
		{ "nr_voluntary_switches", (int64_t)t->caller.sleeper.sleeps },
		{ "nr_involuntary_switches" },
		{ "policy", t->sched.policy },
		{ "prio", policy_realtime(t->sched.policy) ? REALTIME_PRIORITY_MAX - t->sched.priority
							   : DEFAULT_PRIORITY + t->sched.nice },
	};
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		buffer_printf(out, "%-45s:%21ld\n", lines[i].name, lines[i].value);
	return 0;
}

/* The old scale of oom_score_adj, from -17 to 15. */
enum { OOM_ADJ_DISABLE = -17, OOM_ADJ_MAX = 15 };

static int show_oom_adj(const struct pseudo *p, struct buffer *out)
{
	int adjustment = ((const struct task *)p->subject)->process->oom_score_adj;
	buffer_printf(out, "%d\n", MIN(adjustment * -OOM_ADJ_DISABLE / OOM_SCORE_ADJ_MAX, OOM_ADJ_MAX));
	return 0;
}

static int store_oom_adj(const struct pseudo *p, const char *text, size_t size)
{
	long value;
	if (pseudo_parse_long(text, OOM_ADJ_DISABLE, OOM_ADJ_MAX, &value))
		return -EINVAL;
	return set_oom_score_adj(p, value == OOM_ADJ_MAX ? OOM_SCORE_ADJ_MAX
							 : value * OOM_SCORE_ADJ_MAX / -OOM_ADJ_DISABLE);
}

static int show_personality(const struct pseudo *p, struct buffer *out)
{
	const struct task *t = p->subject;
	buffer_printf(out, "%08x\n", t->personality);
	return 0;
}

static bool may_touch_slack(const struct pseudo *p)
{
	const struct task *t = p->subject;
	return t == reader_of(p) || capable_in(p->caller->cred, t->caller.cred->ns, CAP_SYS_NICE);
}

static int show_timer_slack(const struct pseudo *p, struct buffer *out)
{
	const struct task *t = p->subject;
	buffer_printf(out, "%lu\n", t->sched.timer_slack_ns);
	return may_touch_slack(p) ? 0 : -EPERM;
}

static int store_timer_slack(const struct pseudo *p, const char *text, size_t size)
{
	struct task *t = p->subject;
	long value;
	int err = pseudo_parse_long(text, 0, LONG_MAX, &value) ?: may_touch_slack(p) ? 0 : -EPERM;
	if (!err)
		t->sched.timer_slack_ns = (uint64_t)value ?: t->sched.default_timer_slack_ns;
	return err;
}

/* A leader that has exited stays for as long as its process does. */
static bool advance_thread(struct pseudo *p)
{
	const struct process *process = ((const struct task *)p->subject)->process;
	struct pid *exact = pid_find(shown_ns(p), (pid_t)p->number);
	if (exact && exact->task && exact->task->process == process) {
		p->pid = exact;
		return true;
	}
	uint64_t lowest = pid_nr(process->pid, shown_ns(p));
	p->pid = process->pid;
	if (lowest < p->number)
		lowest = UINT64_MAX;
	list_for_each(t, &process->tasks, struct task, process_link) {
		uint64_t tid = pid_nr(t->caller.tid, shown_ns(p));
		if (tid >= p->number && tid < lowest) {
			lowest = tid;
			p->pid = t->caller.tid;
		}
	}
	p->number = lowest;
	return lowest != UINT64_MAX;
}

/* Programs count threads by this directory's links. */
static void refresh_task_directory(const struct pseudo *p, struct inode *inode)
{
	inode->nlink = 2 + thread_count(((const struct task *)p->subject)->process);
}

/* Each child is listed under the thread that made it. */
static int show_children(const struct pseudo *p, struct buffer *out)
{
	const struct task *t = p->subject;
	list_for_each(child, &t->process->children, struct process, sibling)
		if (process_parent_thread(child) == t)
			buffer_printf(out, "%d ", pid_nr(child->pid, shown_ns(p)));
	return 0;
}

static void *find_net(const struct pseudo *p)
{
	return p->pid->task ? p->pid->task->ns.net : NULL;
}

static const struct pseudo_scope net_scope = { find_net };

/* clang-format off */
#define TASK_LINK(name, which) \
	PSEUDO_LINK(name, .guarded = true, .show = task_link_show, .follow = task_link_follow, .arg = which)

#define COMMON_NODES \
	TASK_LINK("cwd", LINK_CWD), \
	TASK_LINK("exe", LINK_EXE), \
	TASK_LINK("root", LINK_ROOT), \
	{ "fd", S_IFDIR | 0500, fd_nodes, .guarded = true, .refresh = fd_directory_refresh }, \
	PSEUDO_DIR("fdinfo", fdinfo_nodes, .guarded = true), \
	PSEUDO_DIR("net", net_nodes, &net_scope), \
	{ "ns", S_IFDIR | 0511, ns_nodes }, \
	{ "auxv", S_IFREG | 0400, .guarded = true, .show = auxv_show }, \
	{ "environ", S_IFREG | 0400, .guarded = true, .show = environ_show }, \
	{ "mem", S_IFREG | 0600, .guarded = true, .open = mem_open }, \
	{ "personality", S_IFREG | 0400, .guarded = true, .show = show_personality }, \
	{ "timerslack_ns", S_IFREG | 0666, .show = show_timer_slack, .store = store_timer_slack }, \
	PSEUDO_FILE("cmdline", cmdline_show), \
	PSEUDO_FILE("limits", limits_show), \
	PSEUDO_FILE("maps", maps_show, .guarded = true), \
	PSEUDO_FILE("mountinfo", NULL, .open = open_mounts, .arg = true), \
	PSEUDO_FILE("mounts", NULL, .open = open_mounts), \
	PSEUDO_FILE("numa_maps", numa_maps_show, .guarded = true), \
	PSEUDO_FILE("oom_score", show_oom_score), \
	PSEUDO_FILE("smaps", smaps_show, .guarded = true), \
	PSEUDO_FILE("smaps_rollup", smaps_rollup_show, .guarded = true), \
	PSEUDO_FILE("statm", statm_show), \
	PSEUDO_FILE("status", status_show), \
	PSEUDO_SETTING("comm", show_comm, store_comm), \
	PSEUDO_SETTING("gid_map", id_map_show, id_map_store, .arg = CAP_SETGID), \
	PSEUDO_SETTING("oom_score_adj", show_oom_score_adj, store_oom_score_adj), \
	PSEUDO_SETTING("setgroups", setgroups_show, setgroups_store), \
	PSEUDO_SETTING("uid_map", id_map_show, id_map_store, .arg = CAP_SETUID), \
	PSEUDO_TEXT("cgroup", "0::/\n"), \
	PSEUDO_TEXT("cpuset", "/\n"), \
	PSEUDO_TEXT("loginuid", "4294967295"), \
	PSEUDO_TEXT("sessionid", "4294967295"), \
	PSEUDO_FILE("schedstat", show_schedstat), \
	PSEUDO_SETTING("oom_adj", show_oom_adj, store_oom_adj), \
	{ "clear_refs", S_IFREG | 0200, .text = "", .store = store_clear_refs }, \
	{ "syscall", S_IFREG | 0400, .guarded = true, .show = syscall_show }, \
	PSEUDO_FILE("sched", show_sched), \
	PSEUDO_FILE("wchan", wchan_show)
/* clang-format on */

static const struct pseudo_node thread_nodes[] = {
	COMMON_NODES,
	PSEUDO_FILE("children", show_children),
	{ "io", S_IFREG | 0400, .guarded = true, .show = show_io },
	PSEUDO_FILE("stat", stat_show),
	{ 0 },
};

static const struct pseudo_node threads[] = {
	PSEUDO_DIR("", thread_nodes, .advance = advance_thread),
	{ 0 },
};

const struct pseudo_node process_nodes[] = {
	COMMON_NODES,
	PSEUDO_SETTING("coredump_filter", show_core_filter, store_core_filter),
	{ "io", S_IFREG | 0400, .guarded = true, .show = show_io, .arg = true },
	{ "map_files", S_IFDIR | 0500, map_file_nodes, .guarded = true },
	PSEUDO_FILE("stat", stat_show, .arg = true),
	PSEUDO_FILE("timens_offsets", show_time_offsets),
	PSEUDO_DIR("task", threads, .refresh = refresh_task_directory),
	{ 0 },
};

struct pid *procfs_directory_pid(struct caller *c, const struct file *f)
{
	struct pseudo p;
	if (f->inode->fs->type != &procfs_type)
		return NULL;
	pseudo_of_file(c, f, &p);
	return p.node->children == process_nodes ? p.pid : NULL;
}
