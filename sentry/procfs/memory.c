/* /proc/PID/cmdline, environ, auxv and mem: the files that show a task's memory. */
#include "common/heap.h"
#include "fs/snapshot/snapshot.h"
#include "sentry/procfs/procfs.h"

enum { STRINGS_BYTES_MAX = 8 << 20 }; /* more than exec takes */

static void append_range(struct mm *mm, uint64_t start, uint64_t end, struct buffer *out)
{
	size_t size = MIN(end - start, STRINGS_BYTES_MAX);
	char *room = buffer_extend(out, size);
	if (room && size)
		out->size -= size - mm_read(mm, room, gaddr(start), size);
}

/* A program that has overwritten the last NUL has given itself a title, which may run on into the
 * environment. */
int cmdline_show(const struct pseudo *p, struct buffer *out)
{
	AUTO(mm) mm = task_get_mm(p->subject);
	if (!mm)
		return 0;
	const struct mm_layout layout = mm->layout;
	append_range(mm, layout.arg_start, layout.arg_end, out);
	if (!out->size || !out->data[out->size - 1])
		return 0;
	if (layout.env_start == layout.arg_end)
		append_range(mm, layout.env_start, MIN(layout.env_end, layout.env_start + PAGE_BYTES), out);
	out->size = MIN(MIN(strlen(out->data) + 1, out->size), PAGE_BYTES);
	return 0;
}

int environ_show(const struct pseudo *p, struct buffer *out)
{
	AUTO(mm) mm = task_get_mm(p->subject);
	if (mm)
		append_range(mm, mm->layout.env_start, mm->layout.env_end, out);
	return 0;
}

int auxv_show(const struct pseudo *p, struct buffer *out)
{
	const struct mm *mm = ((const struct task *)p->subject)->mm;
	size_t words = 0;
	while (mm && words < AUXV_WORDS && (!words || mm->layout.auxv[words - 2]))
		words += 2;
	if (words)
		buffer_append(out, mm->layout.auxv, words * sizeof *mm->layout.auxv);
	return 0;
}

/* An open /proc/PID/mem is tied to the address space of that moment, and an exec leaves it empty. */
static ssize_t transfer(struct caller *c, struct file *f, struct io *io, bool writing)
{
	struct pseudo p;
	AUTO(mm) mm = pseudo_of_file(c, f, &p) ? NULL : task_get_mm(p.subject);
	if (!mm || mm->id != *(uint64_t *)f->data || !io->size)
		return 0;
	if (writing)
		return mm_poke(mm, gaddr(io->pos), io->buf, io->size) ?: (ssize_t)io->size;
	size_t moved = mm_read(mm, io->buf, gaddr(io->pos), io->size);
	return moved ? (ssize_t)moved : -EIO;
}

static ssize_t read_mem(struct caller *c, struct file *f, struct io *io)
{
	return transfer(c, f, io, false);
}

static ssize_t write_mem(struct caller *c, struct file *f, struct io *io)
{
	return transfer(c, f, io, true);
}

static void release_mem(struct file *f)
{
	kfree(f->data);
}

static const struct file_ops mem_ops = {
	.read = read_mem, .write = write_mem, .release = release_mem, .seekable = true
};

static int tie_to_space(struct file *f, uint64_t mm_id)
{
	f->data = kmemdup(&mm_id, sizeof mm_id);
	if (!f->data)
		return -ENOMEM;
	f->ops = &mem_ops;
	return 0;
}

int mem_open(const struct pseudo *p, struct file *f)
{
	const struct mm *mm = ((const struct task *)p->subject)->mm;
	return mm ? tie_to_space(f, mm->id) : -ESRCH;
}

static void *snapshot_mem_file(struct snapshot *s, void *object)
{
	struct file *f = file_snapshot_unopened(s, object);
	uint64_t mm_id = snap_number(s, "mm_id", *(uint64_t *)f->data);
	const struct pseudo_node *node = pseudo_node_of(f->inode);
	snap_check(s, node && node->open == mem_open, "path");
	if (s->loading)
		snapshot_try(s, tie_to_space(f, mm_id), "open a process's memory");
	return f;
}

SNAPSHOT_TYPE(file, process_memory, &mem_ops, snapshot_mem_file);
