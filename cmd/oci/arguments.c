/* The flags of sentry-oci and its subcommands. */
#include "cmd/oci/arguments.h"

#include <ctype.h>
#include <unistd.h>

#include "cmd/oci/log.h"

/* clang-format off */
#define SWITCH(member) .type = CLI_BOOL, .offset = offsetof(struct arguments, member)
#define TEXT(member) .type = CLI_TEXT, .offset = offsetof(struct arguments, member)
#define LIST(member) .type = CLI_WORDS, .offset = offsetof(struct arguments, member)

/* Those without a field are accepted and ignored. */
static const struct cli_option flags[] = {
	{ "root", 0, "", "where state is kept (/run/sentry-oci)", TEXT(root) },
	{ "log", 0, "", "a file that gets errors too", TEXT(log) },
	{ "log-format", 0, "", "text or json", TEXT(log_format) },
	{ "systemd-cgroup", 0, NULL, "cgroupsPath is SLICE:PREFIX:NAME", SWITCH(systemd_cgroup) },
	{ "cgroup-manager", 0, "", "cgroupfs, systemd or disabled, as for crun", TEXT(cgroup_manager) },
	{ "report-dir", 0, "", "gets a report and a seccomp profile for each container", TEXT(report_dir) },
	{ "host-socket", 0, "", "a Unix socket that containers which mount it may connect to", LIST(host_sockets) },
	{ "version", 'v', NULL, "print the version", SWITCH(version) },
	{ "list-host-syscalls", 0, NULL, "print the most that a sentry may ask of the host", SWITCH(list_host_syscalls) },
	{ "debug", 0, NULL },
	{ "rootless", 0, "" },
	{ "criu", 0, "" },
	{ "bundle", 'b', "", "the directory of config.json (.)", TEXT(bundle), .commands = " create run restore spec " },
	{ "rootless", 0, NULL, "with a user namespace in which the caller is root", SWITCH(rootless), .commands = " spec " },
	{ "pid-file", 0, "", "gets the pid of the proxy process", TEXT(pid_file), .commands = " create run restore exec " },
	{ "console-socket", 0, "", "gets the master of the terminal", TEXT(console_socket), .commands = " create run restore exec " },
	{ "pidfd-socket", 0, "", "gets a pidfd of the proxy process", TEXT(pidfd_socket), .commands = " create run exec " },
	{ "preserve-fds", 0, "", "how many descriptors from 3 up the process inherits", TEXT(preserve_fds), .commands = " create run exec " },
	{ "no-pivot", 0, NULL, .commands = " create run restore " },
	{ "no-new-keyring", 0, NULL, .commands = " create run " },
	{ "no-subreaper", 0, NULL, .commands = " run restore " },
	{ "detach", 'd', NULL, "do not wait for the process", SWITCH(detach), .commands = " run restore exec " },
	{ "keep", 0, NULL, "do not delete the container afterwards", SWITCH(keep), .commands = " run " },
	{ "image-path", 0, "", "the directory of the snapshot (checkpoint)", TEXT(image_path), .commands = " checkpoint restore " },
	{ "leave-running", 0, NULL, "let the container run on", SWITCH(leave_running), .commands = " checkpoint " },
	{ "work-path", 0, "", .commands = " checkpoint restore " },
	{ "tcp-established", 0, NULL, .commands = " checkpoint restore " },
	{ "ext-unix-sk", 0, NULL, .commands = " checkpoint restore " },
	{ "shell-job", 0, NULL, .commands = " checkpoint restore " },
	{ "file-locks", 0, NULL, .commands = " checkpoint restore " },
	{ "auto-dedup", 0, NULL, .commands = " checkpoint restore " },
	{ "manage-cgroups-mode", 0, "", .commands = " checkpoint restore " },
	{ "empty-ns", 0, "", .commands = " checkpoint restore " },
	{ "tcp-skip-in-flight", 0, NULL, .commands = " checkpoint " },
	{ "link-remap", 0, NULL, .commands = " checkpoint " },
	{ "lsm-profile", 0, "", .commands = " restore " },
	{ "lsm-mount-context", 0, "", .commands = " restore " },
	{ "process", 'p', "", "a file that holds an OCI process", TEXT(process), .commands = " exec " },
	{ "cwd", 0, "", "the working directory", TEXT(cwd), .commands = " exec " },
	{ "env", 'e', "", "NAME=VALUE", LIST(env), .commands = " exec " },
	{ "user", 'u', "", "UID[:GID]", TEXT(user), .commands = " exec " },
	{ "additional-gids", 'g', "", "a group to add", LIST(groups), .commands = " exec " },
	{ "cap", 'c', "", "a capability to add", LIST(caps), .commands = " exec " },
	{ "tty", 't', NULL, "give it a terminal", SWITCH(tty), .commands = " exec " },
	{ "no-new-privs", 0, NULL, "set no_new_privs", SWITCH(no_new_privs), .commands = " exec " },
	{ "ignore-paused", 0, NULL, "wait for a paused container to be resumed", SWITCH(ignore_paused), .commands = " exec " },
	{ "all", 'a', NULL, "signal every process", SWITCH(all), .commands = " kill " },
	{ "force", 'f', NULL, "kill it first", SWITCH(force), .commands = " delete " },
	{ "format", 'f', "", "table or json", TEXT(format), .commands = " list ps " },
	{ "quiet", 'q', NULL, "only ids", SWITCH(quiet), .commands = " list " },
	{ "stats", 0, NULL, "print the statistics once", SWITCH(stats), .commands = " events " },
	{ "interval", 0, "", "between statistics (5s)", TEXT(interval), .commands = " events " },
	{ "resources", 'r', "", "a file that holds linux.resources, or -", TEXT(resources), .commands = " update " },
	{ "memory", 0, "", "in bytes, or with k, m or g", TEXT(memory), .commands = " update " },
	{ "memory-swap", 0, "", "memory and swap together", TEXT(memory_swap), .commands = " update " },
	{ "memory-reservation", 0, "", "what it keeps when the host is short", TEXT(memory_reservation), .commands = " update " },
	{ "cpu-quota", 0, "", "microseconds in each period", TEXT(cpu_quota), .commands = " update " },
	{ "cpu-period", 0, "", "in microseconds", TEXT(cpu_period), .commands = " update " },
	{ "cpu-share", 0, "", "its weight against others", TEXT(cpu_share), .commands = " update " },
	{ "cpu-burst", 0, "", "microseconds of unused quota that it may save up", TEXT(cpu_burst), .commands = " update " },
	{ "cpu-idle", 0, "", "1 to run only when others do not, or 0", TEXT(cpu_idle), .commands = " update " },
	{ "cpuset-cpus", 0, "", "the CPUs that it may use", TEXT(cpuset_cpus), .commands = " update " },
	{ "cpuset-mems", 0, "", "the memory nodes that it may use", TEXT(cpuset_mems), .commands = " update " },
	{ "blkio-weight", 0, "", "its weight for block I/O", TEXT(blkio_weight), .commands = " update " },
	{ "pids-limit", 0, "", "the most tasks that it may have", TEXT(pids_limit), .commands = " update " },
	{ "help", 'h', NULL, SWITCH(help), .commands = "*" },
	{ 0 },
};
/* clang-format on */

