/* The flags, and their parser. */
#include "cmd/oci/arguments.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

#include "cmd/oci/log.h"

struct flag {
	const char *commands; /* each between spaces; NULL if it comes before the command */
	const char *name;
	char letter;
	enum { SWITCH, VALUE, LIST, IGNORED, IGNORED_VALUE } kind;
	size_t offset;
	const char *help;
};

/* clang-format off */
#define AT(member) offsetof(struct arguments, member)
static const struct flag flags[] = {
	{ NULL, "root", 0, VALUE, AT(root), "where state is kept (/run/sentry-oci)" },
	{ NULL, "log", 0, VALUE, AT(log), "a file that gets errors too" },
	{ NULL, "log-format", 0, VALUE, AT(log_format), "text or json" },
	{ NULL, "systemd-cgroup", 0, SWITCH, AT(systemd_cgroup), "cgroupsPath is SLICE:PREFIX:NAME" },
	{ NULL, "report-dir", 0, VALUE, AT(report_dir), "gets a report and a seccomp profile for each container" },
	{ NULL, "host-socket", 0, LIST, AT(host_sockets), "a Unix socket that containers which mount it may connect to" },
	{ NULL, "version", 'v', SWITCH, AT(version), "print the version" },
	{ NULL, "list-host-syscalls", 0, SWITCH, AT(list_host_syscalls), "print the most that a sentry may ask of the host" },
	{ NULL, "debug", 0, IGNORED },
	{ NULL, "rootless", 0, IGNORED_VALUE },
	{ NULL, "criu", 0, IGNORED_VALUE },
	{ " create run spec ", "bundle", 'b', VALUE, AT(bundle), "the directory of config.json (.)" },
	{ " create run exec ", "pid-file", 0, VALUE, AT(pid_file), "gets the pid of the proxy process" },
	{ " create run exec ", "console-socket", 0, VALUE, AT(console_socket), "gets the master of the terminal" },
	{ " create run exec ", "preserve-fds", 0, VALUE, AT(preserve_fds), "how many descriptors from 3 up the process inherits" },
	{ " create run ", "no-pivot", 0, IGNORED },
	{ " create run ", "no-new-keyring", 0, IGNORED },
	{ " run ", "no-subreaper", 0, IGNORED },
	{ " run exec ", "detach", 'd', SWITCH, AT(detach), "do not wait for the process" },
	{ " run ", "keep", 0, SWITCH, AT(keep), "do not delete the container afterwards" },
	{ " exec ", "process", 'p', VALUE, AT(process), "a file that holds an OCI process" },
	{ " exec ", "cwd", 0, VALUE, AT(cwd), "the working directory" },
	{ " exec ", "env", 'e', LIST, AT(env), "NAME=VALUE" },
	{ " exec ", "user", 'u', VALUE, AT(user), "UID[:GID]" },
	{ " exec ", "additional-gids", 'g', LIST, AT(groups), "a group to add" },
	{ " exec ", "cap", 'c', LIST, AT(caps), "a capability to add" },
	{ " exec ", "tty", 't', SWITCH, AT(tty), "give it a terminal" },
	{ " exec ", "no-new-privs", 0, SWITCH, AT(no_new_privs), "set no_new_privs" },
	{ " kill ", "all", 'a', SWITCH, AT(all), "signal every process" },
	{ " delete ", "force", 'f', SWITCH, AT(force), "kill it first" },
	{ " list ps ", "format", 'f', VALUE, AT(format), "table or json" },
	{ " list ", "quiet", 'q', SWITCH, AT(quiet), "only ids" },
	{ " events ", "stats", 0, SWITCH, AT(stats), "print the statistics once" },
	{ " events ", "interval", 0, VALUE, AT(interval), "between statistics (5s)" },
	{ " update ", "resources", 'r', VALUE, AT(resources), "a file that holds linux.resources, or -" },
	{ " update ", "memory", 0, VALUE, AT(memory), "in bytes, or with k, m or g" },
	{ " update ", "memory-swap", 0, VALUE, AT(memory_swap), "memory and swap together" },
	{ " update ", "memory-reservation", 0, VALUE, AT(memory_reservation), "what it keeps when the host is short" },
	{ " update ", "cpu-quota", 0, VALUE, AT(cpu_quota), "microseconds in each period" },
	{ " update ", "cpu-period", 0, VALUE, AT(cpu_period), "in microseconds" },
	{ " update ", "cpu-share", 0, VALUE, AT(cpu_share), "its weight against others" },
	{ " update ", "cpuset-cpus", 0, VALUE, AT(cpuset_cpus), "the CPUs that it may use" },
	{ " update ", "cpuset-mems", 0, VALUE, AT(cpuset_mems), "the memory nodes that it may use" },
	{ " update ", "blkio-weight", 0, VALUE, AT(blkio_weight), "its weight for block I/O" },
	{ " update ", "pids-limit", 0, VALUE, AT(pids_limit), "the most tasks that it may have" },
	{ 0 },
};
static const struct flag help_flag = { NULL, "help", 'h', SWITCH, AT(help) };
/* clang-format on */

