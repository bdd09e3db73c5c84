/* Address spaces in a snapshot. Each mapping is made again as mmap first made it, and its own pages are
 * mapped over that from the snapshot. So a restore costs by mappings and not by bytes, and copies share
 * pages. */
#include "sentry/snapshot/snapshot.h"

#include <sys/mman.h>

#include "base/core.h"
#include "fs/vfs.h"
#include "platform/rewrite.h"
#include "sentry/mm/restored.h"

/* A run of anonymous memory spans a gap of blank pages, and wider gaps as runs get many. */
enum { GAP_PAGES = 16, RUNS_PER_DOUBLING = 1024 };

/* As in the VmFlags of smaps, where Linux has them. */
static const struct {
	uint32_t flag;
	char name[3];
} flag_names[] = {
	{ VMA_SHARED, "sh" },	 { VMA_MAY_WRITE, "mw" }, { VMA_NO_EXEC, "nx" },      { VMA_STACK, "gd" },
	{ VMA_LOCKED, "lo" },	 { VMA_DONT_FORK, "dc" }, { VMA_WIPE_ON_FORK, "wf" }, { VMA_SEALED, "sl" },
	{ VMA_DONT_DUMP, "dd" }, { VMA_ALTERED, "al" },	  { VMA_TRAMPOLINES, "tr" },
};

static uint32_t flag_fields(struct snapshot *s, uint32_t flags)
{
	char own[3 * ARRAY_SIZE(flag_names) + 1] = "", *end = own;
	for (size_t i = 0; i < ARRAY_SIZE(flag_names); i++)
		if (flags & flag_names[i].flag)
			end = stpcpy(stpcpy(end, flag_names[i].name), " ");
	const char *text = snapshot_text(s, "flags", own);
	for (size_t i = 0; s->loading && i < ARRAY_SIZE(flag_names); i++) {
		if (strncmp(text, flag_names[i].name, 2) != 0 || text[2] != ' ')
			continue;
		flags |= flag_names[i].flag;
		text += 3;
	}
	snap_check(s, !*text, "flags");
	return flags;
}

struct run {
	uint64_t start, end, at;
};

static void run_fields(struct snapshot *s, struct run *run)
{
	SNAP(s, "start", run->start);
	SNAP(s, "end", run->end);
	run->at = snapshot_place(s, "data", run->at, run->end - run->start);
}

struct page_saver {
	struct snapshot *s;
	struct page_reader reader;
	struct run run;
	uint64_t gap_bytes, run_count;
};

static void end_run(struct page_saver *saver)
{
	SNAP_IF(saver->s, "pages", saver->run.end)
		run_fields(saver->s, &saver->run);
	saver->run_count += !!saver->run.end;
	saver->run = (struct run){ 0 };
}

static int save_pages(void *context, uint64_t addr, const char *bytes, size_t size)
{
	struct page_saver *saver = context;
	struct run *run = &saver->run;
	if (run->end && addr - run->end > saver->gap_bytes << MIN(saver->run_count / RUNS_PER_DOUBLING, 20))
		end_run(saver);
	uint64_t at = snapshot_reserve(saver->s, addr + size - (run->end ?: addr), PAGE_BYTES);
	if (!run->end)
		*run = (struct run){ addr, .at = at };
	run->end = addr + size;
	snapshot_store(saver->s, run->at + (addr - run->start), bytes, size);
	return *saver->s->error ? -EIO : 0;
}

/* This release's stub need not be the one that restores them, so saved trampolines lead to the syscall. */
static int save_trampolines(void *context, uint64_t addr, const char *bytes, size_t size)
{
	struct page_saver *saver = context;
	if (!saver->run.end)
		rewrite_bypass_stub((uint8_t *)bytes, addr);
	return save_pages(context, addr, bytes, size);
}

