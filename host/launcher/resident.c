/* Reads the stubs' figures, and binds their threads to processors. A pid from the sentry is only ever
 * compared with those of its own children. */

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>

#include "host/alloc.h"
#include "host/launcher/services.h"
#include "host/proc.h"

enum { KIB = 1024, CACHED_PIDS = 65536, STAT_FAULTS_FIELD = 10 };

/* The pid by which the sentry knows a process, or 0 if it is not a stub of this sandbox. */
static pid_t jailed_pid(const struct launcher *l, const struct file_text *status)
{
	return proc_field(status, "\nPPid:") == (uint64_t)l->sentry ? (pid_t)proc_field(status, "\nNSpid:")
								    : 0;
}

/* Gives the host's pid of a stub and its status, or 0. The newest come first, since they are the ones that
 * the cache lacks. */
static pid_t find_stub(struct launcher *l, pid_t wanted, struct file_text *status)
{
	if (wanted <= 0)
		return 0;
	if (!l->stub_pids)
		l->stub_pids = must_have(calloc(CACHED_PIDS, sizeof *l->stub_pids));
	pid_t found = l->stub_pids[wanted % CACHED_PIDS];
	*status = proc_text_of(found, "status");
	if (jailed_pid(l, status) == wanted)
		return found;
	size_t count;
	pid_t *stubs = proc_children_of(l->sentry, &count);
	for (found = 0; count-- && !found;) {
		*status = proc_text_of(stubs[count], "status");
		pid_t pid = jailed_pid(l, status);
		l->stub_pids[pid % CACHED_PIDS] = stubs[count];
		found = pid == wanted ? stubs[count] : 0;
	}
	free(stubs);
	return found;
}

static void add_sizes(struct message_resident *sum, const struct file_text *status)
{
	uint64_t shared_bytes = proc_field(status, "\nRssShmem:") * KIB;
	sum->anon_bytes += proc_field(status, "\nRssAnon:") * KIB;
	sum->file_bytes += proc_field(status, "\nRssFile:") * KIB + shared_bytes;
	sum->shared_bytes += shared_bytes;
	sum->peak_bytes += proc_field(status, "\nVmHWM:") * KIB;
	sum->table_bytes += proc_field(status, "\nVmPTE:") * KIB;
	sum->swap_bytes += proc_field(status, "\nVmSwap:") * KIB;
}

/* Each count in a stat file is followed by that of the children which have been reaped. */
static void add_faults(struct message_resident *sum, pid_t pid, bool of_reaped)
{
	struct file_text stat = proc_text_of(pid, "stat");
	sum->minor_faults += strtoull(proc_stat_field(&stat, STAT_FAULTS_FIELD + of_reaped), NULL, 10);
	sum->major_faults += strtoull(proc_stat_field(&stat, STAT_FAULTS_FIELD + 2 + of_reaped), NULL, 10);
}

static void add_all_stubs(const struct launcher *l, bool with_faults, struct message_resident *sum)
{
	if (with_faults)
		add_faults(sum, l->sentry, true);
	size_t count;
	pid_t *stubs = proc_children_of(l->sentry, &count);
	while (count--) {
		struct file_text status = proc_text_of(stubs[count], "status");
		add_sizes(sum, &status);
		if (with_faults)
			add_faults(sum, stubs[count], false);
	}
	free(stubs);
}

int64_t serve_resident(struct launcher *l, struct message *request, struct message *reply)
{
	if (!request->resident.pid) {
		add_all_stubs(l, request->resident.with_faults, &reply->resident);
		return 0;
	}
	struct file_text status;
	pid_t stub = find_stub(l, request->resident.pid, &status);
	if (!stub)
		return 0;
	reply->resident.pid = request->resident.pid;
	add_sizes(&reply->resident, &status);
	add_faults(&reply->resident, stub, false);
	return 0;
}

/* Returns a descriptor, or a negative errno. */
static int open_in_stub(struct launcher *l, pid_t wanted, const char *name, pid_t *stub)
{
	struct file_text status;
	*stub = find_stub(l, wanted, &status);
	if (!*stub)
		return -ESRCH;
	char path[64];
	snprintf(path, sizeof path, "/proc/%d/%s", *stub, name);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

/* The host walks the page tables as the file is read, which is slow, so the sentry does the reading. */
int64_t serve_mappings(struct launcher *l, struct message *request, struct message *reply)
{
	pid_t stub;
	reply->fd = open_in_stub(l, request->resident.pid, "smaps", &stub);
	reply->has_fd = reply->fd >= 0;
	return MIN(reply->fd, 0);
}

/* The host's id of the thread that the sentry knows as `wanted`, or 0. `tasks` is the stub's list of them. */
static pid_t find_thread(pid_t stub, int tasks, pid_t wanted)
{
	_Alignas(struct dirent64) char entries[4096];
	for (ssize_t size; (size = getdents64(tasks, entries, sizeof entries)) > 0;) {
		for (ssize_t at = 0; at < size; at += ((struct dirent64 *)(entries + at))->d_reclen) {
			pid_t tid = (pid_t)strtol(((struct dirent64 *)(entries + at))->d_name, NULL, 10);
			char name[32];
			snprintf(name, sizeof name, "task/%d/status", tid);
			struct file_text status = proc_text_of(stub, name);
			if (tid && proc_field(&status, "\nNSpid:") == (uint64_t)wanted)
				return tid;
		}
	}
	return 0;
}

int64_t serve_affinity(struct launcher *l, struct message *request, struct message *reply)
{
	pid_t stub;
	int tasks = open_in_stub(l, request->affinity.pid, "task", &stub);
	if (tasks < 0)
		return tasks;
	pid_t tid = find_thread(stub, tasks, request->affinity.tid);
	close(tasks);
	if (!tid)
		return -ESRCH;
	return sched_setaffinity(tid, sizeof request->affinity.cpus, &request->affinity.cpus) ? -errno : 0;
}

/* The file itself would tell a sentry that root has started where each page is in the host's memory. */
int64_t serve_pages(struct launcher *l, struct message *request, struct message *reply)
{
	enum { PRESENT = 63, SWAPPED = 62, OF_FILE = 61, ENTRIES = 2048 };
	const struct message_pages *asked = &request->pages;
	pid_t stub;
	int fd = asked->count > 8 * sizeof asked->written ? -EINVAL
							  : open_in_stub(l, asked->pid, "pagemap", &stub);
	if (fd < 0)
		return fd;
	uint64_t entries[ENTRIES], done = 0;
	while (done < asked->count) {
		size_t count = MIN(asked->count - done, ENTRIES);
		off_t at = (off_t)((asked->start / PAGE_BYTES + done) * sizeof *entries);
		if (host_pread(fd, entries, count * sizeof *entries, at, 0) !=
		    (ssize_t)(count * sizeof *entries))
			break;
		for (const uint64_t *entry = entries; entry < entries + count; entry++, done++)
			if (*entry >> SWAPPED & 1 || (*entry >> PRESENT && !(*entry >> OF_FILE & 1)))
				reply->pages.written[done / 8] |= 1 << done % 8;
	}
	close(fd);
	return done == asked->count ? 0 : -EIO;
}
