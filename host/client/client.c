/* Connects to a sandbox, sends it requests, and puts its failures into words. */
#include "host/client/client.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/un.h>

#include "host/error.h"
#include "hostfilter/host.h"

enum { TIMEOUT_SECONDS = 60, ANSWER_ROOM_BYTES = 64 << 20 };

const char *const status_names[STATUS_COUNT] = { "creating", "created", "running", "paused", "stopped" };

/* Binds or connects. The path may be too long for an address, so it goes by way of its directory. Returns the
 * socket or a negative errno. */
static int open_control(const char *directory, bool listens)
{
	int dir = host_result(open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC));
	if (dir < 0)
		return dir;
	struct sockaddr_un address = { AF_UNIX };
	snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" CONTROL_NAME, dir);
	int control = host_result(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)), err = 0;
	if (control >= 0)
		err = host_result(listens ? bind(control, &address, sizeof address)
					  : connect(control, &address, sizeof address));
	close(dir);
	if (err)
		close(control);
	return err ?: control;
}

static int unreachable(const char *directory, int err)
{
	errno = -err;
	return error_set("cannot reach the sandbox in %s: %m", directory);
}

int client_make_control(const char *directory)
{
	int control = open_control(directory, true);
	return control < 0 ? unreachable(directory, control) : control;
}

static int send_to_launcher(const char *directory, enum message_type type, int fd, int flags)
{
	int control = open_control(directory, false);
	if (control == -ENOENT || control == -ECONNREFUSED)
		return 0;
	if (control < 0)
		return unreachable(directory, control);
	setsockopt(control, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){ TIMEOUT_SECONDS },
		   sizeof(struct timeval));
	int err = message_send(control, &(struct message){ type, .has_fd = true, .fd = fd }, flags);
	close(control);
	return err == -EAGAIN && !flags ? error_set("the sandbox in %s does not answer", directory) : 0;
}

int client_keep_open(const char *directory, int fd)
{
	return send_to_launcher(directory, MESSAGE_KEEP_OPEN, fd, 0);
}

int client_add_member(const char *directory, pid_t pid)
{
	int member = HOST(pidfd_open, (long)pid, 0L);
	if (member < 0)
		return unreachable(directory, member);
	int err = send_to_launcher(directory, MESSAGE_MEMBER, member, 0);
	close(member);
	return err;
}

int client_connect(const char *directory, int flags)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return error_set("cannot make a socket: %m");
	/* The sentry never waits for room, and a list of processes is long. */
	setsockopt(pair[1], SOL_SOCKET, SO_SNDBUFFORCE, &(int){ ANSWER_ROOM_BYTES }, sizeof(int));
	int err = send_to_launcher(directory, MESSAGE_CLIENT, pair[1], flags);
	close(pair[1]);
	if (err)
		close(pair[0]);
	return err ?: pair[0];
}

static int pass(int connection, struct passed_fd passed)
{
	struct message m = { MESSAGE_PASS, .has_fd = true, .fd = passed.host.fd, .passed = passed };
	return m.fd < 0 ? 0 : message_send(connection, &m, 0);
}

static int pass_descriptors(int connection, const struct process_spec *process)
{
	int err = 0;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && !err; fd++)
		err = pass(connection, (struct passed_fd){ fd, process->stdio[fd] });
	for (size_t i = 0; i < process->passed_count && !err; i++)
		err = pass(connection, process->passed[i]);
	return err;
}

int client_queue_request(int connection, const struct message *request)
{
	bool starts = request->type == MESSAGE_CREATE || request->type == MESSAGE_EXEC;
	int err = starts ? pass_descriptors(connection, &request->control.process) : 0;
	err = err ?: message_send(connection, request, 0);
	return err == -EPIPE || err == -ECONNRESET ? 0 : err;
}

int client_send_request(int connection, const struct message *request)
{
	errno = -client_queue_request(connection, request);
	if (!errno)
		return 0;
	return error_set("cannot send a request to the sentry: %m; raise ulimit %s",
			 errno == EFBIG ? "-f" : "-n");
}

struct message client_receive(int connection)
{
	struct message answer;
	if (!ppoll(&(struct pollfd){ connection, POLLIN }, 1, &(struct timespec){ TIMEOUT_SECONDS }, NULL))
		return message_of_failure(FAILED_KERNEL, ETIMEDOUT, "hear from the sandbox");
	if (message_receive(connection, &answer, MSG_DONTWAIT))
		return (struct message){ MESSAGE_FAILED, .failure = { FAILED_STATUS, STATUS_STOPPED } };
	message_close(&answer);
	return answer;
}

struct message client_exchange(int connection, struct message request)
{
	request.wants_reply = true;
	int err = client_queue_request(connection, &request);
	return err ? message_of_failure(FAILED_KERNEL, err, "send a request") : client_receive(connection);
}

int64_t client_call(int connection, struct message request, const char *action)
{
	bool starts = request.type == MESSAGE_CREATE || request.type == MESSAGE_EXEC;
	struct message answer = client_exchange(connection, request);
	if (answer.type == MESSAGE_REPLY && answer.result >= 0)
		return answer.result;
	return error_set("cannot %s: %s", action,
			 client_explain(&answer, starts ? &request.control.process : NULL));
}

static const char *explain_start(const struct message_failure *failure, const struct process_spec *process,
				 const char *cause)
{
	if (failure->stage == FAILED_CWD)
		return text_of("chdir to cwd (\"%s\") failed: %s", process->cwd, cause);
	if (failure->error == ENOENT && !strchr(*process->argv, '/'))
		cause = "executable file not found in $PATH";
	return text_of("exec: \"%s\": %s", *process->argv, cause);
}

/* Engines look for these very words. */
const char *client_explain(const struct message *answer, const struct process_spec *process)
{
	if (answer->type == MESSAGE_ENDED)
		return "the process was killed before it ran; if memory ran out, allow more";
	if (answer->type != MESSAGE_FAILED)
		return "the sentry's answer makes no sense; please report it";
	const struct message_failure *failure = &answer->failure;
	char *cause = text_of("%s", strerrordesc_np(failure->error) ?: "unknown error");
	*cause = (char)tolower(*cause);
	if (process && (failure->stage == FAILED_CWD || failure->stage == FAILED_EXEC))
		return explain_start(failure, process, cause);
	switch (failure->stage) {
	case FAILED_STATUS:
		if (failure->entry >= STATUS_STOPPED)
			return "container not running";
		return text_of("the container is %s", status_names[failure->entry]);
	case FAILED_MOUNT:
		return text_of("cannot mount %s: %s", *failure->path ? failure->path : "a grant", cause);
	case FAILED_SYSCTL:
		return text_of("the sysctl %s is not supported, or not with that value", failure->path);
	case FAILED_SNAPSHOT:
		return failure->path;
	case FAILED_ASSERTION:
		return text_of("internal error at %s; please report it", failure->what);
	default:
		if (!failure->error)
			return failure->what;
		return *failure->what ? text_of("cannot %s: %s", failure->what, cause) : cause;
	}
}
