/* The client's side of cmd/oci/packet.h. */
#include "host/client/client.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/un.h>

#include "cmd/fatal.h"
#include "host/error.h"
#include "host/file.h"
#include "host/path.h"
#include "host/proc.h"
#include "hostfilter/host.h"

enum { PATIENCE_SECONDS = 60, ANSWER_ROOM_BYTES = 64 << 20 };

const char *const status_names[STATUS_COUNT] = { "creating", "created", "running", "paused", "stopped" };

/* Binds or connects. The path may be too long for an address, so it goes by way of its directory. */
static int open_control(const struct record *r, bool listens)
{
	int dir = open(record_sandbox_path(r, ""), O_PATH | O_DIRECTORY | O_CLOEXEC);
	int control = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (control < 0)
		fatal("cannot make a socket: %m");
	struct sockaddr_un address = { AF_UNIX };
	snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" CONTROL_NAME, dir);
	bool opened = dir >= 0 && !(listens ? bind(control, &address, sizeof address)
					    : connect(control, &address, sizeof address));
	if (!opened && (listens || (errno != ENOENT && errno != ECONNREFUSED)))
		fatal("cannot reach the sandbox of %s: %m", r->id);
	close(dir);
	if (!opened)
		close(control);
	return opened ? control : -1;
}

int client_make_control(const struct record *r)
{
	return open_control(r, true);
}

static void knock(const struct record *r, enum packet_kind kind, int fd, int flags)
{
	int control = open_control(r, false);
	struct timeval patience = { PATIENCE_SECONDS };
	setsockopt(control, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
	if (packet_send(control, &(struct packet){ kind, .fds = { fd }, .fd_count = 1 }, flags) == -EAGAIN &&
	    !flags)
		fatal("the sandbox of %s does not answer", r->id);
	close(control);
}

void client_entrust(const struct record *r, int fd)
{
	knock(r, KNOCK_ENTRUST, fd, 0);
}

static int connect_with(const struct record *r, int flags)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		fatal("cannot make a socket: %m");
	/* The sentry never waits for room, and a list of processes is long. */
	setsockopt(pair[1], SOL_SOCKET, SO_SNDBUFFORCE, &(int){ ANSWER_ROOM_BYTES }, sizeof(int));
	knock(r, KNOCK_CONNECT, pair[1], flags);
	close(pair[1]);
	return pair[0];
}

int client_connect(const struct record *r)
{
	return connect_with(r, 0);
}

struct packet client_hear(int connection)
{
	struct packet answer;
	if (!ppoll(&(struct pollfd){ connection, POLLIN }, 1, &(struct timespec){ PATIENCE_SECONDS }, NULL))
		return (struct packet){ ANSWER_FAILED, STEP_OTHER, ETIMEDOUT, "hear from the sandbox" };
	if (packet_receive(connection, &answer, MSG_DONTWAIT))
		return (struct packet){ ANSWER_FAILED, STEP_STATUS, STATUS_STOPPED };
	packet_close_fds(&answer);
	return answer;
}

static struct packet addressed(const struct record *r, struct packet order)
{
	snprintf(order.text, sizeof order.text, "%s", r->id);
	return order;
}

struct packet client_ask(const struct record *r, int connection, struct packet order)
{
	order = addressed(r, order);
	packet_send(connection, &order, 0); /* if that fails, so does what follows */
	return client_hear(connection);
}

/* Engines look for these very words. */
char *client_explain(const struct packet *failure, const struct process_spec *process)
{
	int err = (int)failure->value;
	char *cause = text_of("%s", strerrordesc_np(err) ?: "unknown error");
	*cause = (char)tolower(*cause);
	switch (process || failure->detail == STEP_STATUS ? failure->detail : STEP_OTHER) {
	case STEP_STATUS:
		if ((uint64_t)failure->value >= STATUS_STOPPED)
			return "container not running";
		return text_of("the container is %s", status_names[failure->value]);
	case STEP_MOUNT:
		return text_of("cannot mount %s: %s", failure->text, cause);
	case STEP_SYSCTL:
		return text_of("the sysctl %s is not supported, or not with that value", failure->text);
	case STEP_CWD:
		return text_of("chdir to cwd (\"%s\") failed: %s", process->cwd, cause);
	case STEP_EXEC:
		return text_of("exec: \"%s\": %s", *process->argv,
			       err == ENOENT && !strchr(*process->argv, '/')
				       ? "executable file not found in $PATH"
				       : cause);
	default:
		return *failure->text ? text_of("cannot %s: %s", failure->text, cause) : cause;
	}
}

