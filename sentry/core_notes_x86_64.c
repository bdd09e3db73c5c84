/* The notes of a core file: each thread's registers, and the process's name, signal and mapped files. */
#include <elf.h>
#include <sys/procfs.h>

#include "fs/vfs.h"
#include "sentry/core_dump.h"
#include "sentry/cpu_time.h"
#include "sentry/mm.h"
#include "sentry/xstate_x86_64.h"

static void append_padded(struct buffer *out, const void *data, size_t size)
{
	buffer_append(out, data, size);
	buffer_extend(out, align_up(size, sizeof(Elf64_Word)) - size);
}

static void add_note(struct buffer *out, uint32_t type, const void *data, size_t size)
{
	const char *owner = type == NT_X86_XSTATE ? "LINUX" : "CORE";
	const Elf64_Nhdr header = { strlen(owner) + 1, size, type };
	buffer_append(out, &header, sizeof header);
	append_padded(out, owner, header.n_namesz);
	append_padded(out, data, size);
}

static void add_status(struct task *t, int signo, struct buffer *out)
{
	const struct process *p = t->process;
	struct cpu_time time = process_cpu_time(t->process);
	struct elf_prstatus status;
	memset(&status, 0, sizeof status);
	status.pr_info.si_signo = status.pr_cursig = (short)signo;
	status.pr_sigpend = t->signals.pending;
	status.pr_sighold = t->blocked;
	status.pr_pid = caller_pid_nr(&t->caller, t->caller.tid);
	status.pr_ppid = caller_pid_nr(&t->caller, p->parent->pid);
	status.pr_pgrp = caller_pid_nr(&t->caller, p->group);
	status.pr_sid = caller_pid_nr(&t->caller, p->session);
	status.pr_utime = timeval_from_ns(time.user_ns);
	status.pr_stime = timeval_from_ns(time.system_ns);
	status.pr_fpvalid = !!t->context;
	static_assert(sizeof status.pr_reg == sizeof t->regs, "the same layout");
	memcpy(status.pr_reg, &t->regs, sizeof t->regs);
	add_note(out, NT_PRSTATUS, &status, sizeof status);
}

/* A thread that waits for its vfork child has lent its context out. */
static void add_floating_point(const struct task *t, struct buffer *out)
{
	struct fpu state __attribute__((uninitialized));
	if (!t->context)
		return;
	xstate_get(t->context, &state);
	add_note(out, NT_PRFPREG, &state, FPU_LEGACY_BYTES);
	if (xstate_size())
		add_note(out, NT_X86_XSTATE, &state, xstate_size());
}

static void add_identity(const struct task *t, const char *arguments, struct buffer *out)
{
	const struct process *p = t->process;
	const struct cred *cred = t->caller.cred;
	struct elf_prpsinfo info;
	memset(&info, 0, sizeof info);
	info.pr_sname = 'R';
	info.pr_nice = (char)t->sched.nice;
	info.pr_uid = uid_to_guest(cred, cred->uid.real);
	info.pr_gid = gid_to_guest(cred, cred->gid.real);
	info.pr_pid = caller_pid_nr(&t->caller, p->pid);
	info.pr_ppid = caller_pid_nr(&t->caller, p->parent->pid);
	info.pr_pgrp = caller_pid_nr(&t->caller, p->group);
	info.pr_sid = caller_pid_nr(&t->caller, p->session);
	memcpy(info.pr_fname, p->leader->comm, sizeof info.pr_fname);
	memcpy(info.pr_psargs, arguments, strnlen(arguments, sizeof info.pr_psargs - 1));
	add_note(out, NT_PRPSINFO, &info, sizeof info);
}

/* As in Linux, a list that would be very long is left out. */
static void add_files(const struct task *t, struct buffer *out)
{
	enum { NAMES_MAX = 4 << 20 };
	AUTO_BUFFER list = { 0 };
	AUTO_BUFFER names = { 0 };
	uint64_t header[] = { 0, PAGE_BYTES };
	buffer_extend(&list, sizeof header);
	tree_for_each(v, &t->mm->vmas, struct vma, node) {
		if (!v->file)
			continue;
		const uint64_t range[] = { vma_start(v), v->end, v->offset / PAGE_BYTES };
		buffer_append(&list, range, sizeof range);
		file_print_name(v->file, &t->fs->root, &names);
		buffer_extend(&names, 1);
		if (names.size > NAMES_MAX)
			return;
		header[0]++;
	}
	buffer_append(&list, names.data, names.size);
	if (list.failed || names.failed)
		return;
	memcpy(list.data, header, sizeof header);
	add_note(out, NT_FILE, list.data, list.size);
}

void core_notes(struct task *t, const siginfo_t *info, const char *arguments, struct buffer *out)
{
	add_status(t, info->si_signo, out);
	add_identity(t, arguments, out);
	add_note(out, NT_SIGINFO, info, sizeof *info);
	add_note(out, NT_AUXV, t->mm->layout.auxv, sizeof t->mm->layout.auxv);
	add_files(t, out);
	add_floating_point(t, out);
	list_for_each(other, &t->process->tasks, struct task, process_link) {
		if (other == t)
			continue;
		add_status(other, info->si_signo, out);
		add_floating_point(other, out);
	}
}
