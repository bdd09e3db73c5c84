/* /proc/PID/maps, smaps and smaps_rollup: a process's mappings and their sizes. */
#include <sys/sysmacros.h>

#include "fs/vfs.h"
#include "sentry/procfs/procfs.h"
#include "sentry/usage.h"

enum { NAME_COLUMN = 73 };

static void print_file_name(const struct pseudo *p, const struct file *f, struct buffer *out)
{
	AUTO_BUFFER name = { 0 };
	file_print_name(f, &reader_of(p)->fs->root, &name);
	out->failed |= name.failed;
	for (size_t i = 0; i < name.size; i++) {
		if (name.data[i] == '\n')
			buffer_printf(out, "\\012");
		else
			buffer_append(out, &name.data[i], 1);
	}
}

/* `label` names a mapping that has no file, and may be NULL. */
static void print_line(const struct pseudo *p, const struct vma *v, const char *label, struct buffer *out)
{
	const struct inode *inode = v->file ? v->file->inode : NULL;
	dev_t dev = inode ? inode->fs->dev : 0;
	size_t start = out->size;
	buffer_printf(out, "%08lx-%08lx %c%c%c%c %08lx %02x:%02x %lu ", vma_start(v), v->end,
		      v->prot & PROT_READ ? 'r' : '-', v->prot & PROT_WRITE ? 'w' : '-',
		      v->prot & PROT_EXEC ? 'x' : '-', v->flags & VMA_SHARED ? 's' : 'p',
		      inode ? v->offset : 0, major(dev), minor(dev), inode ? inode->ino : 0);
	if (inode || label)
		buffer_printf(out, "%*s", MAX(NAME_COLUMN - (int)(out->size - start), 1), "");
	if (inode)
		print_file_name(p, v->file, out);
	buffer_printf(out, "%s\n", !inode && label ? label : "");
}

static const char *label_of(const struct mm *mm, const struct vma *v)
{
	if (vma_start(v) < mm->layout.brk && v->end > mm->layout.brk_start)
		return "[heap]";
	return vma_start(v) <= mm->layout.stack_start && v->end >= mm->layout.stack_start ? "[stack]" : NULL;
}

/* The vDSO lies above the guest's own mappings. */
static struct vma vdso_mapping(const struct pseudo *p)
{
	const struct platform_info *info = platform_info(kernel_of(p)->platform);
	return (struct vma){ .node.key = info->vdso,
			     .end = info->vdso + info->vdso_size,
			     .prot = PROT_READ | PROT_EXEC };
}

int maps_show(const struct pseudo *p, struct buffer *out)
{
	const struct mm *mm = ((const struct task *)p->subject)->mm;
	if (!mm)
		return 0;
	tree_for_each(v, &mm->vmas, struct vma, node)
		print_line(p, v, label_of(mm, v), out);
	struct vma vdso = vdso_mapping(p);
	if (vdso.end > vma_start(&vdso))
		print_line(p, &vdso, "[vdso]", out);
	return 0;
}

static void print_sizes(struct resident resident, uint64_t locked_bytes, struct buffer *out)
{
	uint64_t total = resident.anon_bytes + resident.file_bytes;
	const struct {
		const char *name;
		uint64_t bytes;
	} lines[] = {
		{ "Rss:", total },
		{ "Pss:", total },
		{ "Shared_Clean:", resident.file_bytes },
		{ "Shared_Dirty:" },
		{ "Private_Clean:" },
		{ "Private_Dirty:", resident.anon_bytes },
		{ "Referenced:", total },
		{ "Anonymous:", resident.anon_bytes },
		{ "AnonHugePages:" },
		{ "Swap:" },
		{ "SwapPss:" },
		{ "Locked:", locked_bytes },
	};
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		buffer_printf(out, "%-16s%8lu kB\n", lines[i].name, lines[i].bytes / KIB);
}

static void print_flags(const struct vma *v, struct buffer *out)
{
	buffer_printf(out, "VmFlags: %s%s%s%smr %s%s%s%s%s%s%s\n", v->prot & PROT_READ ? "rd " : "",
		      v->prot & PROT_WRITE ? "wr " : "", v->prot & PROT_EXEC ? "ex " : "",
		      v->flags & VMA_SHARED ? "sh " : "", v->flags & VMA_MAY_WRITE ? "mw " : "",
		      v->flags & VMA_NO_EXEC ? "" : "me ", v->flags & VMA_STACK ? "gd " : "",
		      v->flags & VMA_LOCKED ? "lo " : "", v->flags & VMA_DONT_FORK ? "dc " : "",
		      v->flags & VMA_WIPE_ON_FORK ? "wf " : "", v->flags & VMA_SEALED ? "sl " : "");
}

static uint64_t accessible_bytes(const struct vma *v)
{
	return v->prot == PROT_NONE ? 0 : v->end - vma_start(v);
}

/* Only the address space's totals are known, so each mapping is given a share by its size. */
int smaps_show(const struct pseudo *p, struct buffer *out)
{
	AUTO(mm) mm = task_get_mm(p->subject);
	if (!mm)
		return 0;
	struct resident left = mm_resident(mm);
	uint64_t anon_size = 0, file_size = 0;
	tree_for_each(v, &mm->vmas, struct vma, node)
		*(v->file ? &file_size : &anon_size) += accessible_bytes(v);
	tree_for_each(v, &mm->vmas, struct vma, node) {
		uint64_t size = accessible_bytes(v), *size_left = v->file ? &file_size : &anon_size;
		uint64_t *bytes_left = v->file ? &left.file_bytes : &left.anon_bytes;
		uint64_t share = size ? page_down((double)size / (double)*size_left *
						  (double)MIN(*bytes_left, *size_left))
				      : 0;
		*bytes_left -= share;
		*size_left -= size;
		print_line(p, v, label_of(mm, v), out);
		buffer_printf(
			out,
			"Size:           %8lu kB\nKernelPageSize:        4 kB\nMMUPageSize:           4 kB\n",
			(v->end - vma_start(v)) / KIB);
		uint64_t locked = v->flags & VMA_LOCKED ? size : 0;
		share = MAX(share, locked);
		print_sizes(v->file ? (struct resident){ .file_bytes = share }
				    : (struct resident){ .anon_bytes = share },
			    locked, out);
		print_flags(v, out);
	}
	return 0;
}

int smaps_rollup_show(const struct pseudo *p, struct buffer *out)
{
	AUTO(mm) mm = task_get_mm(p->subject);
	if (!mm)
		return -ESRCH;
	struct resident resident = mm_resident(mm);
	struct vma whole = { 0 };
	uint64_t locked = 0;
	tree_for_each(v, &mm->vmas, struct vma, node) {
		whole.node.key = whole.end ? vma_start(&whole) : vma_start(v);
		whole.end = v->end;
		locked += v->flags & VMA_LOCKED ? accessible_bytes(v) : 0;
	}
	print_line(p, &whole, "[rollup]", out);
	print_sizes(resident, locked, out);
	return 0;
}
