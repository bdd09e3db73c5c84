/* /proc/PID/stat, statm, status and limits: a task's state, for programs such as ps. */
#include <sys/personality.h>

#include "fs/mount.h"
#include "sentry/cache/cache.h"
#include "sentry/procfs/procfs.h"
#include "sentry/seccomp.h"
#include "sentry/terminal.h"
#include "sentry/usage.h"

/* In bytes. */
struct sizes {
	uint64_t total, locked, data, stack, program, libraries, resident, resident_peak, total_peak;
	struct resident parts;
};

/* May drop the kernel lock. All is zero for a task with no address space. */
static struct sizes measure(const struct task *t)
{
	AUTO(mm) mm = task_get_mm(t);
	if (!mm)
		return (struct sizes){ 0 };
	struct sizes sizes = { .parts = mm_resident(mm) };
	sizes.resident = sizes.parts.anon_bytes + sizes.parts.file_bytes;
	sizes.resident_peak = mm->paging.own.peak_bytes;
	sizes.total_peak = mm->paging.mapped_peak_bytes;
	tree_for_each(v, &mm->vmas, struct vma, node) {
		uint64_t size = v->end - vma_start(v);
		sizes.total += size;
		sizes.locked += v->flags & VMA_LOCKED ? size : 0;
		if (v->flags & VMA_STACK)
			sizes.stack += size;
		else if (v->prot & PROT_WRITE)
			sizes.data += v->flags & VMA_SHARED ? 0 : size;
		else if (v->prot & PROT_EXEC)
			*(v->file && mm->exe && v->file->inode == mm->exe->inode ? &sizes.program
										 : &sizes.libraries) += size;
	}
	return sizes;
}

struct dispositions {
	sigmask_t ignored, caught;
};

static struct dispositions dispositions_of(const struct process *process)
{
	struct dispositions d = { 0 };
	cache_recall_signals(process);
	for (int signo = 1; process->sighand && signo <= SIGNAL_MAX; signo++) {
		uint64_t handler = process->sighand->actions[signo].handler;
		if (handler != ABI_SIG_DFL)
			*(handler == ABI_SIG_IGN ? &d.ignored : &d.caught) |= SIGNAL_BIT(signo);
	}
	return d;
}

static pid_t parent_nr(const struct pseudo *p, const struct process *process)
{
	return process->parent ? pid_nr(process->parent->pid, shown_ns(p)) : 0;
}

static int priority_of(const struct sched *s)
{
	if (s->policy == SCHED_DEADLINE)
		return -REALTIME_PRIORITY_MAX - 2;
	return policy_realtime(s->policy) ? -1 - s->priority : s->nice - NICE_MIN;
}

/* Those of Linux's PF_ flags that programs look at. */
static uint32_t flags_of(const struct task *t)
{
	enum { EXITING = 0x4, FORKED_WITHOUT_EXEC = 0x40, RANDOMIZED = 0x400000 };
	bool forked = !t->process->has_execed || t != t->process->leader;
	return (t->exited ? EXITING : 0) | (forked ? FORKED_WITHOUT_EXEC : 0) |
	       (t->personality & ADDR_NO_RANDOMIZE ? 0 : RANDOMIZED);
}

int stat_show(const struct pseudo *p, struct buffer *out)
{
	const sigmask_t standard = SIGNAL_BIT(SIGNAL_FIRST_REALTIME) - 1;
	AUTO(task) t = task_get(p->subject);
	struct process *process = t->process;
	struct cpu_time time = p->node->arg ? process_cpu_time(process) : task_cpu_time(t);
	struct sizes sizes = measure(t);
	if (p->pid->task != t)
		return -ESRCH;
	bool trusted = task_may_inspect(reader_of(p), t);
	const struct mm_layout layout = t->mm && trusted ? t->mm->layout : (struct mm_layout){ 0 };
	struct dispositions d = dispositions_of(process);
	struct pid_ns *ns = shown_ns(p);
	pid_t tid = pid_nr(t->caller.tid, ns);
	struct pid *foreground = terminal_foreground(process);

	buffer_printf(out, "%d (%s) %c %d %d %d %u %d %u ", tid, t->comm, task_state(t),
		      parent_nr(p, process), pid_nr(process->group, ns), pid_nr(process->session, ns),
		      (uint32_t)terminal_device(process), foreground ? pid_nr(foreground, ns) : -1,
		      flags_of(t));
	struct paging own = process_paging(process), children = process->children_paging;
	buffer_printf(out, "%lu %lu %lu %lu ", own.minor_faults, children.minor_faults, own.major_faults,
		      children.major_faults);
	buffer_printf(out, "%lu %lu %lu %lu ", ns_to_ticks(time.user_ns), ns_to_ticks(time.system_ns),
		      ns_to_ticks(process->children_time.user_ns),
		      ns_to_ticks(process->children_time.system_ns));
	buffer_printf(out, "%d %d %zu 0 %lu ", priority_of(&t->sched), t->sched.nice, thread_count(process),
		      ns_to_ticks(t->start_ns + suspended_ns()));
	buffer_printf(out, "%lu %lu %lu %lu %lu %lu 0 0 ", sizes.total, sizes.resident / PAGE_BYTES,
		      process->rlimits[RLIMIT_RSS].rlim_cur, layout.code_start, layout.code_end,
		      layout.stack_start);
	buffer_printf(out, "%lu %lu %lu %lu %d 0 0 ", t->signals.pending & standard, t->blocked & standard,
		      d.ignored & standard, d.caught & standard, trusted && task_state(t) != 'R');
	buffer_printf(out, "%d %d %d %d 0 0 0 ", t == process->leader ? process->exit_signal : -1,
		      sched_cpu(&t->sched, tid), t->sched.priority, t->sched.policy);
	buffer_printf(out, "%lu %lu %lu %lu %lu %lu %lu %d\n", layout.data_start, layout.data_end,
		      layout.brk_start, layout.arg_start, layout.arg_end, layout.env_start, layout.env_end,
		      trusted && process->zombie ? process->exit_status : 0);
	return 0;
}

