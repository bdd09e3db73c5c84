/* The options of sentry-run, from its command line and from --config files. */
#include "cmd/run/options.h"

#include <stdio.h>

#include "cmd/fatal.h"
#include "cmd/run/report.h"
#include "cmd/run/settle.h"
#include "host/cli.h"
#include "host/config/duration.h"
#include "host/config/settings.h"
#include "host/image/options.h"
#include "host/path.h"

static void add_grant(struct options *o, enum view_kind kind, const char *source, const char *destination)
{
	if (destination && *destination != '/')
		fatal("\"%s\" is not an absolute path; name the place in the sandbox from its /",
		      destination);
	*APPEND(o->grants, o->grant_count) = (struct grant_option){ kind, source, destination, o->origin };
}

/* Remembers what a line of a --config file asks for, until it is known whether the file may. */
static void note_request(struct options *o, enum config_effect effect, const char *option, const char *value)
{
	if (o->origin && effect)
		*APPEND(o->requests, o->request_count) =
			(struct config_request){ o->origin, effect, option, value };
}

/* A name that exists is never split, so a colon in it needs no escape. */
static void take_grant(struct options *o, const struct cli_option *option, const char *value)
{
	enum view_kind kind = option->number;
	const char *colon = path_mode(value, 0) ? NULL : strstr(value, ":/") ?: strrchr(value, ':');
	if (!colon) {
		add_grant(o, kind, value, NULL);
		return;
	}
	const char *suffix = strrchr(value, ':');
	if (!strcmp(suffix, ":ro") || !strcmp(suffix, ":rw"))
		fatal("a grant takes no \"%s\"; write --%s %.*s", suffix, suffix + 1, (int)(suffix - value),
		      value);
	add_grant(o, kind, text_of("%.*s", (int)(colon - value), value), colon + 1);
}

static void take_hide(struct options *o, const struct cli_option *option, const char *value)
{
	add_grant(o, VIEW_HIDE, value, NULL);
}

static void take_tmpfs(struct options *o, const struct cli_option *option, const char *value)
{
	add_grant(o, VIEW_TMP, NULL, value);
}

static void take_allow_net(struct options *o, const struct cli_option *option, const char *value)
{
	struct net_policy *policy = &o->network.policy;
	const char *mistake = rule_parse(value, APPEND(policy->rules, policy->count));
	if (mistake)
		fatal("--allow-net \"%s\" is not a rule: %s", value, mistake);
}

static void take_secret(struct options *o, const struct cli_option *option, const char *value)
{
	const struct secret_option *secret = http_add_secret(o, value, option->number);
	const char *file = secret && secret->file ? realpath(secret->file, NULL) : NULL;
	if (file && S_ISREG(path_mode(file, 0)))
		add_grant(o, VIEW_HIDE, file, NULL);
}

static void take_allow_http(struct options *o, const struct cli_option *option, const char *value)
{
	http_add_rule(o, value);
}

static void take_ca_bundle(struct options *o, const struct cli_option *option, const char *value)
{
	/* A guest that could add its own authority could pose as a server in a later run. */
	*APPEND(o->own_files.list, o->own_files.count) = value;
}

static void take_forward(struct options *o, const struct cli_option *option, const char *value)
{
	struct network_grants *network = &o->network;
	struct forwarded_port *port = APPEND(network->forwarded, network->forwarded_count);
	const char *mistake = forwarded_port_parse(value, port);
	if (mistake)
		fatal("--forward \"%s\" is not a port to forward: %s", value, mistake);
	for (const struct forwarded_port *other = network->forwarded; other < port; other++)
		if (other->guest_port == port->guest_port && other->host_port != port->host_port)
			fatal("--forward names the guest's port %u twice; choose another GUESTPORT",
			      port->guest_port);
	take_allow_net(o, option, text_of("127.0.0.1:%u", port->host_port));
	take_allow_net(o, option, text_of("[::1]:%u", port->host_port));
}

static void take_host_socket(struct options *o, const struct cli_option *option, const char *value)
{
	const char *path = realpath(value, NULL);
	if (!path)
		fatal("cannot open --host-socket \"%s\": %m; start its server first", value);
	if (!S_ISSOCK(path_mode(path, 0)))
		fatal("--host-socket \"%s\" is not a socket; name the socket's own file", value);
	*APPEND(o->host_sockets.list, o->host_sockets.count) = path;
	*APPEND(o->host_socket_places.list, o->host_socket_places.count) = path_absolute(value);
}