static struct cli cli = { "sentry-oci", "An OCI runtime that runs containers on the Sentry kernel", flags,
			  .go_flags = true };

static const char *default_root(void)
{
	const char *own = getenv("XDG_RUNTIME_DIR");
	return text_of("%s/sentry-oci", own && access("/run", W_OK) ? own : "/run");
}

struct arguments arguments_parse(char **argv, const struct command *commands)
{
	struct arguments a = {
		.root = default_root(), .log_format = "text", .bundle = ".", .image_path = "checkpoint"
	};
	cli.commands = commands;
	cli.next = argv;
	cli_parse_options(&cli, &a);
	exit_on_error();
	if (a.log && *a.log)
		log_open(a.log, !strcmp(a.log_format, "json"));
	if (*cli.next)
		cli_parse_command(&cli, &a, &a.operands, &a.help);
	exit_on_error();
	a.command = cli.command;
	for (size_t i = 0; i < a.host_sockets.count; i++)
		if (*a.host_sockets.list[i] != '/')
			fatal("--host-socket needs an absolute path, not \"%s\"", a.host_sockets.list[i]);
	return a;
}

void arguments_print_help(void)
{
	cli_print_help(&cli);
}

bool arguments_want_json(const struct arguments *a)
{
	if (a->format && strcmp(a->format, "json") != 0 && strcmp(a->format, "table") != 0)
		fatal("--format must be table or json, not \"%s\"", a->format);
	return a->format && !strcmp(a->format, "json");
}

const char *shared_sockets_path(void)
{
	return text_of("%s-sockets", default_root());
}

int64_t argument_number(const char *what, const char *text, bool sized)
{
	static const char units[] = "kmg";
	char *end;
	errno = 0;
	int64_t value = strtol(text, &end, 10);
	const char *unit = sized && *end ? strchr(units, tolower(*end)) : NULL;
	if (errno || end == text || end[unit ? 1 : 0] ||
	    (unit && __builtin_mul_overflow(value, 1L << 10 * (unit - units + 1), &value)))
		fatal("%s must be a whole number, not \"%s\"", what, text);
	return value;
}
