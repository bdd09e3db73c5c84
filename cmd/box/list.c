/* The commands `ls`, `ps` and `inspect`. What the guest has chosen is escaped before it is printed. */
#include <stdio.h>

#include "cmd/box/commands.h"
#include "cmd/box/rpc.h"
#include "cmd/box/state.h"
#include "cmd/fatal.h"
#include "host/config/size.h"
#include "host/escape.h"
#include "hostfilter/host.h"

/* So many boxes are asked at a time, and together they get so long to answer. */
enum { BATCH = 128 };
#define ANSWER_TIMEOUT_NS (3 * NS_PER_SEC)

static const char *shown(const json_t *text)
{
	return printable_text(text_value(text));
}

static const char *shown_words(const json_t *words)
{
	AUTO_BUFFER line = { 0 };
	for (size_t i = 0; i < json_array_size(words); i++)
		buffer_printf(&line, "%s%s", i ? " " : "", shown(json_array_get(words, i)));
	return text_of("%s", line.data ?: "");
}

static const char *shown_size(int64_t bytes)
{
	return size_text(bytes);
}

static const char *shown_time(int64_t ms)
{
	double seconds = (double)ms / 1000;
	if (seconds < 120)
		return text_of("%.3gs", seconds);
	return seconds < 7200 ? text_of("%.0fm", seconds / 60) : text_of("%.0fh", seconds / 3600);
}

static const char *shown_count(int64_t count)
{
	return text_of("%ld", count);
}

static const char *shown_age(const json_t *box)
{
	int64_t age_ms = (int64_t)(clock_now(CLOCK_REALTIME) / NS_PER_MS) - field_number(box, "created_ms");
	return shown_time(MAX(age_ms, 0) / 1000 * 1000);
}

/* Returns NULL if the box is gone. */
static json_t *await_description(struct rpc *rpc, uint64_t deadline_ns)
{
	bool is_open = rpc->fd >= 0;
	json_t *message = NULL;
	while (is_open && !(message = rpc_next(rpc))) {
		struct timespec timeout = timespec_from_ns(ns_until(deadline_ns, monotonic_now()));
		if (!ppoll(&(struct pollfd){ rpc->fd, POLLIN }, 1, &timeout, NULL))
			break;
		is_open = rpc_read(rpc);
	}
	if (rpc->fd >= 0)
		close(rpc->fd);
	if (field_object(message, "result"))
		return field(message, "result");
	pid_t launcher = state_launcher(rpc->name);
	const char *state = "ending";
	if (rpc->fd == -ENOENT)
		state = "starting";
	else if (rpc->fd == -EAGAIN || (is_open && !message))
		state = "unresponsive";
	return launcher < 0 ? NULL
			    : json_pack("{ss ss}", "name", rpc->name, "state", launcher ? state : "dead");
}

static json_t *describe_boxes(struct words names)
{
	json_t *boxes = json_array();
	for (size_t first = 0; first < names.count; first += BATCH) {
		struct rpc batch[BATCH];
		size_t count = MIN(names.count - first, BATCH);
		for (size_t i = 0; i < count; i++) {
			batch[i] = (struct rpc){ names.list[first + i],
						 (int)host_result(state_connect(names.list[first + i],
										SOCK_NONBLOCK)) };
			if (batch[i].fd >= 0)
				rpc_send(&batch[i], "inspect", NULL, NULL, 0);
		}
		uint64_t deadline_ns = deadline_after(ANSWER_TIMEOUT_NS);
		for (size_t i = 0; i < count; i++)
			json_array_append(boxes, await_description(&batch[i], deadline_ns));
	}
	return boxes;
}

