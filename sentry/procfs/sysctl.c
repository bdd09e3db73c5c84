/* /proc/sys. An entry can be written only if this kernel acts on it. */
#include <stdlib.h>

#include "fs/inotify.h"
#include "fs/mount_tree.h"
#include "fs/tty/devpts.h"
#include "fs/vfs.h"
#include "net/namespace.h"
#include "sentry/aio.h"
#include "sentry/ipc/namespace.h"
#include "sentry/mm/vma.h"
#include "sentry/procfs/procfs.h"
#include "sentry/uts.h"

void namespace_root(const struct user_ns *ns, uid_t *uid, gid_t *gid)
{
	*uid = id_map_to_stored(&ns->uids, 0);
	*gid = id_map_to_stored(&ns->gids, 0);
	*uid = *uid == ID_NONE ? 0 : *uid;
	*gid = *gid == ID_NONE ? 0 : *gid;
}

/* Defines KIND_scope, whose subject is the reader's namespace of that kind. */
#define NAMESPACE_SCOPE(kind)                                                          \
	static void *find_##kind(const struct pseudo *p)                               \
	{                                                                              \
		return reader_of(p)->ns.kind;                                          \
	}                                                                              \
	static void get_##kind##_owner(const struct pseudo *p, uid_t *uid, gid_t *gid) \
	{                                                                              \
		namespace_root(reader_of(p)->ns.kind->owner, uid, gid);                \
	}                                                                              \
	static const struct pseudo_scope kind##_scope = { find_##kind, get_##kind##_owner }

NAMESPACE_SCOPE(ipc);
NAMESPACE_SCOPE(net);
NAMESPACE_SCOPE(uts);

static void *find_vfs_settings(const struct pseudo *p)
{
	return vfs_settings(p->caller->vfs);
}

static const struct pseudo_scope vfs_scope = { find_vfs_settings };

static void *field_of(const struct pseudo *p)
{
	return (char *)p->subject + p->node->arg;
}

static int show_uts_name(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "%s\n", (const char *)field_of(p));
	return 0;
}

static int store_uts_name(const struct pseudo *p, const char *text, size_t size)
{
	uts_name_set(field_of(p), text, strcspn(text, "\n"));
	return 0;
}

static int show_size(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "%lu\n", *(const uint64_t *)field_of(p));
	return 0;
}

static int store_size(const struct pseudo *p, const char *text, size_t size)
{
	char *end;
	uint64_t value = strtoul(text, &end, 0);
	if (end == text || strchr(text, '-') || end[strspn(end, " \t\n")])
		return -EINVAL;
	*(uint64_t *)field_of(p) = value;
	return 0;
}

static int show_sem(const struct pseudo *p, struct buffer *out)
{
	const struct ipc_ns *ns = p->subject;
	buffer_printf(out, "%d\t%lu\t%d\t%d\n", ns->set_size_max, ns->semaphores.unit_limit,
		      ns->operations_max, ns->semaphores.limit);
	return 0;
}

static int store_sem(const struct pseudo *p, const char *text, size_t size)
{
	struct ipc_ns *ns = p->subject;
	int values[] = { ns->set_size_max, (int)ns->semaphores.unit_limit, ns->operations_max,
			 ns->semaphores.limit };
	if (pseudo_parse_ints(text, 0, INT_MAX, values, ARRAY_SIZE(values)) || values[3] > IPC_INDEX_COUNT)
		return -EINVAL;
	ns->set_size_max = values[0];
	ns->semaphores.unit_limit = values[1];
	ns->operations_max = values[2];
	ns->semaphores.limit = values[3];
	return 0;
}

static int show_constant(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "%ld\n", p->node->arg);
	return 0;
}

static int show_threads_max(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "%lu\n", reader_of(p)->container->tasks.limit);
	return 0;
}

/* Open files are not counted as such, so this counts the descriptors of processes. */
static int show_file_count(const struct pseudo *p, struct buffer *out)
{
	size_t count = 0;
	list_for_each(t, &kernel_of(p)->tasks, struct task, kernel_link)
		for (int fd = -1;
		     t == t->process->leader && t->files && (fd = fd_table_next(t->files, fd + 1)) >= 0;)
			count++;
	buffer_printf(out, "%zu\t0\t%ld\n", count, LONG_MAX);
	return 0;
}

static int show_last_pid(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "%d\n", pid_home(p->caller->tid)->last);
	return 0;
}

static int store_last_pid(const struct pseudo *p, const char *text, size_t size)
{
	struct pid_ns *ns = pid_home(p->caller->tid);
	if (!capable_in(p->caller->cred, ns->owner, CAP_SYS_ADMIN))
		return -EPERM;
	return pseudo_parse_ints(text, 0, PID_LIMIT, &ns->last, 1);
}

