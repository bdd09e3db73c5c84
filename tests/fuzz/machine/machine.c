/* Setting a container up, and taking it down again. */
#include "tests/fuzz/machine/machine.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "common/heap.h"
#include "common/protocol/record.h"
#include "fs/state.h"
#include "net/unix/unix.h"
#include "sentry/core_dump.h"
#include "sentry/lifecycle.h"
#include "sentry/mm.h"
#include "syscalls/recorder.h"
#include "syscalls/syscalls.h"
#include "syscalls/trace.h"
#include "tests/fuzz/harness/fuzz.h"
#include "tests/fuzz/machine/host.h"
#include "tests/fuzz/machine/platform.h"

/* Each task may hold a second worker while it clones. With no more than the pool keeps, none starts or ends.
 */
enum { TASKS_MAX = 8, WORKERS = 16 };
enum { DISK_BYTES = 2 << 20, MEMORY_BYTES = 4 << 20, HEAP_BYTES = 16 << 20, HOST_FDS = 64 };

static struct machine machine;
static struct view_entry entries[16];
static struct process_spec process;
static struct run_record *record;
static int scratch, null, stored;
static uint64_t next_guest_byte;

/* As they are with no container. */
static struct kernel_config config;
static struct vfs_settings settings;
static uint64_t heap_bytes;

static void write_program(const char *path)
{
	struct {
		Elf64_Ehdr header;
		Elf64_Phdr segments[3];
	} image = {
		{ ELFMAG, ET_EXEC, EM_X86_64, .e_phoff = sizeof image.header,
		  .e_phentsize = sizeof *image.segments, .e_phnum = ARRAY_SIZE(image.segments) },
		{ { PT_LOAD, PF_R | PF_X, .p_vaddr = LOW_MEMORY_START / 2, .p_filesz = sizeof image,
		    sizeof image },
		  { PT_LOAD, PF_W, .p_vaddr = LOW_MEMORY_START,
		    .p_memsz = LOW_MEMORY_END - LOW_MEMORY_START },
		  { PT_LOAD, PF_W, .p_vaddr = HIGH_MEMORY_START,
		    .p_memsz = HIGH_MEMORY_END - HIGH_MEMORY_START } },
	};
	scratch_write(path, reader_over(&image, sizeof image));
}

static void start_workers(struct workers *pool)
{
	struct worker *workers[WORKERS];
	for (int i = 0; i < WORKERS; i++)
		workers[i] = worker_reserve(pool);
	for (int i = 0; i < WORKERS; i++)
		worker_start(workers[i], NULL);
	threads_settle();
}

