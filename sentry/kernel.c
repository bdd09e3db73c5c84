/* Starting and stopping the kernel. */
#include "common/heap.h"
#include "common/loop.h"
#include "fs/dev/dev.h"
#include "fs/negative_cache.h"
#include "fs/vfs.h"
#include "platform/stub/cache.h"
#include "sentry/cache/cache.h"
#include "sentry/filesystems.h"
#include "sentry/futex.h"
#include "sentry/lifecycle.h"

int kernel_new(const struct kernel_config *config, struct kernel **out, const char **why)
{
	core_start_loop();
	kernel_lock();
	core.cpus = config->cpus;
	core.cpu_count = CPU_COUNT(&config->cpus);
	heap_quota.limit = config->heap_bytes;
	core.output.limit = config->output_bytes;
	*why = "make the kernel's tables";
	struct kernel *k = *out = kalloc(sizeof *k);
	if (!k)
		return -ENOMEM;
	*k = (struct kernel){ .config = *config,
			      .core = &core,
			      .vfs = vfs_new(config->disk_bytes, config->file_memory_bytes,
					     config->host_fd_limit),
			      .user_ns = user_ns_new(NULL, 0),
			      .futexes = futex_table_new(),
			      .boot_ns = monotonic_now() };
	if (!k->vfs || !k->user_ns || !k->futexes || devices_register(k->vfs) || filesystems_register(k))
		return -ENOMEM;
	if (config->has_disk)
		vfs_use_disk(k->vfs);
	clock_getres(CLOCK_MONOTONIC_COARSE, &k->coarse_resolution);
	int err = platform_new(config->platform, config->host_fd_limit / 2, &k->platform, why);
	if (err)
		return err;
	struct stub_shared *shared = platform_info(k->platform)->shared;
	if (shared) {
		changes_share(shared->changes);
		negative_cache_open(k->vfs, shared->failures);
	}
	*why = "start a thread";
	k->workers = workers_new();
	return k->workers ? 0 : -EAGAIN;
}

void kernel_run_once(struct kernel *k)
{
	loop_run_once();
	cache_sweep(k);
	platform_recycle(k->platform);
	platform_reap(k->platform);
}

void kernel_halt(struct kernel *k)
{
	platform_halt(k->platform);
}