int statm_show(const struct pseudo *p, struct buffer *out)
{
	struct sizes s = measure(p->subject);
	buffer_printf(out, "%lu %lu %lu %lu 0 %lu 0\n", s.total / PAGE_BYTES, s.resident / PAGE_BYTES,
		      s.parts.file_bytes / PAGE_BYTES, s.program / PAGE_BYTES,
		      (s.data + s.stack) / PAGE_BYTES);
	return 0;
}

static const char *state_name(char state)
{
	switch (state) {
	case 'R':
		return "running";
	case 'T':
		return "stopped";
	case 't':
		return "tracing stop";
	case 'Z':
		return "zombie";
	default:
		return "sleeping";
	}
}

static void print_name(const struct task *t, struct buffer *out)
{
	buffer_printf(out, "Name:\t");
	for (const char *c = t->comm; *c; c++) {
		if (*c == '\n' || *c == '\\')
			buffer_printf(out, "\\%c", *c == '\n' ? 'n' : *c);
		else
			buffer_append(out, c, 1);
	}
	buffer_printf(out, "\n");
}

static void print_ids(const char *name, const struct cred *viewer, const struct ids *ids,
		      uint32_t (*translate)(const struct cred *, uint32_t), struct buffer *out)
{
	buffer_printf(out, "%s:\t%u\t%u\t%u\t%u\n", name, translate(viewer, ids->real),
		      translate(viewer, ids->effective), translate(viewer, ids->saved),
		      translate(viewer, ids->fs));
}

/* Its number in each namespace, from the shown one down to the task's own. */
static void print_numbers(const struct pseudo *p, const char *name, const struct pid *pid, struct buffer *out)
{
	buffer_printf(out, "%s:", name);
	for (int depth = shown_ns(p)->depth; depth <= p->pid->depth; depth++)
		buffer_printf(out, "\t%d", pid_nr(pid, p->pid->numbers[depth].ns));
	buffer_printf(out, "\n");
}

static void print_identity(const struct pseudo *p, const struct task *t, struct buffer *out)
{
	const struct cred *cred = t->caller.cred;
	const struct process *process = t->process;
	print_name(t, out);
	if (t->fs)
		buffer_printf(out, "Umask:\t%04o\n", t->fs->umask);
	buffer_printf(out, "State:\t%c (%s)\nTgid:\t%d\nNgid:\t0\nPid:\t%d\nPPid:\t%d\nTracerPid:\t%d\n",
		      task_state(t), state_name(task_state(t)), pid_nr(process->pid, shown_ns(p)),
		      pid_nr(t->caller.tid, shown_ns(p)), parent_nr(p, process),
		      t->tracee.tracer ? pid_nr(t->tracee.tracer->pid, shown_ns(p)) : 0);
	print_ids("Uid", p->opener, &cred->uid, uid_to_guest, out);
	print_ids("Gid", p->opener, &cred->gid, gid_to_guest, out);
	buffer_printf(out, "FDSize:\t%d\nGroups:\t", t->files ? fd_table_size(t->files) : 0);
	for (size_t i = 0; i < cred->group_count; i++)
		buffer_printf(out, "%s%u", i ? " " : "", gid_to_guest(p->opener, cred->groups[i]));
	buffer_printf(out, " \n");
	print_numbers(p, "NStgid", process->pid, out);
	print_numbers(p, "NSpid", t->caller.tid, out);
	print_numbers(p, "NSpgid", process->group, out);
	print_numbers(p, "NSsid", process->session, out);
	buffer_printf(out, "Kthread:\t0\n");
}

