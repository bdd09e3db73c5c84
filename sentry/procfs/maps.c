/* /proc/PID/maps, smaps, smaps_rollup and numa_maps: a process's mappings and their sizes. */
#include <linux/magic.h>
#include <linux/mempolicy.h>
#include <sys/sysmacros.h>

#include "fs/vfs.h"
#include "sentry/procfs/host_smaps.h"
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

/* Adds the pages of a mapping to `kib`, and moves `ranges` past those that end within it. The host may have
 * joined neighbours that differ only here. Then each gets a share by its size. */
static void add_pages(const struct vma *v, struct reader *ranges, uint64_t kib[PAGE_FIGURE_COUNT])
{
	struct host_range range;
	for (struct reader rest = *ranges;
	     reader_copy(&rest, &range, sizeof range) && range.start < v->end;) {
		uint64_t start = MAX(range.start, vma_start(v)), end = MIN(range.end, v->end);
		range.kib[PAGES_LOCKED] = v->flags & VMA_LOCKED ? range.kib[PAGES_PSS] : 0;
		for (size_t i = 0; start < end && i < PAGE_FIGURE_COUNT; i++)
			kib[i] += (unsigned __int128)range.kib[i] * (end - start) / (range.end - range.start);
		if (range.end <= v->end)
			*ranges = rest;
	}
}

static void print_size(const char *name, uint64_t kib, struct buffer *out)
{
	buffer_printf(out, "%-16s%8lu kB\n", name, kib);
}

static void print_sizes(const uint64_t kib[PAGE_FIGURE_COUNT], size_t from, size_t to, struct buffer *out)
{
	for (size_t i = from; i < to; i++)
		print_size(page_figure_names[i], kib[i], out);
}

static void print_flags(const struct vma *v, struct buffer *out)
{
	buffer_printf(out, "VmFlags: %s%s%s%smr %s%s%s%s%s%s%s%s%s\n", v->prot & PROT_READ ? "rd " : "",
		      v->prot & PROT_WRITE ? "wr " : "", v->prot & PROT_EXEC ? "ex " : "",
		      v->flags & VMA_SHARED ? "sh " : "", v->flags & VMA_MAY_WRITE ? "mw " : "",
		      v->flags & VMA_NO_EXEC ? "" : "me ", v->flags & VMA_SHARED ? "ms " : "",
		      v->flags & VMA_STACK ? "gd " : "", v->flags & VMA_LOCKED ? "lo " : "",
		      v->flags & VMA_DONT_FORK ? "dc " : "", v->flags & VMA_DONT_DUMP ? "dd " : "",
		      v->flags & VMA_WIPE_ON_FORK ? "wf " : "", v->flags & VMA_SEALED ? "sl " : "");
}

/* The host's figures are read first, since that drops the kernel lock. */
int smaps_show(const struct pseudo *p, struct buffer *out)
{
	AUTO(mm) mm = task_get_mm(p->subject);
	AUTO_BUFFER host = { 0 };
	if (!mm)
		return 0;
	host_smaps_read(mm, &host);
	struct reader ranges = reader_over(host.data, host.size);
	tree_for_each(v, &mm->vmas, struct vma, node) {
		uint64_t kib[PAGE_FIGURE_COUNT] = { 0 };
		add_pages(v, &ranges, kib);
		print_line(p, v, label_of(mm, v), out);
		buffer_printf(
			out,
			"Size:           %8lu kB\nKernelPageSize:        4 kB\nMMUPageSize:           4 kB\n",
			(v->end - vma_start(v)) / KIB);
		print_sizes(kib, 0, PAGE_FIGURE_COUNT, out);
		print_flags(v, out);
	}
	return host.failed ? -ENOMEM : 0;
}

struct pss_kinds {
	uint64_t anonymous, file, shared_memory;
};

/* The host gives one Pss for a mapping, so a private one of a file is split as its resident pages are. */
static void add_pss(const struct vma *v, const uint64_t kib[PAGE_FIGURE_COUNT], struct pss_kinds *sum)
{
	uint64_t anonymous = kib[PAGES_PSS];
	if (v->file && kib[PAGES_ANONYMOUS] < kib[PAGES_RSS])
		anonymous = (unsigned __int128)anonymous * kib[PAGES_ANONYMOUS] / kib[PAGES_RSS];
	sum->anonymous += anonymous;
	if (v->file && v->file->inode->fs->type->magic == TMPFS_MAGIC)
		sum->shared_memory += kib[PAGES_PSS] - anonymous;
	else
		sum->file += kib[PAGES_PSS] - anonymous;
}