/* Rewritten code comes back as its file has it, unless the guest has written to it since. */
static bool needs_trampolines(const struct mm *mm)
{
	tree_for_each(v, &mm->vmas, struct vma, node)
		if (v->flags & VMA_ALTERED && v->flags & (VMA_REWRITTEN | VMA_TRAMPOLINES))
			return true;
	return false;
}

static void mapping_fields(struct snapshot *s, struct vma *v)
{
	SNAP(s, "start", v->node.key);
	SNAP(s, "end", v->end);
	SNAP_WITHIN(s, "prot", v->prot, 0, PROT_READ | PROT_WRITE | PROT_EXEC);
	v->flags = flag_fields(s, v->flags);
	SNAP(s, "policy", v->policy);
	SNAP_IF(s, "source", v->file) {
		v->file = snap_need(s, "file", file, v->file);
		SNAP_WITHIN(s, "offset", v->offset, 0, INT64_MAX);
		file_snapshot_pin(s, v->file);
	}
}

static void save_mappings(struct snapshot *s, struct mm *mm)
{
	struct page_saver saver = { s, { mm, mm_top(mm) } };
	bool with_trampolines = needs_trampolines(mm);
	SNAP_TREE(s, "mapping", v, &mm->vmas, struct vma, node) {
		struct vma shown = *v;
		bool is_trampolines = v->flags & VMA_TRAMPOLINES;
		if (is_trampolines && !with_trampolines)
			shown.prot = PROT_NONE;
		else if (is_trampolines && v->prot)
			shown.flags = VMA_MAY_WRITE;
		mapping_fields(s, &shown);
		saver.gap_bytes = v->file ? 0 : GAP_PAGES * PAGE_BYTES;
		if (!*s->error && !(v->flags & VMA_WIPE_ON_FORK) && !(shown.flags & VMA_TRAMPOLINES))
			snapshot_try(s,
				     page_reader_visit(&saver.reader, v,
						       is_trampolines ? save_trampolines : save_pages,
						       &saver),
				     "read a process's memory");
		end_run(&saver);
	}
	page_reader_free(&saver.reader);
}

/* It has no more rights to its file than mmap would give. */
static void check_mapping(struct snapshot *s, const struct mm *mm, const struct vma *v, uint64_t floor)
{
	uint64_t start = vma_start(v);
	snap_check(s, start >= floor && start < v->end && !((start | v->end | v->offset) % PAGE_BYTES),
		   "start");
	if (v->end > mm_top(mm))
		snapshot_fail(s, "this host leaves no room for its mapping at %#lx", start);
	snap_check(s, mm->vma_count < VMA_COUNT_MAX && (v->file || !(v->flags & VMA_SHARED)), "mapping");
	snap_check(s, !v->file || (v->file->readable && !(v->flags & VMA_WIPE_ON_FORK)), "source");
	bool writes = v->flags & VMA_SHARED && (v->flags & VMA_MAY_WRITE || v->prot & PROT_WRITE);
	snap_check(s, !writes || (v->file->writable && v->flags & VMA_MAY_WRITE), "source");
}

static void load_mapping(struct snapshot *s, struct mm *mm, struct vma *v, uint64_t file_id)
{
	bool mapped = v->flags & VMA_TRAMPOLINES; /* it only keeps the room */
	struct run run = { .end = vma_start(v) };
	for (uint64_t floor = run.end; snapshot_enter(s, "pages", false);
	     snapshot_leave(s), floor = run.end) {
		run_fields(s, &run);
		snap_check(s, run.start >= floor && run.start < run.end && run.end <= v->end, "pages");
		snap_check(s, !((run.start | run.end | run.at) % PAGE_BYTES), "pages");
		snap_check(s, !(v->flags & (VMA_SHARED | VMA_WIPE_ON_FORK | VMA_TRAMPOLINES)), "pages");
		if (!mapped && run.end - run.start < vma_size(v))
			snapshot_try(s, mm_request_map(s->caller, mm, v, MAP_NORESERVE), "map a file");
		mapped = true;
		struct space_file file = { s->fd, file_id, run.at, .lasting = true };
		space_map(mm->space, run.start, run.end - run.start, v->prot, MAP_PRIVATE | MAP_NORESERVE,
			  &file);
		buffer_append(&mm->restored, &(struct restored_run){ run.start, run.end },
			      sizeof(struct restored_run));
		v->flags |= VMA_RESTORED;
	}
	if (!mapped)
		snapshot_try(s, mm_request_map(s->caller, mm, v, MAP_NORESERVE), "map a file");
	mm_request_advice(mm, v);
	vma_insert(mm, snapshot_made(s, vma_copy(v, vma_start(v), vma_size(v))), vma_start(v));
}

