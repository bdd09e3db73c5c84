/* Prints a report as a short table and a verdict on stderr, for --summary. */

#include <unistd.h>

#include "host/config/size.h"
#include "host/escape.h"
#include "host/file.h"
#include "host/json.h"
#include "host/report/document.h"
#include "host/say.h"

enum { SHOWN_MAX = 6, SHOWN_BYTES_MAX = 200 };

static void print_row(const char *label, const char *text)
{
	char *line = text_of("  %-13s%s\n", label, printable_text(text));
	write_fully(STDERR_FILENO, line, strlen(line), -1);
}

static const char *text_at(const json_t *object, const char *key)
{
	return field_string(object, key) ?: "";
}

static size_t size_at(const json_t *object, const char *key)
{
	return json_array_size(field_array(object, key));
}

/* A row for each of the first few strings. */
static void print_list(const char *label, const json_t *strings)
{
	size_t count = json_array_size(strings);
	for (size_t i = 0; i < MIN(count, SHOWN_MAX); i++)
		print_row(i ? "" : label,
			  text_of("%.*s", SHOWN_BYTES_MAX, json_string_value(json_array_get(strings, i))));
	if (count > SHOWN_MAX)
		print_row("", text_of("and %zu more", count - SHOWN_MAX));
}

static void print_outcome(const json_t *document)
{
	print_row("exit",
		  text_of("%ld (%s)", field_number(document, "exit.code"), text_at(document, "exit.reason")));
	print_list("limits hit", field(document, "exit.limits_hit"));
	print_row("time",
		  text_of("%.2fs, with %.2fs of CPU", json_real_value(field(document, "usage.wall_seconds")),
			  json_real_value(field(document, "usage.cpu_seconds"))));
	print_row("peak memory", size_text(field_number(document, "usage.peak_memory_bytes")));
	print_row("processes", text_of("%zu", size_at(document, "processes")));
}

static json_t *list_requests(const json_t *requests)
{
	json_t *lines = json_array();
	for (size_t i = 0; i < json_array_size(requests); i++) {
		const json_t *request = json_array_get(requests, i);
		json_int_t status = json_integer_value(json_object_get(request, "status"));
		json_array_append_new(
			lines, json_of_text(text_of("%s %s %s%s", status ? text_of("%lld", status) : "---",
						    text_at(request, "method"), text_at(request, "host"),
						    text_at(request, "path"))));
	}
	return lines;
}

static void print_reach(const json_t *document)
{
	const json_t *files = field(document, "files"), *network = field(document, "network");
	const json_t *sandbox = field(document, "sandbox");
	print_row("files",
		  text_of("%zu read, %zu written, %zu deleted, %zu denied", size_at(files, "read"),
			  size_at(files, "written"), size_at(files, "deleted"), size_at(files, "denied")));
	print_list("  written", field(files, "written"));
	print_list("  deleted", field(files, "deleted"));
	print_list("  denied", field(files, "denied"));
	print_row("network", text_of("%zu allowed, %zu denied", size_at(network, "allowed"),
				     size_at(network, "denied")));
	print_list("  allowed", field(network, "allowed"));
	print_list("  denied", field(network, "denied"));
	print_list("  requests", list_requests(field(network, "requests")));
	if (*text_at(sandbox, "jail"))
		print_row("sandbox", text_of("%s platform, %s jail, %zu host syscalls, %zu grants",
					     text_at(sandbox, "platform"), text_at(sandbox, "jail"),
					     size_at(sandbox, "host_syscalls"), size_at(sandbox, "grants")));
	print_list("cut short", field(document, "truncated"));
}

static json_t *list_unsupported(const json_t *requests)
{
	json_t *lines = json_array();
	for (size_t i = 0; i < json_array_size(requests); i++) {
		const json_t *request = json_array_get(requests, i);
		const char *syscall = text_at(request, "syscall"), *kind = text_at(request, "kind");
		const char *what = strcmp(kind, "syscall")
					   ? text_of("%s: %s %s", syscall, kind, text_at(request, "value"))
					   : syscall;
		if (strcmp(syscall, "rseq") != 0) /* every glibc program tries it, and does without */
			json_array_append_new(
				lines, json_of_text(text_of("%s, by %s", what, text_at(request, "program"))));
	}
	return lines;
}

void summary_print(json_t *document)
{
	const json_t *unsupported = list_unsupported(field(document, "unsupported"));
	size_t missed = json_array_size(unsupported);
	say("summary");
	print_outcome(document);
	print_reach(document);
	print_list("unsupported", unsupported);
	size_t needed = json_object_size(field(document, "syscalls"));
	bool tried_rseq = !strcmp(text_at(document, "syscalls.rseq.support"), "none");
	if (missed)
		print_row("verdict", text_of("needs %zu syscalls; %zu of its requests %s not supported",
					     needed, missed, missed == 1 ? "is" : "are"));
	else
		print_row("verdict", text_of("needs %zu syscalls, all supported%s", needed,
					     tried_rseq ? " (but for rseq, which libc does without)" : ""));
}