static int64_t value_of(const struct record *r, struct packet answer, const char *verb,
			const struct process_spec *process)
{
	if (answer.kind == ANSWER_EXITED)
		fatal("cannot %s %s: the process was killed before it ran; if memory ran out, allow more",
		      verb, r->id);
	if (answer.kind != ANSWER_DONE)
		fatal("cannot %s %s: %s", verb, r->id, client_explain(&answer, process));
	return answer.value;
}

int64_t client_order(const struct record *r, struct packet order, const char *verb)
{
	int connection = client_connect(r);
	struct packet answer = client_ask(r, connection, order);
	close(connection);
	return value_of(r, answer, verb, NULL);
}

/* The parcel becomes the order's first descriptor. */
static struct packet enclose(const struct parcel *parcel, struct packet order)
{
	AUTO_BUFFER bytes = { 0 };
	parcel_pack(*parcel, &bytes);
	order.value = (int64_t)bytes.size;
	order.fds[0] = memory_file(must_have(bytes.failed ? NULL : bytes.data), bytes.size);
	exit_on_error();
	return order;
}

int64_t client_launch(const struct record *r, int connection, enum packet_kind kind,
		      const struct parcel *parcel)
{
	const struct host_stdio *stdio = parcel->process.stdio;
	struct packet order =
		enclose(parcel, (struct packet){ kind, .fds = { [1] = stdio[0].fd, stdio[1].fd, stdio[2].fd },
						 .fd_count = 4 });
	struct packet answer = client_ask(r, connection, order);
	close(order.fds[0]);
	return value_of(r, answer, kind == ORDER_CREATE ? "create" : "exec in", &parcel->process);
}

void client_wire(const struct record *r, int index, const struct wire_config *config, int packets)
{
	struct packet order =
		packets < 0 ? (struct packet){ ORDER_CONFIGURE, index, .fd_count = 1 }
			    : (struct packet){ ORDER_ATTACH, index, .fds[1] = packets, .fd_count = 2 };
	order = enclose(&(struct parcel){ *config }, order);
	client_order(r, order, "connect");
	close(order.fds[0]);
}

void client_preserve(const struct record *r, int connection, int count)
{
	for (int fd = STDERR_FILENO + 1; fd <= STDERR_FILENO + count; fd++) {
		struct packet order = { ORDER_PRESERVE, fcntl(fd, F_GETFL), .fds = { fd }, .fd_count = 1 };
		value_of(r, client_ask(r, connection, order), "pass a descriptor to", NULL);
		close(fd);
	}
}

void client_show_cpus(const struct record *r, const json_t *resources)
{
	cpu_set_t cpus;
	if (!field_set(resources, "cpu.cpus") || sched_getaffinity(r->stand_in.pid, sizeof cpus, &cpus))
		return;
	int file = memory_file(&cpus, sizeof cpus);
	exit_on_error();
	client_order(r, (struct packet){ ORDER_CPUS, .fds = { file }, .fd_count = 1 }, "set the CPUs of");
	close(file);
}

void client_kill_unheard(const struct record *r)
{
	int connection = connect_with(r, MSG_DONTWAIT);
	struct packet order = addressed(r, (struct packet){ ORDER_KILL, true, SIGKILL });
	packet_send(connection, &order, MSG_DONTWAIT);
	close(connection);
}

enum status client_status(const struct record *r)
{
	if (r->creator.pid)
		return host_process_lives(r->creator) ? STATUS_CREATING : STATUS_STOPPED;
	if (!host_process_lives(r->stand_in))
		return STATUS_STOPPED;
	int connection = client_connect(r);
	struct packet answer = client_ask(r, connection, (struct packet){ ORDER_STATUS });
	close(connection);
	if (answer.kind == ANSWER_FAILED && answer.detail == STEP_STATUS)
		return STATUS_STOPPED;
	uint64_t status = value_of(r, answer, "learn the state of", NULL);
	return MIN(status, STATUS_STOPPED);
}

/* Every stub is a child of the sentry's first thread, so the sentry cannot name any other process. */
json_t *client_stubs(const struct record *r)
{
	json_t *stubs = json_object();
	size_t count;
	pid_t *children = proc_children_of(r->sentry.pid, &count);
	if (!host_process_lives(r->sentry))
		return stubs;
	for (size_t i = 0; i < count; i++) {
		struct file_text status = proc_text_of(children[i], "status");
		uint64_t jailed_pid = proc_field(&status, "\nNSpid:");
		if (jailed_pid)
			json_object_set_new(stubs, text_of("%lu", jailed_pid), json_integer(children[i]));
	}
	return stubs;
}