static void take_publish(struct options *o, const struct cli_option *option, const char *value)
{
	const char *mistake =
		published_port_parse(value, APPEND(o->network.published, o->network.published_count));
	if (mistake)
		fatal("-p \"%s\" is not a port to publish: %s", value, mistake);
}

static void take_env(struct options *o, const struct cli_option *option, const char *value)
{
	if (!environment_set(&o->environment, value))
		fatal("-e \"%s\" names no variable; write NAME=VALUE, or NAME for the host's value", value);
}

static void take_env_from(struct options *o, const struct cli_option *option, const char *value)
{
	const char *equals = strchr(value, '=');
	if (!equals || equals == value)
		fatal("--env-from \"%s\" lacks a name; write NAME=VARIABLE", value);
	if (!getenv(equals + 1))
		fatal("--env-from \"%s\" names no variable of the host's; set it, or use -e", value);
	char *setting = text_of("%.*s=%s", (int)(equals - value), value, getenv(equals + 1));
	environment_set(&o->environment, setting);
}

static void take_env_file(struct options *o, const struct cli_option *option, const char *value)
{
	/* A bare NAME in it passes on a secret of the host's. */
	*APPEND(o->own_files.list, o->own_files.count) = value;
	environment_load(&o->environment, value);
}

static void take_user(struct options *o, const struct cli_option *option, const char *value)
{
	o->user_origin = o->origin;
}

static void take_repo(struct options *o, const struct cli_option *option, const char *value)
{
	if (!o->repo || !o->origin)
		o->repo_origin = o->origin;
	o->repo = true;
}

static void take_image(struct options *o, const struct cli_option *option, const char *value)
{
	struct image_reference reference;
	o->image_origin = o->origin;
	if (!image_reference_parse(value, &reference) && reference.path)
		note_request(o, CONFIG_READS, option->name, reference.path);
}

static void take_pull(struct options *o, const struct cli_option *option, const char *value)
{
	o->pull_origin = o->origin;
	if (strcmp(value, "never") != 0 && strcmp(value, "missing") != 0 && strcmp(value, "always") != 0)
		fatal("there is no --pull \"%s\"; choose never, missing or always", value);
}

static void take_timeout(struct options *o, const struct cli_option *option, const char *value)
{
	if (!duration_parse(value, &o->timeout_ns) || !o->timeout_ns)
		fatal("--timeout \"%s\" is not a duration above zero; write it like 500ms, 10s, 1.5m or 2h",
		      value);
}

static void take_tool(struct options *o, const struct cli_option *option, const char *value)
{
	size_t known = o->tools.paths.count;
	tools_add(&o->tools, value, &o->caller, &o->environment);
	for (; known < o->tools.paths.count; known++) {
		const char *path = o->tools.paths.list[known];
		add_grant(o, tool_is_virtualenv(path) ? VIEW_COW : VIEW_RO, path, NULL);
		o->grants[o->grant_count - 1].implicit = true;
	}
}

static void take_limit(struct options *o, const struct cli_option *option, const char *value)
{
	limits_set(&o->limits, option->name, value);
}

static void take_action(struct options *o, const struct cli_option *option, const char *value)
{
	o->action = option->number;
}

static void decline_cwd(struct options *o, const struct cli_option *option, const char *value)
{
	o->cwd_declined |= !o->origin;
}

static void take_config(struct options *o, const struct cli_option *option, const char *value);

static void take_report(struct options *o, const struct cli_option *option, const char *value)
{
	if (!o->origin) /* a fatal error writes the report, so a file's choice has to be checked first */
		report_expect(value);
}

static void take_trace(struct options *o, const struct cli_option *option, const char *value)
{
	o->trace = true;
	if (value)
		*APPEND(o->own_files.list, o->own_files.count) = value;
}

static void take_platform(struct options *o, const struct cli_option *option, const char *value)
{
	if (strcmp(value, "seccomp") != 0 && strcmp(value, "ptrace") != 0)
		fatal("there is no --platform \"%s\"; choose seccomp or ptrace", value);
}

static void take_jail(struct options *o, const struct cli_option *option, const char *value)
{
	unsigned before = o->jail_tiers, strongest = 1U << JAIL_NAMESPACES;
	o->jail_tiers = strcmp(value, "auto") ? 0 : SAFE_JAIL_TIERS;
	for (enum jail_tier tier = 0; tier <= JAIL_NONE; tier++)
		if (!strcmp(value, jail_tier_name(tier)))
			o->jail_tiers = 1U << tier;
	if (!o->jail_tiers)
		fatal("there is no --jail \"%s\"; choose auto, namespaces, landlock or none", value);
	if (o->jail_tiers != before && (before == strongest || !(o->jail_tiers & strongest)))
		note_request(o, CONFIG_WEAKENS, "jail", value);
}

