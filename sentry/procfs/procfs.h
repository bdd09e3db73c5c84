/* What the files of /proc and /sys share. Functions named _show and _store are those of a pseudo_node. */
#pragma once

#include "fs/pseudo.h"
#include "sentry/cpu_time.h"
#include "sentry/mm.h"

enum { KIB = 1024 };

extern const struct fs_type procfs_type, sysfs_type, cgroup_type;
extern const struct pseudo_node process_nodes[], sysctl_nodes[], net_nodes[], net_sysctl_nodes[],
	net_class_nodes[];

/* Its subject is the task of p->pid, which may be a zombie. */
extern const struct pseudo_scope task_scope;

static inline struct task *reader_of(const struct pseudo *p)
{
	return task_of(p->caller);
}

static inline struct kernel *kernel_of(const struct pseudo *p)
{
	return reader_of(p)->kernel;
}

static inline const cpu_set_t *cpus_of(const struct pseudo *p)
{
	return &kernel_of(p)->config.cpus;
}

/* root.c: the PID namespace that this /proc shows; and whether hidepid keeps the reader out of its subject.
 */
struct pid_ns *shown_ns(const struct pseudo *p);
bool proc_hides_contents(const struct pseudo *p);

/* A leader that has exited still counts. */
static inline size_t thread_count(const struct process *process)
{
	return process->task_count + process->leader->exited;
}

/* sysctl.c: a namespace's settings belong to the root of the user namespace that owns it. */
void namespace_root(const struct user_ns *ns, uid_t *uid, gid_t *gid);

/* status.c. The `arg` of "stat" is whether it is about the whole process. */
int stat_show(const struct pseudo *p, struct buffer *out);
int status_show(const struct pseudo *p, struct buffer *out);
int statm_show(const struct pseudo *p, struct buffer *out);
int limits_show(const struct pseudo *p, struct buffer *out);

/* maps.c */
int maps_show(const struct pseudo *p, struct buffer *out);
int smaps_show(const struct pseudo *p, struct buffer *out);
int numa_maps_show(const struct pseudo *p, struct buffer *out);
int smaps_rollup_show(const struct pseudo *p, struct buffer *out);

/* blocked.c */
int wchan_show(const struct pseudo *p, struct buffer *out);
int syscall_show(const struct pseudo *p, struct buffer *out);

/* memory.c */
int cmdline_show(const struct pseudo *p, struct buffer *out);
int environ_show(const struct pseudo *p, struct buffer *out);
int auxv_show(const struct pseudo *p, struct buffer *out);
int mem_open(const struct pseudo *p, struct file *f);

/* links.c. The `arg` of a task's link is its enum task_link. */
enum task_link { LINK_EXE, LINK_CWD, LINK_ROOT, LINK_FD };
extern const struct pseudo_node fd_nodes[], fdinfo_nodes[], map_file_nodes[], ns_nodes[];
struct path task_root(const struct task *t); /* borrowed, and zeroed for a zombie */
int task_link_show(const struct pseudo *p, struct buffer *out);
int task_link_follow(const struct pseudo *p, struct path *out);
void fd_directory_refresh(const struct pseudo *p, struct inode *inode);

/* id_map.c. The `arg` of a map is CAP_SETUID or CAP_SETGID. */
int id_map_show(const struct pseudo *p, struct buffer *out);
int id_map_store(const struct pseudo *p, const char *text, size_t size);
int setgroups_show(const struct pseudo *p, struct buffer *out);
int setgroups_store(const struct pseudo *p, const char *text, size_t size);

/* net_counters.c */
int snmp_show(const struct pseudo *p, struct buffer *out);
int snmp6_show(const struct pseudo *p, struct buffer *out);
int netstat_show(const struct pseudo *p, struct buffer *out);
int softnet_show(const struct pseudo *p, struct buffer *out);

/* net_class.c: the scopes of a directory "lo", and of a row "eth" that `advance_ethernet` numbers. Their
 * subject is an interface of the reader's namespace. */
extern const struct pseudo_scope loopback_scope, ethernet_scope;
bool advance_ethernet(struct pseudo *p);

/* block_class.c */
extern const struct pseudo_node block_links[], block_class_links[], block_number_links[],
	block_device_nodes[];
int partitions_show(const struct pseudo *p, struct buffer *out);

/* locks.c */
int locks_show(const struct pseudo *p, struct buffer *out);
void locks_print_held(const struct pseudo *p, struct file *f,
		      struct buffer *out); /* for the subject's fdinfo */

/* system.c */
int meminfo_show(const struct pseudo *p, struct buffer *out);
int zoneinfo_show(const struct pseudo *p, struct buffer *out);
int vmstat_show(const struct pseudo *p, struct buffer *out);
int system_stat_show(const struct pseudo *p, struct buffer *out);
int uptime_show(const struct pseudo *p, struct buffer *out);
int loadavg_show(const struct pseudo *p, struct buffer *out);

/* cpu_set.c: "0-3,6" and "4f", each with a newline. */
void cpu_list_print(const cpu_set_t *set, struct buffer *out);
void cpu_mask_print(const cpu_set_t *set, int span, struct buffer *out);
