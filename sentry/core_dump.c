/* Gathers the threads of a dying process, and writes its memory to an ELF core file. */
#include "sentry/core_dump.h"

#include <elf.h>
#include <sys/mman.h>
#include <sys/procfs.h>

#include "common/heap.h"
#include "fs/inode.h"
#include "fs/vfs.h"
#include "sentry/lifecycle.h"
#include "sentry/mm.h"

#define SIGNALS_DUMPING                                                                         \
	(SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGABRT) | \
	 SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGSYS) |   \
	 SIGNAL_BIT(SIGXCPU) | SIGNAL_BIT(SIGXFSZ))

enum { CHUNK_BYTES = 256 << 10, GATHER_POLL_MS = 10 };

/* It lives on the stack of the task that writes the file. */
struct core_dump {
	struct task *writer;
	size_t joined;
	struct wait_queue finished;
};

struct output {
	struct task *task;
	struct file *file;
	uint64_t room; /* what RLIMIT_CORE still allows. Holes are free. */
};

bool core_dump_due(const struct task *t, int signo)
{
	return SIGNAL_BIT(signo) & SIGNALS_DUMPING &&
	       t->process->rlimits[RLIMIT_CORE].rlim_cur >= PAGE_BYTES && t->mm && t->mm->dumpable;
}

void core_dump_join(struct task *t)
{
	struct process *p = t->process;
	uint64_t number = t->regs.syscall_number;
	if (t->context && context_in_fast_path(t->context))
		context_complete(t->context, &t->regs);
	t->regs.syscall_number = number;
	if (!p->core_dump)
		return;
	p->core_dump->joined++;
	sleeper_wake(&p->core_dump->writer->caller.sleeper);
	while (p->core_dump)
		wait_uninterruptible(&p->core_dump->finished);
}

/* A thread that was already on its way out does not join, and wakes nobody as it goes. */
static bool gather_threads(struct task *t, const struct core_dump *dump)
{
	list_for_each(other, &t->process->tasks, struct task, process_link)
		if (other != t)
			task_kill(other);
	while (dump->joined + 1 < t->process->task_count && !t->caller.killed)
		sleeper_sleep(&t->caller.sleeper, deadline_after(GATHER_POLL_MS * NS_PER_MS));
	return !t->caller.killed;
}

/* How many bytes of a mapping go in the file. */
static uint64_t dumped_size(const struct vma *v, uint32_t filter)
{
	uint64_t size = v->end - vma_start(v);
	bool named = v->file && v->file->inode->nlink;
	if (v->flags & VMA_DONT_DUMP || v->prot == PROT_NONE)
		return 0;
	if (v->flags & VMA_SHARED)
		return filter & (named ? CORE_SHARED_FILES : CORE_SHARED_MEMORY) ? size : 0;
	if (filter & CORE_PRIVATE_MEMORY && (!v->file || v->flags & VMA_ALTERED))
		return size;
	if (v->file && filter & CORE_PRIVATE_FILES)
		return size;
	return v->file && !v->offset && filter & CORE_ELF_HEADERS ? PAGE_BYTES : 0;
}

static void add_segment(const struct vma *v, uint64_t size, struct buffer *table)
{
	const Elf64_Phdr segment = {
		.p_type = PT_LOAD,
		.p_flags = (v->prot & PROT_READ ? PF_R : 0) | (v->prot & PROT_WRITE ? PF_W : 0) |
			   (v->prot & PROT_EXEC ? PF_X : 0),
		.p_vaddr = vma_start(v),
		.p_filesz = size,
		.p_memsz = v->end - vma_start(v),
		.p_align = PAGE_BYTES,
	};
	buffer_append(table, &segment, sizeof segment);
}

/* The table of segments: the notes, each mapping, and the vDSO. Their offsets are yet to be filled in. */
static void list_segments(const struct task *t, size_t notes_size, struct buffer *table)
{
	const struct platform_info *info = platform_info(t->kernel->platform);
	buffer_append(table, &(Elf64_Phdr){ PT_NOTE, .p_filesz = notes_size, .p_align = 4 },
		      sizeof(Elf64_Phdr));
	tree_for_each(v, &t->mm->vmas, struct vma, node)
		add_segment(v, dumped_size(v, core_filter(t->process)), table);
	const struct vma vdso = { .node.key = info->vdso,
				  .end = info->vdso + page_up(info->vdso_size),
				  .prot = PROT_READ | PROT_EXEC };
	add_segment(&vdso, page_up(info->vdso_size), table);
}

