/* Formats a syscall's arguments for the trace. What cannot be read from the guest is shown as its address. */
#include "syscalls/trace_args.h"

#include <arpa/inet.h>
#include <linux/limits.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "syscalls/trace_names.h"

enum { ARGS_MAX = 6, BYTES_SHOWN = 32, ITEMS_SHOWN = 32, VARIABLES_COUNTED = 4096 };

struct arg {
	struct task *task;
	struct buffer *out;
	gaddr_t addr;
	uint64_t next; /* the argument after it, which may be its length */
	long result;
};

static void show_quoted(struct buffer *out, const char *bytes, size_t size, bool cut)
{
	static const char special[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
	buffer_printf(out, "\"");
	for (size_t i = 0; i < size; i++) {
		unsigned char byte = bytes[i];
		const char *escape = byte ? strchr(special, byte) : NULL;
		bool digit_follows = i + 1 < size && bytes[i + 1] >= '0' && bytes[i + 1] <= '9';
		if (escape)
			buffer_printf(out, "\\%c", letters[escape - special]);
		else if (byte >= ' ' && byte <= '~')
			buffer_append(out, &byte, 1);
		else
			buffer_printf(out, "\\%0*o", digit_follows ? 3 : 1, byte);
	}
	buffer_printf(out, "\"%s", cut ? "..." : "");
}

static void show_address(struct buffer *out, gaddr_t addr)
{
	if (addr.raw)
		buffer_printf(out, "%#lx", addr.raw);
	else
		buffer_printf(out, "NULL");
}

/* If it cannot, it shows the address. */
static bool fetch(const struct arg *arg, void *to, size_t size)
{
	bool fetched = arg->addr.raw && !copy_in(arg->task, to, arg->addr, size);
	if (!fetched)
		show_address(arg->out, arg->addr);
	return fetched;
}

static struct arg pointing_at(const struct arg *arg, uint64_t addr)
{
	return (struct arg){ .task = arg->task, .out = arg->out, .addr = gaddr(addr) };
}

static void show_string(const struct arg *arg)
{
	char text[PATH_MAX];
	ssize_t length = copy_string_in(arg->task, text, arg->addr, sizeof text);
	if (length == -EFAULT)
		show_address(arg->out, arg->addr);
	else
		show_quoted(arg->out, text, length < 0 ? sizeof text : (size_t)length, length < 0);
}

static void show_bytes(const struct arg *arg, uint64_t size)
{
	char bytes[BYTES_SHOWN];
	if (fetch(arg, bytes, MIN(size, sizeof bytes)))
		show_quoted(arg->out, bytes, MIN(size, sizeof bytes), size > sizeof bytes);
}

static void show_buffer_in(const struct arg *arg)
{
	show_bytes(arg, arg->next);
}

static void show_buffer_out(const struct arg *arg)
{
	show_bytes(arg, MIN((uint64_t)arg->result, arg->next));
}

/* Reads a pointer from an array of them. One that cannot be read is NULL. */
static uint64_t pointer_at(const struct arg *arg, size_t index)
{
	uint64_t pointer;
	return copy_in(arg->task, &pointer, gaddr_add(arg->addr, index * sizeof pointer), sizeof pointer)
		       ? 0
		       : pointer;
}

static void show_argv(const struct arg *arg)
{
	struct arg item;
	buffer_printf(arg->out, "[");
	for (size_t i = 0; (item = pointing_at(arg, pointer_at(arg, i))).addr.raw; i++) {
		buffer_printf(arg->out, "%s", i == ITEMS_SHOWN ? ", ..." : i ? ", " : "");
		if (i == ITEMS_SHOWN)
			break;
		show_string(&item);
	}
	buffer_printf(arg->out, "]");
}

/* Variables may hold secrets, so they are only counted. */
static void show_envp(const struct arg *arg)
{
	size_t count = 0;
	while (count < VARIABLES_COUNTED && pointer_at(arg, count))
		count++;
	show_address(arg->out, arg->addr);
	buffer_printf(arg->out, " /* %zu vars */", count);
}

static void show_vectors(const struct arg *arg, uint64_t valid_bytes)
{
	struct iovec vectors[ITEMS_SHOWN];
	size_t count = MIN(arg->next, ITEMS_SHOWN);
	if (!fetch(arg, vectors, count * sizeof *vectors))
		return;
	buffer_printf(arg->out, "[");
	for (size_t i = 0; i < count; i++) {
		struct arg base = pointing_at(arg, (uintptr_t)vectors[i].iov_base);
		uint64_t size = MIN(vectors[i].iov_len, valid_bytes);
		buffer_printf(arg->out, "%s{iov_base=", i ? ", " : "");
		show_bytes(&base, size);
		buffer_printf(arg->out, ", iov_len=%zu}", vectors[i].iov_len);
		valid_bytes -= size;
	}
	buffer_printf(arg->out, "%s]", count < arg->next ? ", ..." : "");
}

static void show_vectors_in(const struct arg *arg)
{
	show_vectors(arg, UINT64_MAX);
}

static void show_vectors_out(const struct arg *arg)
{
	show_vectors(arg, arg->result);
}

static void show_int(const struct arg *arg)
{
	int value;
	if (fetch(arg, &value, sizeof value))
		buffer_printf(arg->out, "[%d]", value);
}

static void show_fd_pair(const struct arg *arg)
{
	int fds[2];
	if (fetch(arg, fds, sizeof fds))
		buffer_printf(arg->out, "[%d, %d]", fds[0], fds[1]);
}

static void show_stat(const struct arg *arg)
{
	struct stat status;
	if (!fetch(arg, &status, sizeof status))
		return;
	buffer_printf(arg->out, "{st_mode=");
	trace_show_file_mode(arg->out, status.st_mode);
	buffer_printf(arg->out, ", st_size=%ld, ...}", status.st_size);
}

static void show_pollfds(const struct arg *arg)
{
	struct pollfd fds[ITEMS_SHOWN];
	size_t count = MIN(arg->next, ITEMS_SHOWN);
	if (!fetch(arg, fds, count * sizeof *fds))
		return;
	buffer_printf(arg->out, "[");
	for (size_t i = 0; i < count; i++) {
		buffer_printf(arg->out, "%s{fd=%d, events=", i ? ", " : "", fds[i].fd);
		trace_show_poll_events(arg->out, fds[i].events);
		buffer_printf(arg->out, "}");
	}
	buffer_printf(arg->out, "%s]", count < arg->next ? ", ..." : "");
}

static void show_short_signal(struct buffer *out, int signo)
{
	if (sigabbrev_np(signo))
		buffer_printf(out, "%s", sigabbrev_np(signo));
	else
		buffer_printf(out, "RT_%d", signo - SIGNAL_FIRST_REALTIME);
}

void trace_show_signal(struct buffer *out, int signo)
{
	if (signo < 1 || signo > SIGNAL_MAX) {
		buffer_printf(out, "%d", signo);
		return;
	}
	buffer_printf(out, "SIG");
	show_short_signal(out, signo);
}

static void show_wait_status(const struct arg *arg)
{
	int status;
	if (!arg->result) {
		show_address(arg->out, arg->addr);
	} else if (!fetch(arg, &status, sizeof status)) {
		return;
	} else if (WIFEXITED(status)) {
		buffer_printf(arg->out, "[exited with %d]", WEXITSTATUS(status));
	} else if (WIFCONTINUED(status)) {
		buffer_printf(arg->out, "[continued]");
	} else {
		buffer_printf(arg->out, "[%s by ", WIFSTOPPED(status) ? "stopped" : "killed");
		trace_show_signal(arg->out, WIFSTOPPED(status) ? WSTOPSIG(status) : WTERMSIG(status));
		buffer_printf(arg->out, "]");
	}
}

/* A set of most signals is shown by those that it lacks. */
static void show_signal_set(const struct arg *arg)
{
	sigmask_t set;
	if (!fetch(arg, &set, sizeof set))
		return;
	bool inverted = __builtin_popcountll(set) > SIGNAL_MAX / 2;
	buffer_printf(arg->out, inverted ? "~[" : "[");
	for (set = inverted ? ~set : set; set; set &= set - 1) {
		show_short_signal(arg->out, __builtin_ffsll((long long)set));
		buffer_printf(arg->out, "%s", set & (set - 1) ? " " : "");
	}
	buffer_printf(arg->out, "]");
}

static void show_timespec(const struct arg *arg)
{
	struct timespec time;
	if (fetch(arg, &time, sizeof time))
		buffer_printf(arg->out, "{tv_sec=%ld, tv_nsec=%ld}", time.tv_sec, time.tv_nsec);
}

static void show_socket_address(const struct arg *arg)
{
	union {
		sa_family_t family;
		struct sockaddr_un local;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} address = { 0 };
	char text[INET6_ADDRSTRLEN];
	size_t size = MIN((uint32_t)arg->next, sizeof address.local);
	if (!fetch(arg, &address, size))
		return;
	buffer_printf(arg->out, "{sa_family=");
	trace_show_names(arg->out, A_FAMILY, address.family);
	if (address.family == AF_UNIX && size > sizeof address.family) {
		const char *path = address.local.sun_path;
		size_t room = size - sizeof address.family;
		buffer_printf(arg->out, ", sun_path=%s", *path ? "" : "@");
		show_quoted(arg->out, path + !*path, *path ? strnlen(path, room) : room - 1, false);
	} else if (address.family == AF_INET || address.family == AF_INET6) {
		const void *host =
			address.family == AF_INET ? (void *)&address.v4.sin_addr : &address.v6.sin6_addr;
		buffer_printf(arg->out, ", port=%u, address=\"%s\"", ntohs(address.v4.sin_port),
			      inet_ntop(address.family, host, text, sizeof text));
	}
	buffer_printf(arg->out, "}");
}

/* The kinds that point at something. */
static const struct pointer_kind {
	void (*show)(const struct arg *arg);
	bool filled_by_call;
} pointer_kinds[] = {
	[A_PATH] = { show_string },
	[A_ARGV] = { show_argv },
	[A_ENVP] = { show_envp },
	[A_BUF_IN] = { show_buffer_in },
	[A_BUF_OUT] = { show_buffer_out, true },
	[A_IOV_IN] = { show_vectors_in },
	[A_IOV_OUT] = { show_vectors_out, true },
	[A_INT_OUT] = { show_int, true },
	[A_FD_PAIR_OUT] = { show_fd_pair, true },
	[A_STAT_OUT] = { show_stat, true },
	[A_POLLFDS] = { show_pollfds },
	[A_WAIT_STATUS_OUT] = { show_wait_status, true },
	[A_SIGSET_IN] = { show_signal_set },
	[A_SIGSET_OUT] = { show_signal_set, true },
	[A_TIMESPEC_IN] = { show_timespec },
	[A_TIMESPEC_OUT] = { show_timespec, true },
	[A_SOCKADDR_IN] = { show_socket_address },
};

static struct pointer_kind pointer_kind_of(enum arg_kind kind)
{
	return kind < ARRAY_SIZE(pointer_kinds) ? pointer_kinds[kind] : (struct pointer_kind){ 0 };
}

static void show_scalar(struct buffer *out, enum arg_kind kind, uint64_t value)
{
	if (kind == A_DIRFD && (int)value == AT_FDCWD)
		buffer_printf(out, "AT_FDCWD");
	else if (kind == A_INT || kind == A_FD || kind == A_DIRFD)
		buffer_printf(out, "%d", (int)value);
	else if (kind == A_LONG)
		buffer_printf(out, "%ld", (long)value);
	else if (kind == A_SIZE)
		buffer_printf(out, "%lu", value);
	else if (kind == A_MODE)
		buffer_printf(out, "%#o", (uint16_t)value);
	else if (kind == A_ADDR)
		show_address(out, gaddr(value));
	else if (kind == A_SIGNAL)
		trace_show_signal(out, (int)value);
	else if (!trace_show_names(out, kind, value))
		buffer_printf(out, "%#lx", value);
}

/* Of a call with no handler nothing is known, so all six registers are shown. */
static enum arg_kind kind_at(const struct syscall_handler *call, int index)
{
	return index == ARGS_MAX ? A_END : call->run ? call->args[index] : A_HEX;
}

static int first_filled(const struct syscall_handler *call)
{
	int index = 0;
	while (kind_at(call, index) && !pointer_kind_of(kind_at(call, index)).filled_by_call)
		index++;
	return index;
}

/* With the comma that follows it. */
static void show_arg(struct buffer *out, struct task *t, const struct syscall_handler *call,
		     const struct sysargs *a, int index, long result)
{
	struct arg arg = { t, out, arg_addr(a, index), index + 1 < ARGS_MAX ? a->raw[index + 1] : 0, result };
	struct pointer_kind pointer = pointer_kind_of(kind_at(call, index));
	if (!pointer.show)
		show_scalar(out, kind_at(call, index), a->raw[index]);
	else if (!t->mm || !arg.addr.raw || (pointer.filled_by_call && result < 0))
		show_address(out, arg.addr);
	else
		pointer.show(&arg);
	if (kind_at(call, index + 1))
		buffer_printf(out, ", ");
}

void trace_args_before(struct buffer *out, struct task *t, const struct syscall_handler *call,
		       const struct sysargs *a)
{
	for (int index = 0; index < first_filled(call); index++)
		show_arg(out, t, call, a, index, 0);
}

void trace_args_after(struct buffer *out, struct task *t, const struct syscall_handler *call,
		      const struct sysargs *a, long result)
{
	for (int index = first_filled(call); kind_at(call, index); index++)
		show_arg(out, t, call, a, index, result);
}