#define TEXT(field) .type = CLI_TEXT, .offset = offsetof(struct options, field)
#define LIST(field) .type = CLI_WORDS, .offset = offsetof(struct options, field)
#define SWITCH(field) .type = CLI_BOOL, .offset = offsetof(struct options, field)

/* `effect` is the config_effect of an option that comes from a --config file. */
static const struct cli_option table[] = {
	{ "ro", 0, "SRC[:DST]", "show a host directory or file, read-only", take_grant, VIEW_RO,
	  .heading = "Files" },
	{ "rw", 0, "SRC[:DST]", "the same, and writes reach the host", take_grant, VIEW_RW },
	{ "cow", 0, "SRC[:DST]", "the same, and writes stay in the sandbox", take_grant, VIEW_COW },
	{ "hide", 0, "PATH", "hide a path, whatever grants it", take_hide },
	{ "tmpfs", 0, "DST", "an empty directory in memory", take_tmpfs },
	{ "image", 0, "NAME",
	  "an image as /, from a registry, oci:DIR, oci-archive:FILE or docker-archive:FILE", take_image,
	  TEXT(image_name) },
	{ "pull", 0, "WHEN", "when to ask the image's registry: never, missing (the default) or always",
	  take_pull, TEXT(pull) },
	{ "rootfs", 0, "DIR", "DIR as /, copy-on-write, in place of the host's system", TEXT(rootfs),
	  .effect = CONFIG_READS },
	{ "tool", 0, "NAME", "show a program's installation, and put it on PATH", take_tool },
	{ "repo", 0, NULL, "show the whole git checkout, in the same way as the current directory",
	  take_repo },
	{ "no-cwd", 0, NULL, "do not show the current directory", decline_cwd, SWITCH(no_cwd) },
	{ "bare", 0, NULL, "nothing but the grants, and the sandbox's own /dev and /proc", decline_cwd,
	  SWITCH(bare) },
	{ "unprotected", 0, NULL, "let --rw change the files that the host runs, such as git's hooks",
	  SWITCH(unprotected), .effect = CONFIG_WEAKENS },

	{ "allow-net", 0, "RULE", "allow TCP to HOST, *.DOMAIN, CIDR or public, with an optional :PORT",
	  take_allow_net, .heading = "The network" },
	{ "allow-http", 0, "RULE", "allow only such requests to a host: 'GET,HEAD HOST[:PORT]/PATH/*'",
	  take_allow_http },
	{ "secret", 0, "NAME@HOST",
	  "give a placeholder for $NAME, which becomes its value only at HOST[:PORT]", take_secret, false,
	  .effect = CONFIG_WEAKENS },
	{ "secret-file", 0, "SPEC", "NAME@HOST[:PORT]=FILE: the same, with the value from a file",
	  take_secret, true, .effect = CONFIG_WEAKENS },
	{ "ca-bundle", 0, "FILE", "trust these certificate authorities too", take_ca_bundle,
	  LIST(http.bundles), .effect = CONFIG_WEAKENS },
	{ "forward", 0, "SPEC", "[GUESTPORT:]PORT: put a port of the host's loopback on the guest's",
	  take_forward },
	{ "host-socket", 0, "PATH", "let the guest connect to this Unix socket of the host's",
	  take_host_socket, .effect = CONFIG_WEAKENS },
	{ "publish", 'p', "SPEC", "[[ADDR:]HOSTPORT:]PORT: reach a guest's server from 127.0.0.1",
	  take_publish },
	{ "netns", 0, "PATH", "take over a network namespace's interface instead; needs root", TEXT(netns),
	  .effect = CONFIG_WEAKENS },

	{ "env", 'e', "NAME[=VALUE]", "set a variable, or pass on the host's", take_env,
	  .heading = "The command" },
	{ "env-from", 0, "NAME=VARIABLE", "pass on the host's VARIABLE as NAME", take_env_from },
	{ "env-file", 0, "FILE", "set the variables in a file of NAME=VALUE lines", take_env_file,
	  .effect = CONFIG_READS },
	{ "workdir", 'w', "DIR", "start in this directory", TEXT(workdir) },
	{ "user", 'u', "USER[:GROUP]", "run as this user; 0 is root, inside the sandbox only", take_user,
	  TEXT(user_name) },

	{ "timeout", 0, "DURATION", "kill everything after 500ms, 10s, 2m, ...", take_timeout, TEXT(timeout),
	  .heading = "Limits" },
	{ "memory", 0, "SIZE", "past it the largest process is killed (default: 4G, at most half the host's)",
	  take_limit },
	{ "pids", 0, "N", "processes and threads at a time (default: 2048)", take_limit },
	{ "disk", 0, "SIZE", "all that the guest writes, --rw grants included (default: 8G)", take_limit },
	{ "disk-dir", 0, "DIR", "keep large files on DIR's disk, unnamed (default: $TMPDIR or /var/tmp)",
	  TEXT(disk_dir), .effect = CONFIG_WRITES },
	{ "cpus", 0, "N", "a share of the CPUs, such as 2 or 0.5", take_limit },
	{ "cpu-time", 0, "DURATION", "kill everything after this much CPU time in all", take_limit },
	{ "max-output", 0, "SIZE", "kill everything after this much stdout and stderr together", take_limit },

	{ "changes", 0, "DIR", "keep copy-on-write changes, home and /tmp in DIR, and resume from it",
	  TEXT(changes.run), .effect = CONFIG_WRITES, .heading = "Saved changes" },
	{ "show-changes", 0, "DIR", "print as a diff what applying them would write", take_action,
	  DO_SHOW_CHANGES, TEXT(changes.show) },
	{ "apply-changes", 0, "DIR", "write them to the granted directories", take_action, DO_APPLY_CHANGES,
	  TEXT(changes.apply) },
	{ "only", 0, "PATH", "show or apply only what is under PATH", LIST(changes.only) },
	{ "except", 0, "PATH", "leave out what is under PATH", LIST(changes.except) },
	{ "json", 0, NULL, "show them as JSON", SWITCH(changes.json) },

	{ "snapshot", 0, "DIR", "save the whole sandbox in DIR when it first reads stdin, and exit",
	  TEXT(snapshot), .effect = CONFIG_WRITES, .heading = "Snapshots" },
	{ "snapshot-after", 0, "DURATION", "save it after so long instead", TEXT(snapshot_after) },
	{ "restore", 0, "DIR", "go on from the snapshot in DIR, in place of a command", TEXT(restore),
	  .effect = CONFIG_WRITES },

	{ "report", 0, "FILE", "write what the command did and needed, as JSON", take_report,
	  TEXT(reports.report), .effect = CONFIG_WRITES, .heading = "Reports" },
	{ "summary", 0, NULL, "the same in short, on stderr", SWITCH(reports.summary) },
	{ "record-seccomp", 0, "FILE", "write or extend the least Docker seccomp profile for it",
	  TEXT(reports.record_seccomp), .effect = CONFIG_WRITES },
	{ "check-seccomp", 0, "FILE", "fail if a profile would block any of its calls",
	  TEXT(reports.check_seccomp) },

	{ "trace", 0, "[=FILE]", "print every syscall, to stderr or a file", take_trace, TEXT(trace_path),
	  .effect = CONFIG_WRITES, .heading = "The sandbox" },
	{ "config", 0, "FILE", "take options from a file of NAME = VALUE lines", take_config },
	{ "quiet", 'q', NULL, "print no notes, only errors", SWITCH(quiet) },
	{ "platform", 0, "NAME", "how syscalls are caught: seccomp or ptrace", take_platform,
	  TEXT(platform) },
	{ "jail", 0, "TIER", "auto (the default), namespaces, landlock, or none (unsafe)", take_jail },

	{ "list-syscalls", 0, NULL, "each guest syscall: number, name, support, note", take_action,
	  DO_LIST_SYSCALLS, .heading = "Information" },
	{ "list-host-syscalls", 0, NULL, "the host syscalls that the sentry may make, with these options",
	  take_action, DO_LIST_HOST_SYSCALLS },
	{ "list-host-surface", 0, NULL, "the same for every process, with reasons and constraints",
	  take_action, DO_LIST_SURFACE },
	{ "doctor", 0, NULL, "what this host offers, and how to get what it lacks", take_action, DO_DOCTOR },
	{ "help", 'h', NULL, "this text", take_action, DO_HELP },
	{ "version", 0, NULL, "the version", take_action, DO_VERSION },
	{ 0 },
};

