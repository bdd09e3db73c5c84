/* The tool show_changes. Only the user can apply them, so no tool does. */
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/box/mcp/tools.h"
#include "host/error.h"

/* Runs `sentry-box diff`. Returns its pid and the pipe of both its streams, or -1. */
static pid_t start_diff(const char *name, int *output)
{
	int ends[2];
	pid_t pid = pipe2(ends, O_CLOEXEC) ? -1 : fork();
	if (pid < 0)
		return error_set("cannot start sentry-box diff: %m");
	if (!pid) {
		dup2(ends[1], STDOUT_FILENO);
		dup2(ends[1], STDERR_FILENO);
		execl("/proc/self/exe", "sentry-box", "diff", name, NULL);
		say("cannot start sentry-box diff: %m");
		_exit(EXIT_OWN_ERROR);
	}
	close(ends[1]);
	*output = ends[0];
	return pid;
}

static void show_changes(struct link *box, const json_t *arguments, struct result *r)
{
	int output = -1, status;
	pid_t pid = start_diff(box->rpc.name, &output);
	if (pid < 0)
		return;
	static struct excerpt patch;
	char bytes[1 << 16];
	for (ssize_t size; (size = read(output, bytes, sizeof bytes)) > 0;)
		excerpt_add(&patch, reader_over(bytes, size));
	r->is_error = waitpid(pid, &status, 0) < 0 || status;
	result_quote(r, NULL, &patch);
	if (r->is_error)
		return;
	if (patch.total)
		result_say(r, "[the user can write these to the host with: sentry-box apply %s]",
			   box->rpc.name);
	else
		result_say(r, "[no changes]");
}

const struct tool show_changes_tool = {
	.name = "show_changes",
	.title = "Show the changes",
	.description = "Returns, as a patch, what the sandbox has changed in its copy of the host's "
		       "directories. The "
		       "host's own files have not changed. Writes to a directory that the operator has made "
		       "writable "
		       "reach the host at once, and are not shown.",
	.run = show_changes,
	.read_only = true,
	.unconfined = true,
};
