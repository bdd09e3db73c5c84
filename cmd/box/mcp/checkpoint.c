/* The tools checkpoint and rollback. The server keeps each checkpoint as an open file that has no name, so
 * none outlives it. A rollback replaces the box with one that has the same name and options. */
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/box/commands.h"
#include "cmd/box/mcp/tools.h"
#include "cmd/box/snapshot.h"
#include "cmd/box/state.h"
#include "host/error.h"
#include "host/process.h"

enum { KEPT_MAX = 16, EXIT_SECONDS = 30 };

static struct arguments box_arguments;
static int files[KEPT_MAX]; /* by number; one that is empty stands for a checkpoint that has failed */
static int64_t last_number;

void checkpoints_start(const struct arguments *a)
{
	box_arguments = *a;
}

static int *file_of(int64_t number)
{
	return &files[number % KEPT_MAX];
}

static bool exists(int64_t number)
{
	return number >= 1 && number <= last_number && number > last_number - KEPT_MAX &&
	       lseek(*file_of(number), 0, SEEK_END) > 0;
}

/* The number of one that has failed is used again. */
static void open_next_file(void)
{
	last_number += !last_number || exists(last_number);
	if (*file_of(last_number) > 0)
		close(*file_of(last_number));
	*file_of(last_number) = snapshot_scratch_open(&box_arguments.sandbox);
	error_take();
}

static void checkpoint(struct link *box, const json_t *arguments, struct result *r)
{
	int file = *file_of(last_number);
	if (file < 0)
		error_set("there is no place for a checkpoint on the host");
	else if (rpc_try(&box->rpc, "snapshot", NULL, file))
		result_say(r, "[checkpoint %ld]", last_number);
	else if (ftruncate(file, 0))
		error_set("cannot discard a checkpoint that has failed: %m");
	else
		error_set("%s", rpc_message(box->rpc.error));
}

/* In a child, since a creation that fails exits. */
static bool create_box(int restore_fd, struct result *r)
{
	int messages[2], status;
	pid_t pid = pipe2(messages, O_CLOEXEC | O_NONBLOCK) ? -1 : fork();
	if (!pid) {
		dup2(messages[1], STDERR_FILENO);
		box_arguments.sandbox.restore_fd = restore_fd;
		box_create(&box_arguments);
		_exit(0);
	}
	if (pid > 0 && waitpid(pid, &status, 0) == pid && !status)
		return true;
	char text[PIPE_BUF] = "";
	if (pid > 0 && read(messages[0], text, sizeof text - 1) > 0)
		result_say(r, "%s", text);
	return false;
}

static void rollback(struct link *box, const json_t *arguments, struct result *r)
{
	int64_t latest = last_number - !exists(last_number);
	int64_t number = field(arguments, "checkpoint") ? field_number(arguments, "checkpoint") : latest;
	if (!exists(number)) {
		error_set("there is no such checkpoint; the last %d that checkpoint has made are kept",
			  KEPT_MAX);
		return;
	}
	struct host_process launcher = host_process_of(state_launcher(box->rpc.name));
	if (!link_call(box, "remove", NULL))
		return;
	host_process_await(launcher,
			   EXIT_SECONDS); /* until then it holds its ports, and the lock of --changes */
	if (create_box(*file_of(number), r))
		result_say(r, "[back at checkpoint %ld]", number);
	else if (create_box(0, r))
		error_set("the rollback has failed, and the sandbox has been started afresh");
	else
		error_set("the rollback has failed; the user has to restart this MCP server");
}

const struct tool checkpoint_tool = {
	.name = "checkpoint",
	.title = "Save a checkpoint",
	.description =
		"Saves the whole state of the sandbox: its files, its running processes and the variables of "
		"run_python. Returns a number for rollback. It is quick, so use it before a risky step. The "
		"last 16 are kept.",
	.prepare = open_next_file,
	.run = checkpoint,
	.holds = HOLDS_ALL,
	.waits_for_all = true,
	.unconfined = true,
};

const struct tool rollback_tool = {
	.name = "rollback",
	.title = "Go back to a checkpoint",
	.description =
		"Puts the sandbox back as it was at a checkpoint: files, processes and Python variables. It "
		"cannot undo network requests, or writes to a directory that the operator has made writable. "
		"All checkpoints stay, later ones too.",
	.run = rollback,
	.holds = HOLDS_ALL,
	.waits_for_all = true,
	.unconfined = true,
	.parameters = { { "checkpoint", PARAMETER_COUNT, false, "Its number. Default: the latest" } },
};