void machine_prepare(void)
{
	scratch = open(".", O_PATH);
	null = open("/dev/null", O_RDWR);
	stored = memfd_create("input", MFD_ALLOW_SEALING);
	EXPECT(!ftruncate(stored, PAGE_BYTES) && !fcntl(stored, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK));
	record = mmap(NULL, sizeof *record, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	scratch_plant("lower");
	scratch_empty("bin");
	write_program("bin/sh");

	config = (struct kernel_config){ .dispatch = syscall_dispatch,
					 .trace_fd = -1,
					 .memory_bytes = 1 << 30,
					 .heap_bytes = HEAP_BYTES,
					 .disk_bytes = DISK_BYTES,
					 .file_memory_bytes = MEMORY_BYTES,
					 .host_fd_limit = HOST_FDS };
	CPU_SET(0, &config.cpus);
	threads_begin();
	EXPECT(!kernel_new(&config, &machine.kernel, &(const char *){ NULL }));
	start_workers(machine.kernel->workers);
	settings = machine.kernel->vfs->settings;
	heap_bytes = heap_quota.used;
	threads_end();
}

static struct view_entry *add_entry(enum view_kind kind, const char *path, const char *source)
{
	struct view_entry *entry = &entries[machine.view.count++];
	*entry = (struct view_entry){ kind, path, scratch, .text = source, .mode = 01777 };
	entry->host_name = kind == VIEW_MOUNT ? NULL : source;
	return entry;
}

static void describe_view(const struct machine_spec *spec)
{
	machine.view = (struct view){ entries, 0, { geteuid(), spec->uid, getegid(), spec->uid } };
	add_entry(VIEW_TMP, "/", NULL);
	add_entry(VIEW_SYSTEM, "/bin", "bin");
	add_entry(VIEW_TMP, "/tmp", NULL)->layer_root = 2;
	if (spec->has_devices) {
		add_entry(VIEW_MOUNT, "/proc", "proc");
		add_entry(VIEW_MOUNT, "/sys", "sysfs");
		add_entry(VIEW_MOUNT, "/sys/fs/cgroup", "cgroup2");
		add_entry(VIEW_MOUNT, "/dev", "devtmpfs")->options = "loop";
		add_entry(VIEW_MOUNT, "/dev/pts", "devpts");
	}
	if (spec->has_grants) {
		add_entry(VIEW_RO, "/ro", "lower");
		add_entry(VIEW_COW, "/cow", "lower")->layer_root = 1;
		add_entry(VIEW_RW, "/rw", "writable");
	}
}

static void on_failed(struct process_watcher *watcher, bool in_cwd, int err)
{
	EXPECT(!"the first process fails");
}

static void on_exited(struct process_watcher *watcher, int wait_status)
{
}

static void start_process(const struct machine_spec *spec)
{
	static const char *argv[] = { "/bin/sh", NULL }, *envp[] = { "A=b", NULL };
	static struct process_watcher watcher = { .failed = on_failed, .exited = on_exited };
	process = (struct process_spec){ argv, envp, .cwd = spec->cwd ?: "/tmp", spec->uid, spec->uid };
	for (size_t i = 0; i < ARRAY_SIZE(process.stdio); i++)
		process.stdio[i] =
			(struct host_stdio){ spec->has_devices ? dup(i ? null : stored) : -1, O_RDWR };
	lseek(stored, 0, SEEK_SET);
	AUTO(pid) pid = NULL;
	EXPECT(!container_start(machine.container, &process, &watcher, &pid));
	pid->task->process->core_filter_changes = CORE_PRIVATE_MEMORY; /* which would take long to read */
	threads_settle();
}

struct machine *machine_start(struct machine_spec spec)
{
	if (host_restart())
		scratch_plant("writable");
	platform_restart();
	threads_begin();
	next_guest_byte = LOW_MEMORY_START;

	struct kernel *k = machine.kernel;
	k->config = config;
	k->config.observer = spec.traced ? &tracer : NULL;
	k->config.trace_fd = spec.traced ? null : -1;
	if (spec.recorded)
		recorder_attach(&k->config);
	describe_view(&spec);
	EXPECT(!container_new(k, &(struct container_spec){ machine.view, "fuzz", TASKS_MAX },
			      &machine.container, &(const struct view_entry *){ NULL }));
	machine.container->record = spec.recorded ? record : NULL;
	start_process(&spec);
	return &machine;
}

void machine_stop(void)
{
	container_signal(machine.container, SIGKILL);
	threads_resume_all();
	EXPECT(machine.container->tasks.used == 1); /* or SIGKILL has left a task asleep */
}

static void free_container(struct container *c)
{
	container_end(c);
	process_reap(c->init->process);
	task_put(c->init);
	if (c->record)
		madvise(record, sizeof *record, MADV_DONTNEED);
	space_pool_put(c->pool);
	list_remove(&c->link);
	kfree(c);
}

/* A kernel keeps them for as long as it lives. */
static void close_spill_files(struct vfs *vfs)
{
	for (size_t i = 0; i < ARRAY_SIZE(vfs->storage.spill); i++) {
		struct spill_file *file = &vfs->storage.spill[i];
		if (file->size)
			descriptor_cache_free_unnamed(&vfs->descriptors, file->fd);
		*file = (struct spill_file){ 0 };
	}
}

void machine_clear(void)
{
	struct kernel *k = machine.kernel;
	struct storage *storage = &k->vfs->storage;
	unix_collect_garbage(); /* as the next socket to close would */
	free_container(steal(machine.container));
	path_put(&k->ns_files);
	k->ns_files = (struct path){ 0 };
	for (int i = 0; i < 100 && threads_skip_to_next_deadline(); i++)
		continue;
	close_spill_files(k->vfs);
	threads_end();
	if (heap_quota.used != heap_bytes)
		host_describe_blocks();
	EXPECT(heap_quota.used == heap_bytes);
	EXPECT(!loop.timers.root && !core.files_in_flight && !k->vfs->descriptors.open.used);
	EXPECT(!storage->in_memory && !storage->named);

	storage->disk_limit = DISK_BYTES;
	storage->host_bytes = 0;
	k->vfs->settings = settings;
	k->usage = (struct usage_history){ 0 };
}

struct task *machine_idle_task(unsigned tid)
{
	struct task *idle[TASKS_MAX];
	size_t count = 0;
	const struct pid_ns *ns = pid_home(machine.container->init->caller.tid);
	list_for_each(t, &machine.kernel->tasks, struct task, kernel_link) {
		if (!t->context || !context_awaits_errand(t->context))
			continue;
		if (pid_nr(t->caller.tid, ns) == (pid_t)tid)
			return t;
		idle[count++] = t;
	}
	return count ? idle[tid % count] : NULL;
}

long guest_call(int number, struct sysargs args)
{
	struct task *idle = machine_idle_task(0);
	if (!idle)
		return -EWOULDBLOCK;
	AUTO(task) t = task_get(idle);
	context_give_errand(t->context, (struct errand){ { number, .args = args } });
	threads_settle();
	return t->context && context_awaits_errand(t->context) ? (long)t->regs.rax : -EWOULDBLOCK;
}

uint64_t guest_bytes(const void *bytes, size_t size)
{
	const struct task *t = machine_idle_task(0);
	if (size > LOW_MEMORY_END - next_guest_byte)
		return 0;
	uint64_t addr = next_guest_byte;
	next_guest_byte += align_up(size, sizeof(uint64_t));
	if (t && bytes)
		mm_write(t->mm, gaddr(addr), bytes, size);
	return addr;
}

void guest_read(void *to, uint64_t from, size_t size)
{
	const struct task *t = machine_idle_task(0);
	memset(to, 0, size);
	if (t)
		mm_read(t->mm, to, gaddr(from), size);
}