static void print_sizes(const struct sizes *s, struct buffer *out)
{
	const struct {
		const char *name;
		uint64_t bytes;
	} lines[] = {
		{ "VmPeak", s->total_peak },
		{ "VmSize", s->total },
		{ "VmLck", s->locked },
		{ "VmPin" },
		{ "VmHWM", s->resident_peak },
		{ "VmRSS", s->resident },
		{ "RssAnon", s->parts.anon_bytes },
		{ "RssFile", s->parts.file_bytes - s->parts.shared_bytes },
		{ "RssShmem", s->parts.shared_bytes },
		{ "VmData", s->data },
		{ "VmStk", s->stack },
		{ "VmExe", s->program },
		{ "VmLib", s->libraries },
		{ "VmPTE", s->parts.table_bytes },
		{ "VmSwap", s->parts.swap_bytes },
		{ "HugetlbPages" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		buffer_printf(out, "%s:\t%8lu kB\n", lines[i].name, lines[i].bytes / KIB);
}

static void print_signals(const struct task *t, struct buffer *out)
{
	const struct process *process = t->process;
	struct dispositions d = dispositions_of(process);
	buffer_printf(out, "SigQ:\t%zu/%lu\n", process->queued_signals,
		      process->rlimits[RLIMIT_SIGPENDING].rlim_cur);
	buffer_printf(out,
		      "SigPnd:\t%016lx\nShdPnd:\t%016lx\nSigBlk:\t%016lx\nSigIgn:\t%016lx\nSigCgt:\t%016lx\n",
		      t->signals.pending, process->signals.pending, t->blocked, d.ignored, d.caught);
}

int status_show(const struct pseudo *p, struct buffer *out)
{
	AUTO(task) t = task_get(p->subject);
	struct sizes sizes = measure(t);
	if (p->pid->task != t)
		return -ESRCH;
	const struct cred *cred = t->caller.cred;
	print_identity(p, t, out);
	if (t->mm) {
		print_sizes(&sizes, out);
		buffer_printf(out, "CoreDumping:\t%d\nTHP_enabled:\t%d\n", !!t->process->core_dump,
			      !t->sched.no_huge_pages);
	}
	buffer_printf(out, "Threads:\t%zu\n", thread_count(t->process));
	print_signals(t, out);
	buffer_printf(out,
		      "CapInh:\t%016lx\nCapPrm:\t%016lx\nCapEff:\t%016lx\nCapBnd:\t%016lx\nCapAmb:\t%016lx\n",
		      cred->cap_inheritable, cred->cap_permitted, cred->cap_effective, cred->cap_bounding,
		      cred->cap_ambient);
	buffer_printf(out, "NoNewPrivs:\t%d\nSeccomp:\t%d\nSeccomp_filters:\t%zu\n", t->no_new_privs,
		      seccomp_mode(t), seccomp_mode(t) == SECCOMP_MODE_FILTER ? t->seccomp->depth : 0);
	buffer_printf(out, "Cpus_allowed:\t");
	cpu_mask_print(&t->sched.affinity, cpu_set_span(&t->kernel->config.cpus), out);
	buffer_printf(out, "Cpus_allowed_list:\t");
	cpu_list_print(&t->sched.affinity, out);
	buffer_printf(out, "Mems_allowed:\t1\nMems_allowed_list:\t0\n");
	buffer_printf(out, "voluntary_ctxt_switches:\t%lu\nnonvoluntary_ctxt_switches:\t0\n",
		      t->caller.sleeper.sleeps);
	return 0;
}

static void print_limit(rlim_t limit, struct buffer *out)
{
	if (limit == RLIM_INFINITY)
		buffer_printf(out, "%-20s ", "unlimited");
	else
		buffer_printf(out, "%-20lu ", limit);
}

int limits_show(const struct pseudo *p, struct buffer *out)
{
	static const struct {
		const char *name, *unit;
	} resources[RLIM_NLIMITS] = {
		[RLIMIT_CPU] = { "cpu time", "seconds" },
		[RLIMIT_FSIZE] = { "file size", "bytes" },
		[RLIMIT_DATA] = { "data size", "bytes" },
		[RLIMIT_STACK] = { "stack size", "bytes" },
		[RLIMIT_CORE] = { "core file size", "bytes" },
		[RLIMIT_RSS] = { "resident set", "bytes" },
		[RLIMIT_NPROC] = { "processes", "processes" },
		[RLIMIT_NOFILE] = { "open files", "files" },
		[RLIMIT_MEMLOCK] = { "locked memory", "bytes" },
		[RLIMIT_AS] = { "address space", "bytes" },
		[RLIMIT_LOCKS] = { "file locks", "locks" },
		[RLIMIT_SIGPENDING] = { "pending signals", "signals" },
		[RLIMIT_MSGQUEUE] = { "msgqueue size", "bytes" },
		[RLIMIT_NICE] = { "nice priority", "" },
		[RLIMIT_RTPRIO] = { "realtime priority", "" },
		[RLIMIT_RTTIME] = { "realtime timeout", "us" },
	};
	const struct rlimit *limits = ((const struct task *)p->subject)->process->rlimits;
	buffer_printf(out, "%-25s %-20s %-20s %-10s\n", "Limit", "Soft Limit", "Hard Limit", "Units");
	for (int i = 0; i < RLIM_NLIMITS; i++) {
		buffer_printf(out, "Max %-21s ", resources[i].name);
		print_limit(limits[i].rlim_cur, out);
		print_limit(limits[i].rlim_max, out);
		buffer_printf(out, "%-*s\n", *resources[i].unit ? 10 : 0, resources[i].unit);
	}
	return 0;
}