static bool belongs_to(const struct flag *flag, const struct command *command)
{
	if (!command || !flag->commands)
		return !command && !flag->commands;
	char word[32];
	snprintf(word, sizeof word, " %s ", command->name);
	return strstr(flag->commands, word);
}

static bool is_called(const struct flag *flag, const char *name, size_t length)
{
	return length == 1 ? flag->letter == *name
			   : strlen(flag->name) == length && !memcmp(flag->name, name, length);
}

static const struct flag *find_flag(const struct command *command, const char *word)
{
	const char *name = word + 1 + (word[1] == '-');
	size_t length = strcspn(name, "=");
	for (const struct flag *flag = flags; flag->name; flag++)
		if (belongs_to(flag, command) && is_called(flag, name, length))
			return flag;
	if (!is_called(&help_flag, name, length))
		fatal("unknown flag \"%s\"; --help lists them", word);
	return &help_flag;
}

/* Returns the last word that it has used. */
static char **take_flag(struct arguments *a, char **word)
{
	const struct flag *flag = find_flag(a->command, *word);
	const char *value = strchr(*word, '=') ? strchr(*word, '=') + 1 : NULL;
	void *slot = (char *)a + flag->offset;
	if (!value && flag->kind != SWITCH && flag->kind != IGNORED && !(value = *++word))
		fatal("--%s needs a value", flag->name);
	if (flag->kind == SWITCH) {
		*(bool *)slot = !value || strcmp(value, "false") != 0;
	} else if (flag->kind == VALUE) {
		*(const char **)slot = value;
	} else if (flag->kind == LIST) {
		struct words *words = slot;
		*APPEND(words->list, words->count) = value;
	}
	return word;
}

static bool is_flag(const char *word)
{
	return word[0] == '-' && word[1];
}

static void take_command(struct arguments *a, char **word, const struct command *command)
{
	while (command->name && strcmp(command->name, *word) != 0)
		command++;
	if (!command->name)
		fatal("unknown command \"%s\"; --help lists them", *word);
	a->command = command;
	/* Where there is no end to the operands, they are another program's command line. */
	for (bool flags_over = false; *++word;) {
		if (!flags_over && !strcmp(*word, "--")) {
			flags_over = true;
		} else if (!flags_over && is_flag(*word)) {
			word = take_flag(a, word);
		} else {
			*APPEND(a->operands.list, a->operands.count) = *word;
			flags_over |= command->most == SIZE_MAX;
		}
	}
	if (!a->help && (a->operands.count < command->least || a->operands.count > command->most))
		fatal("usage: sentry-oci %s [FLAGS] %s", command->name, command->operands);
}

static const char *default_root(void)
{
	const char *own = getenv("XDG_RUNTIME_DIR");
	return text_of("%s/sentry-oci", own && access("/run", W_OK) ? own : "/run");
}

struct arguments arguments_parse(char **argv, const struct command *commands)
{
	struct arguments a = { .root = default_root(), .log_format = "text", .bundle = "." };
	for (; *argv && is_flag(*argv); argv++)
		argv = take_flag(&a, argv);
	if (a.log && *a.log)
		log_open(a.log, !strcmp(a.log_format, "json"));
	if (*argv)
		take_command(&a, argv, commands);
	for (size_t i = 0; i < a.host_sockets.count; i++)
		if (*a.host_sockets.list[i] != '/')
			fatal("--host-socket needs an absolute path, not \"%s\"", a.host_sockets.list[i]);
	return a;
}

void arguments_print_help(const struct arguments *a, const struct command *commands)
{
	if (a->command) {
		printf("usage: sentry-oci %s [FLAGS] %s\n%s.\n", a->command->name, a->command->operands,
		       a->command->purpose);
	} else {
		puts("usage: sentry-oci [FLAGS] COMMAND ...\nAn OCI runtime that runs containers on the "
		     "Sentry kernel.\n");
		for (; commands->name; commands++)
			printf("  %-10s%s\n", commands->name, commands->purpose);
	}
	putchar('\n');
	for (const struct flag *flag = flags; flag->name; flag++)
		if (flag->help && belongs_to(flag, a->command))
			printf("  %3s --%-20s%s\n", flag->letter ? text_of("-%c,", flag->letter) : "",
			       flag->name, flag->help);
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