static bool put(struct output *out, const void *data, size_t size, uint64_t offset)
{
	if (size > out->room)
		return false;
	out->room -= size;
	return file_write(&out->task->caller, out->file, data, size, (off_t)offset) == (ssize_t)size;
}

static bool is_blank(const char *page)
{
	return !page[0] && !memcmp(page, page + 1, PAGE_BYTES - 1);
}

/* Writes each run of pages that are not all zero. */
static bool put_sparse(struct output *out, const char *pages, size_t size, uint64_t offset)
{
	for (size_t start = 0, end = 0; start < size; start = end += PAGE_BYTES) {
		while (end < size && !is_blank(pages + end))
			end += PAGE_BYTES;
		if (end > start && !put(out, pages + start, end - start, offset + start))
			return false;
	}
	return true;
}

/* What cannot be read, such as the pages past the end of a file, is left as a hole. */
static bool put_segment(struct output *out, const Elf64_Phdr *segment, char *chunk)
{
	struct task *t = out->task;
	for (uint64_t at = 0; at < segment->p_filesz; at += CHUNK_BYTES) {
		size_t size = mm_read(t->mm, chunk, gaddr(segment->p_vaddr + at),
				      MIN(segment->p_filesz - at, CHUNK_BYTES));
		memset(chunk + size, 0, page_up(size) - size);
		if (t->caller.killed || !put_sparse(out, chunk, page_up(size), segment->p_offset + at))
			return false;
	}
	return true;
}

static void read_arguments(struct mm *mm, char text[ELF_PRARGSZ])
{
	size_t size = MIN(mm->layout.arg_end - mm->layout.arg_start, ELF_PRARGSZ - 1);
	size = mm_read(mm, text, gaddr(mm->layout.arg_start), size);
	text[size] = '\0';
	for (size_t i = 0; i + 1 < size; i++)
		if (!text[i])
			text[i] = ' ';
}

static bool write_core(struct output *out, const siginfo_t *info)
{
	struct task *t = out->task;
	char arguments[ELF_PRARGSZ];
	read_arguments(t->mm, arguments);
	AUTO_BUFFER notes = { 0 };
	AUTO_BUFFER table = { 0 };
	AUTO_FREE char *chunk = kalloc_raw(CHUNK_BYTES);
	core_notes(t, info, arguments, &notes);
	list_segments(t, notes.size, &table);
	size_t count = table.size / sizeof(Elf64_Phdr);
	if (notes.failed || table.failed || !chunk || count >= PN_XNUM)
		return false;
	const Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		.e_type = ET_CORE,
		.e_machine = MACHINE_ELF,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof header,
		.e_ehsize = sizeof header,
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = count,
	};
	Elf64_Phdr *segments = (Elf64_Phdr *)table.data;
	uint64_t end = sizeof header + table.size;
	for (size_t i = 0; i < count; i++) {
		segments[i].p_offset = end;
		end = page_up(end + segments[i].p_filesz);
	}
	bool whole = put(out, &header, sizeof header, 0) && put(out, segments, table.size, sizeof header) &&
		     put(out, notes.data, notes.size, segments->p_offset);
	for (size_t i = 1; whole && i < count; i++)
		whole = put_segment(out, &segments[i], chunk);
	if (whole)
		file_truncate(&t->caller, out->file, (off_t)end);
	return !t->caller.killed; /* as in Linux, a file that a limit has cut short counts */
}

/* An older file is replaced and never written through, as it could be a link to something else. */
static bool dump_to_file(struct task *t, const siginfo_t *info)
{
	const struct pathname name = { t->fs, .text = "core" };
	AUTO(file) f = NULL;
	vfs_unlink(&t->caller, &name);
	if (vfs_open(&t->caller, &name, O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW, S_IRUSR | S_IWUSR, &f))
		return false;
	return write_core(&(struct output){ t, f, t->process->rlimits[RLIMIT_CORE].rlim_cur }, info);
}

bool core_dump(struct task *t, const siginfo_t *info)
{
	struct core_dump dump = { t };
	task_complete_regs(t);
	if (t->caller.killed)
		return false;
	t->process->core_dump = &dump;
	t->blocked = ~SIGNALS_UNBLOCKABLE; /* only SIGKILL cuts it short */
	t->caller.interrupted = false;
	bool dumped = gather_threads(t, &dump) && dump_to_file(t, info);
	t->process->core_dump = NULL;
	wait_wake(&dump.finished, 0);
	return dumped;
}
