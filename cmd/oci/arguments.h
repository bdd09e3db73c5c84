/* The command line of sentry-oci, which is runc's. */
#pragma once

#include "host/cli.h"

struct arguments {
	const struct command *command;
	struct words operands; /* the first is the container's id, for most commands */

	const char *root, *log, *log_format, *report_dir, *cgroup_manager;
	struct words host_sockets;
	bool systemd_cgroup, rootless, help, version, list_host_syscalls;

	const char *bundle, *pid_file, *console_socket, *pidfd_socket, *preserve_fds;
	bool detach, keep, all, force, quiet, stats;
	const char *image_path;
	bool leave_running;
	const char *format, *interval;

	const char *process, *cwd, *user;
	struct words env, caps, groups;
	bool tty, no_new_privs, ignore_paused;

	const char *resources, *memory, *memory_swap, *memory_reservation, *cpu_quota, *cpu_period,
		*cpu_share, *cpu_burst, *cpu_idle, *cpuset_cpus, *cpuset_mems, *blkio_weight, *pids_limit;
};

typedef int command_main(const struct arguments *a);

/* Opens the log as soon as it is named, so that later mistakes reach it. Exits on a mistake. */
struct arguments arguments_parse(char **argv, const struct command *commands);

/* Of one command or, if there is none, of all. */
void arguments_print_help(void);

bool arguments_want_json(const struct arguments *a); /* by --format */

/* Where sandboxes meet over the sockets in their volumes, whatever --root says. */
const char *shared_sockets_path(void);

/* All of `text` as a whole number, which may end in k, m or g if `sized`. */
int64_t argument_number(const char *what, const char *text, bool sized);