/* `arg` is whether it is the boot id, which is drawn only once. */
static int show_uuid(const struct pseudo *p, struct buffer *out)
{
	uint8_t fresh[sizeof kernel_of(p)->boot_id] = { 0 },
			     *id = p->node->arg ? kernel_of(p)->boot_id : fresh;
	if (!id[6]) {
		host_getrandom(id, sizeof fresh);
		id[6] = (id[6] & 0x0f) | 0x40; /* version 4 */
		id[8] = (id[8] & 0x3f) | 0x80;
	}
	for (size_t i = 0; i < sizeof fresh; i++)
		buffer_printf(out, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", id[i]);
	buffer_printf(out, "\n");
	return 0;
}

/* clang-format off */
#define CONSTANT(name, value) PSEUDO_FILE(name, show_constant, .arg = (value))
#define UTS_NAME(field) \
	PSEUDO_SETTING(#field, show_uts_name, store_uts_name, .scope = &uts_scope, \
		       .arg = offsetof(struct uts_ns, field))
#define IPC_SIZE(name, field) \
	PSEUDO_SETTING(name, show_size, store_size, .scope = &ipc_scope, .arg = offsetof(struct ipc_ns, field))
#define IPC_INT(name, field, lowest, highest) \
	PSEUDO_INT(name, struct ipc_ns, field, lowest, highest, .scope = &ipc_scope)
/* clang-format on */

static const struct pseudo_node random_nodes[] = {
	PSEUDO_FILE("boot_id", show_uuid, .arg = true),
	CONSTANT("entropy_avail", 256),
	CONSTANT("poolsize", 256),
	CONSTANT("urandom_min_reseed_secs", 60),
	CONSTANT("write_wakeup_threshold", 256),
	PSEUDO_FILE("uuid", show_uuid),
	{ 0 },
};

static const struct pseudo_node kernel_nodes[] = {
	PSEUDO_TEXT("arch", MACHINE_NAME "\n"),
	CONSTANT("cap_last_cap", CAP_COUNT - 1),
	PSEUDO_TEXT("core_pattern", "core\n"),
	CONSTANT("core_uses_pid", 0),
	CONSTANT("core_pipe_limit", 0),
	CONSTANT("io_uring_disabled", 0),
	CONSTANT("kptr_restrict", 2),
	CONSTANT("modules_disabled", 1),
	CONSTANT("numa_balancing", 0),
	CONSTANT("panic", 0),
	CONSTANT("panic_on_oops", 0),
	PSEUDO_DIR("seccomp", PSEUDO_NODES(PSEUDO_TEXT(
				      "actions_avail",
				      "kill_process kill_thread trap errno user_notif trace log allow\n"))),
	CONSTANT("shm_rmid_forced", 0),
	CONSTANT("unprivileged_bpf_disabled", 1),
	CONSTANT("dmesg_restrict", 0),
	UTS_NAME(domainname),
	UTS_NAME(hostname),
	IPC_INT("msg_next_id", queues.next_id, -1, INT_MAX),
	IPC_INT("msgmax", message_bytes_max, 0, INT_MAX),
	IPC_INT("msgmnb", queue_bytes_default, 0, INT_MAX),
	IPC_INT("msgmni", queues.limit, 0, IPC_INDEX_COUNT),
	CONSTANT("ngroups_max", NGROUPS_MAX),
	{ "ns_last_pid", S_IFREG | 0666, .show = show_last_pid, .store = store_last_pid },
	PSEUDO_TEXT("osrelease", LINUX_RELEASE "\n"),
	PSEUDO_TEXT("ostype", "Linux\n"),
	CONSTANT("overflowgid", ID_OVERFLOW),
	CONSTANT("overflowuid", ID_OVERFLOW),
	CONSTANT("pid_max", PID_LIMIT),
	PSEUDO_TEXT("printk", "4\t4\t1\t7\n"),
	PSEUDO_DIR("pty", PSEUDO_NODES(CONSTANT("max", PTS_COUNT_MAX), CONSTANT("reserve", 0))),
	PSEUDO_DIR("random", random_nodes),
	CONSTANT("randomize_va_space", 2),
	CONSTANT("sched_rr_timeslice_ms", ROUND_ROBIN_SLICE_MS),
	CONSTANT("sched_rt_period_us", 1000000),
	CONSTANT("sched_rt_runtime_us", -1),
	PSEUDO_SETTING("sem", show_sem, store_sem, .scope = &ipc_scope),
	IPC_INT("sem_next_id", semaphores.next_id, -1, INT_MAX),
	IPC_INT("shm_next_id", segments.next_id, -1, INT_MAX),
	IPC_SIZE("shmall", segments.unit_limit),
	IPC_SIZE("shmmax", segment_bytes_max),
	IPC_INT("shmmni", segments.limit, 0, IPC_INDEX_COUNT),
	CONSTANT("tainted", 0),
	PSEUDO_FILE("threads-max", show_threads_max),
	PSEUDO_TEXT("version", LINUX_BUILD "\n"),
	{ 0 },
};

static const struct pseudo_node mqueue_nodes[] = {
	IPC_INT("msg_default", posix.messages_default, 1, MQUEUE_MESSAGES_MAX),
	IPC_INT("msg_max", posix.messages_max, 1, MQUEUE_MESSAGES_MAX),
	IPC_INT("msgsize_default", posix.message_bytes_default, 128, MQUEUE_MESSAGE_BYTES_MAX),
	IPC_INT("msgsize_max", posix.message_bytes_max, 128, MQUEUE_MESSAGE_BYTES_MAX),
	IPC_INT("queues_max", posix.queues_max, 0, INT_MAX),
	{ 0 },
};

/* Only the kernel's heap limits instances and watches. */
static const struct pseudo_node inotify_nodes[] = {
	CONSTANT("max_queued_events", INOTIFY_QUEUE_MAX),
	CONSTANT("max_user_instances", INT_MAX),
	CONSTANT("max_user_watches", INT_MAX),
	{ 0 },
};

static const struct pseudo_node fs_nodes[] = {
	CONSTANT("aio-max-nr", AIO_EVENTS_MAX),
	CONSTANT("file-max", LONG_MAX),
	PSEUDO_FILE("file-nr", show_file_count),
	PSEUDO_DIR("epoll", PSEUDO_NODES(CONSTANT("max_user_watches", INT_MAX))),
	PSEUDO_DIR("inotify", inotify_nodes),
	CONSTANT("dir-notify-enable", 1),
	PSEUDO_INT("lease-break-time", struct vfs_settings, lease_break_seconds, 0, INT_MAX,
		   .scope = &vfs_scope),
	CONSTANT("leases-enable", 1),
	CONSTANT("mount-max", MOUNTS_MAX),
	PSEUDO_DIR("mqueue", mqueue_nodes),
	CONSTANT("nr_open", OPEN_FILES_MAX),
	CONSTANT("overflowgid", ID_OVERFLOW),
	CONSTANT("overflowuid", ID_OVERFLOW),
	PSEUDO_INT("pipe-max-size", struct vfs_settings, pipe_bytes_max, PAGE_BYTES, INT_MAX,
		   .scope = &vfs_scope),
	CONSTANT("pipe-user-pages-hard", 0),
	CONSTANT("pipe-user-pages-soft", 0),
	CONSTANT("protected_hardlinks", 1),
	CONSTANT("protected_fifos", 0),
	CONSTANT("protected_regular", 0),
	CONSTANT("protected_symlinks", 0),
	CONSTANT("suid_dumpable", 0),
	{ 0 },
};

static const struct pseudo_node vm_nodes[] = {
	CONSTANT("max_map_count", VMA_COUNT_MAX),
	CONSTANT("memfd_noexec", 0),
	CONSTANT("mmap_min_addr", MAP_MIN_ADDR),
	CONSTANT("min_free_kbytes", 0),
	CONSTANT("nr_hugepages", 0),
	CONSTANT("nr_overcommit_hugepages", 0),
	CONSTANT("overcommit_kbytes", 0),
	CONSTANT("overcommit_memory", 0),
	CONSTANT("overcommit_ratio", 100),
	CONSTANT("panic_on_oom", 0),
	CONSTANT("swappiness", 0),
	CONSTANT("unprivileged_userfaultfd", 0),
	CONSTANT("zone_reclaim_mode", 0),
	{ 0 },
};

static void *find_user_ns(const struct pseudo *p)
{
	return p->caller->cred->ns;
}

static void get_user_ns_owner(const struct pseudo *p, uid_t *uid, gid_t *gid)
{
	*uid = capable_in(p->caller->cred, p->subject, CAP_SYS_RESOURCE) ? p->caller->cred->uid.fs : 0;
	*gid = 0;
}

static int store_user_limit(const struct pseudo *p, const char *text, size_t size)
{
	return capable_in(p->opener, p->subject, CAP_SYS_RESOURCE) ? pseudo_store_int(p, text, size) : -EPERM;
}

static const struct pseudo_scope user_ns_scope = { find_user_ns, get_user_ns_owner };

/* Only the kernel's heap limits the other kinds. */
static const struct pseudo_node user_nodes[] = {
	CONSTANT("max_cgroup_namespaces", INT_MAX),
	CONSTANT("max_inotify_instances", INT_MAX),
	CONSTANT("max_inotify_watches", INT_MAX),
	CONSTANT("max_ipc_namespaces", INT_MAX),
	CONSTANT("max_mnt_namespaces", INT_MAX),
	CONSTANT("max_net_namespaces", INT_MAX),
	CONSTANT("max_pid_namespaces", INT_MAX),
	PSEUDO_SETTING("max_user_namespaces", pseudo_show_int, store_user_limit, .scope = &user_ns_scope,
		       .arg = offsetof(struct user_ns, descendants_max), .max = INT_MAX),
	CONSTANT("max_uts_namespaces", INT_MAX),
	{ 0 },
};

const struct pseudo_node sysctl_nodes[] = {
	PSEUDO_DIR("fs", fs_nodes),
	PSEUDO_DIR("kernel", kernel_nodes),
	PSEUDO_DIR("net", net_sysctl_nodes, &net_scope),
	PSEUDO_DIR("user", user_nodes),
	PSEUDO_DIR("vm", vm_nodes),
	{ 0 },
};