static const struct cli syntax = { .options = table };

struct config_reading {
	struct options *options;
	struct config_file *file;
};

/* The dashes are optional, and an option without a value may be given as true or false. */
static void take_setting(void *context, const char *setting)
{
	const struct config_reading *reading = context;
	struct options *o = reading->options;
	const char *value;
	const struct cli_option *option =
		cli_find(&syntax, text_of("--%s", setting + strspn(setting, "-")), &value);
	exit_on_error();
	if (option->take == take_config)
		fatal("one --config file cannot name another; give both on the command line");
	if (option->take == take_action)
		fatal("--%s belongs on the command line", option->name);
	bool off = value && !strcasecmp(value, "false");
	bool is_switch = !cli_needs_value(option) && (!value || off || !strcasecmp(value, "true"));
	if (!is_switch && (!option->value || !value || !*value))
		fatal("%s needs a value: %s", option->name, option->value ?: "true or false");
	if (is_switch && off)
		return;
	struct config_line *line = must_have(malloc(sizeof *line));
	*line = (struct config_line){ reading->file, say_place() };
	o->origin = line;
	value = is_switch ? NULL : value;
	note_request(o, option->effect, option->name, value);
	cli_apply(option, o, value);
	o->origin = NULL;
}

static void take_config(struct options *o, const struct cli_option *option, const char *value)
{
	*APPEND(o->config_files.list, o->config_files.count) = value;
	struct config_reading reading = { o, must_have(calloc(1, sizeof *reading.file)) };
	reading.file->path = value;
	settings_read(
		&(struct settings_reader){ "--config", take_setting, &reading, .blank_separates = true },
		value);
}