static void print_boxes(const json_t *boxes)
{
	int width = (int)strlen("NAME");
	size_t i;
	const json_t *box;
	json_array_foreach(boxes, i, box)
		width = MAX(width, (int)strlen(field_required(box, "name")));
	printf("%-*s  %-8s %5s %5s %9s  %s\n", width, "NAME", "STATE", "AGE", "PIDS", "MEMORY", "WORKDIR");
	json_array_foreach(boxes, i, box) {
		printf("%-*s  ", width, field_required(box, "name"));
		if (field(box, "usage"))
			printf("%-8s %5s %5ld %9s  %s\n", field_required(box, "state"), shown_age(box),
			       field_number(box, "usage.pids"),
			       shown_size(field_number(box, "usage.memory_bytes")),
			       shown(field(box, "workdir")));
		else
			puts(field_required(box, "state"));
	}
}

int command_ls(const struct arguments *a)
{
	struct words names = state_names();
	if (a->json)
		fputs(json_ascii(describe_boxes(names)), stdout);
	else if (!a->quiet)
		print_boxes(describe_boxes(names));
	else
		for (size_t i = 0; i < names.count; i++)
			puts(names.list[i]);
	return 0;
}

int command_ps(const struct arguments *a)
{
	struct rpc rpc = rpc_open(*a->operands.list);
	const json_t *result = rpc_call(&rpc, "ps", NULL);
	if (a->json) {
		fputs(json_ascii(field(result, "processes")), stdout);
		return 0;
	}
	printf("%7s %7s %6s %5s %6s  %s\n", "PID", "PPID", "UID", "STATE", "ID", "COMMAND");
	field_for_each(p, result, "processes") {
		const char *words = shown_words(field(p, "argv"));
		printf("%7ld %7ld %6ld %5s %6ld  %s\n", field_number(p, "pid"), field_number(p, "ppid"),
		       field_number(p, "uid"), field_required(p, "state"), field_number(p, "command"),
		       *words ? words : text_of("[%s]", shown(field(p, "name"))));
	}
	return 0;
}

static void print_row(const char *label, const char *value)
{
	printf("%-13s %s\n", label, value);
}

static void print_use(const json_t *box, const char *label, const char *key,
		      const char *(*show)(int64_t amount))
{
	const json_t *limit = field(field(box, "limits"), key);
	print_row(label, text_of("%s%s%s", show(field_number(field(box, "usage"), key)), limit ? " of " : "",
				 limit ? show(json_integer_value(limit)) : ""));
}

static void print_description(const json_t *box)
{
	static const char *const texts[] = { "name",	 "state",   "socket", "jail",
					     "platform", "workdir", "home",   "changes" };
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		if (field(box, texts[i]))
			print_row(texts[i], shown(field(box, texts[i])));
	print_row("user", text_of("%ld:%ld", field_number(box, "uid"), field_number(box, "gid")));
	print_row("launcher", shown_count(field_number(box, "pid")));
	print_row("age", shown_age(box));
	print_row("idle timeout",
		  field(box, "idle_timeout_ms") ? shown_time(field_number(box, "idle_timeout_ms")) : "none");
	print_use(box, "memory", "memory_bytes", shown_size);
	print_use(box, "pids", "pids", shown_count);
	print_use(box, "disk", "disk_bytes", shown_size);
	print_use(box, "CPU time", "cpu_time_ms", shown_time);
	print_use(box, "output", "output_bytes", shown_size);
	field_for_each(port, box, "ports")
		print_row(text_of("port %ld", field_number(port, "guest_port")), port_host_endpoint(port));
	field_for_each(command, box, "commands") {
		const char *state = field(command, "status")
					    ? text_of("exit %ld", field_number(command, "status.exit_code"))
					    : "running";
		print_row(text_of("command %ld", field_number(command, "command")),
			  text_of("%s: %s", state, shown_words(field(command, "argv"))));
	}
}

int command_inspect(const struct arguments *a)
{
	struct rpc rpc = rpc_open(*a->operands.list);
	const json_t *box = rpc_call(&rpc, "inspect", NULL);
	if (a->json)
		fputs(json_ascii(box), stdout);
	else
		print_description(box);
	return 0;
}
