/* sentry-image: fetches and unpacks the images of sentry-run and sentry-box. docs/images.md is its manual. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "cmd/image/commands.h"
#include "host/file.h"
#include "host/json.h"
#include "host/launcher/streams.h"

static const struct command commands[] = {
	{ "pull", command_pull, "IMAGE...", 1, INT_MAX, "Fetch and unpack images, and print their ids" },
	{ "ls", command_ls, "", 0, 0, "List the images in the store" },
	{ "rm", command_rm, "IMAGE...", 1, INT_MAX, "Remove images, by name or by id" },
	{ "prune", command_prune, "", 0, 0, "Remove what no name and no sandbox needs" },
	{ "save", command_save, "IMAGE", 1, 1, "Write an archive that Docker, Podman and skopeo load" },
	/* Only for sentry-box, so --help leaves them out. */
	{ "prepare", command_prepare, "", 0, 0 },
	{ "commit", command_commit, "NAME [BASE]", 1, 2 },
	{ 0 },
};

#define TEXT(field) .type = CLI_TEXT, .offset = offsetof(struct arguments, field)
#define SWITCH(field) .type = CLI_BOOL, .offset = offsetof(struct arguments, field)

static const struct cli_option options[] = {
	{ "tag", 't', "NAME", "give the image this name instead", TEXT(tag), .commands = " pull save " },
	{ "max-size", 0, "SIZE", "refuse an image that unpacks to more (default: 64G)", TEXT(max_size),
	  .commands = " pull " },
	{ "max-entries", 0, "N", "refuse an image with more entries (default: 2000000)", TEXT(max_entries),
	  .commands = " pull " },
	{ "plain-http", 0, NULL, "accept a registry that has no TLS, as is always done on loopback",
	  SWITCH(plain_http), .commands = " pull " },
	{ "quiet", 'q', NULL, "show no progress and no summary", SWITCH(quiet), .commands = " pull prune " },
	{ "json", 0, NULL, "print them as JSON", SWITCH(json), .commands = " ls " },
	{ "all", 'a', NULL, "also remove the named images that no sandbox is using", SWITCH(all),
	  .commands = " prune " },
	{ "output", 'o', "FILE", "write it to FILE, and not to standard output", TEXT(output),
	  .commands = " save " },
	{ "help", 'h', NULL, "this text", SWITCH(help), .commands = "*" },
	{ "version", 0, NULL, "the version", SWITCH(version) },
	/* For the other programs: see host/image/tool.h and cmd/box/commit.c. */
	{ "error-fd", 0, "FD", NULL, TEXT(error_fd) },
	{ "loaded", 0, "FILE", NULL, TEXT(loaded), .commands = " commit " },
	{ "user", 0, "UID:GID", NULL, TEXT(user), .commands = " commit " },
	{ 0 },
};

static int error_fd;

static void pass_error_on(const char *message)
{
	if (!write_fully(error_fd, message, strlen(message), 0))
		exit(EXIT_FAILURE);
}

static void prepare_process(void)
{
	signal(SIGCHLD, SIG_DFL);
	signal(SIGXFSZ, SIG_IGN);
	struct rlimit files; /* each layer takes a few */
	if (!getrlimit(RLIMIT_NOFILE, &files))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	streams_claim((struct host_stdio[3]){ 0 });
	exit_on_error();
	json_prepare();
}

int main(int argc, char **argv)
{
	fatal_configure(EXIT_FAILURE, NULL);
	prepare_process();
	struct arguments a = { 0 };
	struct cli cli = { "sentry-image", "Fetch, list and remove the images of sentry-run and sentry-box",
			   options, commands, .next = argv + (argc > 0) };
	if (!cli_parse_options(&cli, &a) && *cli.next)
		cli_parse_command(&cli, &a, &a.operands, &a.help);
	exit_on_error();
	if (a.error_fd) {
		prctl(PR_SET_PDEATHSIG, (long)SIGKILL);
		error_fd = (int)strtol(a.error_fd, NULL, 10);
		fatal_configure(EXIT_FAILURE, pass_error_on);
	}
	int status = EXIT_SUCCESS;
	if (a.version)
		puts("sentry-image " SENTRY_VERSION);
	else if (a.help || !cli.command)
		cli_print_help(&cli);
	else
		status = cli.command->run(&a);
	if (fflush(stdout) || ferror(stdout))
		fatal("cannot write to standard output: %m");
	return status;
}