static void load_mappings(struct snapshot *s, struct mm *mm)
{
	uint64_t file_id = unique_id();
	space_begin(mm->space);
	for (uint64_t floor = MAP_MIN_ADDR; snapshot_enter(s, "mapping", false); snapshot_leave(s)) {
		struct vma v = { 0 };
		mapping_fields(s, &v);
		check_mapping(s, mm, &v, floor);
		load_mapping(s, mm, &v, file_id);
		floor = v.end;
	}
	snapshot_try(s, space_commit(mm->space), "map a process's memory");
	snapshot_made(s, mm->restored.failed ? NULL : mm);
}

static void *create_mm(struct snapshot *s, void *object)
{
	struct mm *mm = object;
	if (s->loading)
		snapshot_try(s, mm_new(snapshot_container(s), (struct space_use){ 0 }, &mm),
			     "start a process");
	struct mm_layout *layout = &mm->layout;
	SNAP(s, "id", mm->id);
	SNAP(s, "code_start", layout->code_start);
	SNAP(s, "code_end", layout->code_end);
	SNAP(s, "data_start", layout->data_start);
	SNAP(s, "data_end", layout->data_end);
	SNAP_WITHIN(s, "brk_start", layout->brk_start, MAP_MIN_ADDR, mm_top(mm));
	SNAP_WITHIN(s, "brk", layout->brk, layout->brk_start, mm_top(mm));
	SNAP_WITHIN(s, "heap_end", layout->heap_end, 0, mm_top(mm));
	SNAP_WITHIN(s, "mmap_base", layout->mmap_base, MAP_MIN_ADDR, mm_top(mm));
	SNAP(s, "stack_start", layout->stack_start);
	SNAP(s, "arg_start", layout->arg_start);
	SNAP_WITHIN(s, "arg_end", layout->arg_end, layout->arg_start, USER_ADDRESS_END);
	SNAP(s, "env_start", layout->env_start);
	SNAP_WITHIN(s, "env_end", layout->env_end, layout->env_start, USER_ADDRESS_END);
	SNAP_ABI(s, "auxv", layout->auxv);
	SNAP(s, "dumpable", mm->dumpable);
	SNAP(s, "membarrier_registrations", mm->barriers);
	if (!s->loading)
		mm_resident(mm);
	SNAP(s, "resident_peak_bytes", mm->paging.own.peak_bytes);
	SNAP(s, "mapped_peak_bytes", mm->paging.mapped_peak_bytes);
	if (snap_flag(s, "locks_future", mm->default_flags & VMA_LOCKED))
		mm->default_flags |= VMA_LOCKED;
	return mm;
}

static void link_mm(struct snapshot *s, void *object)
{
	(s->loading ? load_mappings : save_mappings)(s, object);
}

/* A program may be open for writing through a file that does not count as a writer. */
static void finish_mm(struct snapshot *s, void *object)
{
	struct mm *mm = object;
	struct file *exe = snap_ref(s, "exe", file, mm->exe);
	if (s->loading)
		mm_set_exe(mm, exe);
	aio_snapshot(s, mm);
}

SNAPSHOT_KIND(mm, .create = create_mm, .link = link_mm, .finish = finish_mm);