/* So that a mistake in an earlier option is reported too. */
static void look_ahead_for_report(struct cli cli)
{
	for (const char *value; cli_has_option(&cli);) {
		const struct cli_option *option = cli_next(&cli, &value);
		if (option && option->take == take_report)
			report_expect(value);
	}
	error_take();
}

/* The others say what sentry-run is to do in place of running one. */
static bool describes_sandbox(const struct cli_option *option)
{
	if (option->offset == offsetof(struct options, snapshot) ||
	    option->offset == offsetof(struct options, snapshot_after))
		return false;
	return option->take != take_action && option->offset != offsetof(struct options, changes.only) &&
	       option->offset != offsetof(struct options, changes.except) &&
	       option->offset != offsetof(struct options, changes.json);
}

static void parse_beside(struct cli *cli, struct options *o, struct cli own, void *target)
{
	while (cli_has_option(cli)) {
		const char *value;
		own.next = cli->next;
		bool is_own = cli_find(&own, *own.next, &value);
		error_take();
		const struct cli_option *option = cli_next(is_own ? &own : cli, &value);
		exit_on_error();
		if (is_own)
			cli->next = own.next;
		else if (!describes_sandbox(option))
			fatal("--%s is an option of sentry-run only; --help lists those that apply here",
			      option->name);
		cli_apply(option, is_own ? target : o, value);
		exit_on_error();
	}
}

struct options options_parse(char **arguments, const struct cli *own, void *target)
{
	struct options o = { .caller = account_of_caller(), .jail_tiers = SAFE_JAIL_TIERS };
	o.user = o.caller;
	struct cli cli = { .options = table, .next = arguments };
	look_ahead_for_report(cli);
	if (own)
		parse_beside(&cli, &o, *own, target);
	else
		cli_parse_options(&cli, &o);
	exit_on_error();
	o.command = cli.next + (*cli.next && !strcmp(*cli.next, "--"));
	options_settle(&o);
	return o;
}

void options_print_sandbox(void)
{
	for (const struct cli_option *option = table; option->name; option++)
		if (describes_sandbox(option))
			cli_print_options(
				&(struct cli){ .options = (struct cli_option[]){ *option, { 0 } } });
}

void options_print_help(void)
{
	puts("Usage: sentry-run [OPTIONS] [--] COMMAND [ARG...]\n"
	     "Run a program on a Linux kernel of its own, in user space.\n"
	     "\n"
	     "It sees the host's system directories, read-only, and the current directory, copy-on-write\n"
	     "and without credentials. It sees no other file, no host variable or process, and no network.");
	cli_print_options(&syntax);
	puts("\nGrants nest, and the longer path wins.\n"
	     "Exit status: the command's, or 128+N if signal N ended it; 124 for a timeout; 125 for an\n"
	     "error of sentry-run; 126 if the command cannot be run; 127 if it is not found.");
}