int smaps_rollup_show(const struct pseudo *p, struct buffer *out)
{
	AUTO(mm) mm = task_get_mm(p->subject);
	AUTO_BUFFER host = { 0 };
	if (!mm)
		return -ESRCH;
	host_smaps_read(mm, &host);
	struct reader ranges = reader_over(host.data, host.size);
	struct vma whole = { 0 };
	uint64_t total[PAGE_FIGURE_COUNT] = { 0 };
	struct pss_kinds pss = { 0 };
	tree_for_each(v, &mm->vmas, struct vma, node) {
		uint64_t kib[PAGE_FIGURE_COUNT] = { 0 };
		whole.node.key = whole.end ? vma_start(&whole) : vma_start(v);
		whole.end = v->end;
		add_pages(v, &ranges, kib);
		add_pss(v, kib, &pss);
		for (size_t i = 0; i < PAGE_FIGURE_COUNT; i++)
			total[i] += kib[i];
	}
	print_line(p, &whole, "[rollup]", out);
	print_sizes(total, 0, PAGES_SHARED_CLEAN, out);
	print_size("Pss_Anon:", pss.anonymous, out);
	print_size("Pss_File:", pss.file, out);
	print_size("Pss_Shmem:", pss.shared_memory, out);
	print_sizes(total, PAGES_SHARED_CLEAN, PAGE_FIGURE_COUNT, out);
	return host.failed ? -ENOMEM : 0;
}

/* Linux's mpol_to_str, for the one node that the guest has. */
static void print_policy(int policy, struct buffer *out)
{
	static const char *const modes[] = {
		"default", "prefer", "bind", "interleave", "local", "prefer (many)", "weighted interleave"
	};
	unsigned mode = policy & ~MPOL_MODE_FLAGS;
	const char *separator = "=";
	buffer_printf(out, "%s", mode < ARRAY_SIZE(modes) ? modes[mode] : "unknown");
	if (policy & (MPOL_F_STATIC_NODES | MPOL_F_RELATIVE_NODES)) {
		buffer_printf(out, "=%s", policy & MPOL_F_STATIC_NODES ? "static" : "relative");
		separator = "|";
	}
	if (policy & MPOL_F_NUMA_BALANCING)
		buffer_printf(out, "%sbalancing", separator);
	if (mode != MPOL_DEFAULT && mode != MPOL_LOCAL)
		buffer_printf(out, ":0");
}

static void print_numa_name(const struct pseudo *p, const struct mm *mm, const struct vma *v,
			    struct buffer *out)
{
	const char *label = label_of(mm, v);
	if (!v->file) {
		if (label)
			buffer_printf(out, " %.*s", (int)strlen(label) - 2, label + 1);
		return;
	}
	AUTO_BUFFER name = { 0 };
	file_print_name(v->file, &reader_of(p)->fs->root, &name);
	out->failed |= name.failed;
	buffer_printf(out, " file=");
	for (size_t i = 0; i < name.size; i++)
		buffer_printf(out, strchr("\n\t= ", name.data[i]) ? "\\%03o" : "%c", name.data[i]);
}

int numa_maps_show(const struct pseudo *p, struct buffer *out)
{
	enum { PAGE_KIB = PAGE_BYTES / KIB };
	int tasks_policy = ((const struct task *)p->subject)->memory_policy;
	AUTO(mm) mm = task_get_mm(p->subject);
	AUTO_BUFFER host = { 0 };
	if (!mm)
		return 0;
	host_smaps_read(mm, &host);
	struct reader ranges = reader_over(host.data, host.size);
	tree_for_each(v, &mm->vmas, struct vma, node) {
		uint64_t kib[PAGE_FIGURE_COUNT] = { 0 };
		add_pages(v, &ranges, kib);
		uint64_t pages = kib[PAGES_RSS] / PAGE_KIB, anonymous = kib[PAGES_ANONYMOUS] / PAGE_KIB;
		buffer_printf(out, "%08lx ", vma_start(v));
		print_policy(v->policy ?: tasks_policy, out);
		print_numa_name(p, mm, v, out);
		if (anonymous)
			buffer_printf(out, " anon=%lu", anonymous);
		if (pages != anonymous)
			buffer_printf(out, " mapped=%lu", pages);
		if (pages)
			buffer_printf(out, " N0=%lu kernelpagesize_kB=%d", pages, PAGE_KIB);
		buffer_printf(out, "\n");
	}
	return host.failed ? -ENOMEM : 0;
}
