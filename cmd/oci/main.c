/* sentry-oci: an OCI runtime with runc's command line. docs/containers.md has the design. */
#include <stdio.h>

#include "cmd/oci/commands.h"
#include "cmd/oci/log.h"
#include "host/launcher/streams.h"
#include "host/listings.h"
#include "hostfilter/allowlist.h"

static const struct command commands[] = {
	{ "create", command_create, "ID", 1, 1, "Make a container from a bundle, ready to start" },
	{ "start", command_start, "ID", 1, 1, "Run a created container's program" },
	{ "run", command_run, "ID", 1, 1, "Create a container, start it, wait for it and delete it" },
	{ "exec", command_exec, "ID [COMMAND [ARG...]]", 1, SIZE_MAX, "Run another process in a container" },
	{ "kill", command_kill, "ID [SIGNAL]", 1, 2, "Signal a container's first process" },
	{ "pause", command_pause, "ID", 1, 1, "Suspend a container's processes" },
	{ "resume", command_resume, "ID", 1, 1, "Let a paused container go on" },
	{ "checkpoint", command_checkpoint, "ID", 1, 1,
	  "Save a running container in a snapshot, and delete it" },
	{ "restore", command_restore, "ID", 1, 1, "Run a container from a snapshot" },
	{ "update", command_update, "ID", 1, 1, "Change a container's limits" },
	{ "delete", command_delete, "ID", 1, 1, "Remove what is left of a container" },
	{ "state", command_state, "ID", 1, 1, "Print a container's state" },
	{ "list", command_list, "", 0, 0, "List the containers" },
	{ "ps", command_ps, "ID [OPTION OF ps...]", 1, SIZE_MAX, "List a container's processes" },
	{ "events", command_events, "ID", 1, 1, "Print a container's statistics and out-of-memory kills" },
	{ "spec", command_spec, "", 0, 0, "Write a config.json to start from" },
	{ "features", command_features, "", 0, 0, "Print what config.json may ask for" },
	{ "install", command_install, "ENGINE [FILE]", 1, 2,
	  "Configure docker, containerd, podman or cri-o" },
	{ 0 },
};

int main(int argc, char **argv)
{
	fatal_configure(EXIT_FAILURE, log_error);
	error_use_lower_case();
	streams_claim((struct host_stdio[3]){ 0 });
	exit_on_error();
	struct arguments a = arguments_parse(argv + (argc > 0), commands);
	int status = 0;
	if (a.version)
		puts("sentry-oci version " SENTRY_VERSION "\ncommit: v" SENTRY_VERSION
		     "\nspec: " OCI_VERSION);
	else if (a.list_host_syscalls)
		list_host_syscalls(FOR_WRITES | FOR_NETWORK | FOR_ENGINE | FOR_OWNERS);
	else if (a.help || !a.command)
		arguments_print_help();
	else
		status = a.command->run(&a);
	if (fflush(stdout) || ferror(stdout))
		fatal("cannot write to standard output: %m");
	return status;
}
