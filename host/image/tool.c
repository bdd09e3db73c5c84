/* Finds sentry-image beside this program or on the PATH, and runs it. */
#include "host/image/tool.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "host/error.h"
#include "host/file.h"
#include "host/path.h"

#define TOOL "sentry-image"
#define ERROR_FD_OPTION "--error-fd=3"

enum { ERROR_FD = 3, MESSAGE_BYTES_MAX = 4096 };

static int spawn(pid_t *pid, const char *const *arguments, int input, int errors)
{
	const char *self = path_link_target("/proc/self/exe");
	const char *beside = self ? path_join(path_parent(self), TOOL) : TOOL;
	const char **argv = NULL;
	size_t count = 0;
	*APPEND(argv, count) = self && !access(beside, X_OK) ? beside : TOOL;
	*APPEND(argv, count) = ERROR_FD_OPTION;
	do
		*APPEND(argv, count) = *arguments;
	while (*arguments++);

	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	if (input >= 0)
		posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	else
		posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, errors, ERROR_FD);
	int err = posix_spawnp(pid, argv[0], &actions, NULL, (char **)argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	free(argv);
	return err;
}

static int await(pid_t pid, int errors)
{
	int status = 0;
	char message[MESSAGE_BYTES_MAX] = "";
	while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
		continue;
	if (!status)
		return 0;
	if (pread(errors, message, sizeof message - 1, 0) > 0)
		return error_set("%s", message);
	if (WIFSIGNALED(status))
		return error_set(TOOL " was ended by signal %d", WTERMSIG(status));
	return error_set(TOOL " failed with status %d", WEXITSTATUS(status));
}

int image_tool_run(const char *const *arguments, int input)
{
	AUTO_FD errors = memory_file("", 0);
	if (errors < 0)
		return -1;
	sighandler_t inherited = signal(SIGCHLD, SIG_DFL); /* if it were ignored, the status would be lost */
	pid_t pid;
	int err = spawn(&pid, arguments, input, errors);
	if (err)
		error_set("cannot run " TOOL
			  ", which makes images ready: %s; install it beside %s or on the PATH",
			  strerror(err), program_invocation_short_name);
	else
		await(pid, errors);
	signal(SIGCHLD, inherited);
	return error_status();
}
