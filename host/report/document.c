/* Builds the JSON of --report from the record of a run and its outcome. */
#include "host/report/document.h"

#include <sys/wait.h>

#include "host/json.h"
#include "host/listings.h"
#include "host/report/log.h"
#include "host/say.h"

/* Every reader takes a count for a signed 64-bit number. */
static json_t *json_count(uint64_t count)
{
	return json_integer((json_int_t)MIN(count, INT64_MAX));
}

static const char *exit_reason(const struct outcome *outcome, int status)
{
	if (!outcome || outcome->kind == OUTCOME_FAILED || outcome->kind == OUTCOME_SENTRY_DIED)
		return "error";
	unsigned hit = outcome->used.limits_hit;
	if (consumption_was_fatal(&outcome->used))
		return limit_name(hit & 1U << LIMIT_OUTPUT ? LIMIT_OUTPUT : LIMIT_CPU_TIME);
	if (outcome->kind == OUTCOME_TIMED_OUT)
		return "timeout";
	/* A shell passes on the death of its command as the same status. */
	if (hit & 1U << LIMIT_MEMORY && status == 128 + SIGKILL)
		return limit_name(LIMIT_MEMORY);
	return WIFSIGNALED(outcome->wait_status) ? "signaled" : "exited";
}

static json_t *signal_of(int wait_status)
{
	return WIFSIGNALED(wait_status) ? json_integer(WTERMSIG(wait_status)) : json_null();
}

static json_t *describe_exit(const struct outcome *outcome, int status)
{
	const char *reason = exit_reason(outcome, status);
	bool error = !strcmp(reason, "error");
	json_t *hit = json_array();
	for (enum limit limit = 0; outcome && limit < LIMIT_COUNT; limit++)
		if (outcome->used.limits_hit & 1U << limit)
			json_array_append_new(hit, json_string(limit_name(limit)));
	int wait_status = 0;
	if (!error)
		wait_status = outcome->kind == OUTCOME_TIMED_OUT ? SIGKILL : outcome->wait_status;
	return json_pack("{si so ss so so*}", "code", status, "signal", signal_of(wait_status), "reason",
			 reason, "limits_hit", hit, "message", error ? json_of_text(last_said()) : NULL);
}

static double seconds(uint64_t ns)
{
	uint64_t whole_us = ns / NS_PER_US;
	return (double)whole_us * NS_PER_US / NS_PER_SEC;
}

static json_t *describe_usage(const struct consumption *used)
{
	return json_pack("{sf sf so}", "wall_seconds", seconds(used->wall_ns), "cpu_seconds",
			 seconds(used->cpu_ns), "peak_memory_bytes", json_count(used->peak_memory_bytes));
}

static const char *name_of_call(uint64_t number)
{
	return (number < SYSCALL_COUNT ? syscall_table[number].name : NULL) ?: text_of("syscall_%ld", number);
}

static json_t *describe_syscalls(const struct run_record *record)
{
	json_t *calls = json_object();
	for (unsigned number = 0; number < SYSCALL_COUNT; number++) {
		const struct record_calls *counts = &record->syscalls[number];
		if (counts->calls)
			json_object_set_new(calls, name_of_call(number),
					    json_pack("{so so ss}", "calls", json_count(counts->calls),
						      "errors", json_count(counts->errors), "support",
						      support_name(syscall_table[number].support)));
	}
	return calls;
}

typedef json_t *describer(const struct record_item *item, struct reader text);

static json_t *describe_unsupported(const struct record_item *item, struct reader text)
{
	json_t *kind = json_of_bytes(record_next_string(&text));
	bool in_call = (int64_t)item->values[0] != -1;
	return json_pack("{so ss? ss so so}", "kind", kind, "syscall",
			 in_call ? name_of_call(item->values[0]) : NULL, "value",
			 text_of("%#lx", item->values[1]), "program",
			 json_of_bytes(record_next_string(&text)), "count", json_count(item->count));
}

static json_t *describe_process(const struct record_item *item, struct reader text)
{
	json_t *program = json_of_bytes(record_next_string(&text)), *argv = json_array();
	while (text.left)
		json_array_append_new(argv, json_of_bytes(record_next_string(&text)));
	bool exited = item->ended && WIFEXITED(item->wait_status);
	return json_pack("{so so so so so so}", "pid", json_count(item->values[0]), "parent",
			 json_count(item->values[1]), "program", program, "argv", argv, "code",
			 exited ? json_integer(WEXITSTATUS(item->wait_status)) : json_null(), "signal",
			 signal_of(item->ended ? item->wait_status : 0));
}

static json_t *describe_request(const struct record_item *item, struct reader text)
{
	json_t *method = json_of_bytes(record_next_string(&text)),
	       *host = json_of_bytes(record_next_string(&text));
	return json_pack("{so so so so so so so so}", "method", method, "host", host, "port",
			 json_count(item->values[0]), "path", json_of_bytes(text), "status",
			 item->values[1] ? json_count(item->values[1]) : json_null(), "request_bytes",
			 json_count(item->values[2]), "response_bytes", json_count(item->values[3]), "count",
			 json_count(item->count));
}

static json_t *describe_text(const struct record_item *item, struct reader text)
{
	return json_of_bytes(text);
}

/* Adds the list's name to `truncated` if it was cut. */
static json_t *describe_list(const struct record_list *list, describer *describe, const char *name,
			     json_t *truncated)
{
	json_t *items = json_array();
	size_t budget = RECORD_TEXT_BYTES; /* honest items share no text */
	record_for_each(item, list) {
		struct reader text = record_text(list, item);
		if (text.left > budget)
			break;
		budget -= text.left;
		json_array_append_new(items, describe(item, text));
	}
	if (list->cut)
		json_array_append_new(truncated, json_string(name));
	return items;
}

static json_t *describe_files(const struct sandbox *sandbox, json_t *truncated)
{
	static const char *const names[] = { [RECORD_READ] = "read",
					     [RECORD_WRITTEN] = "written",
					     [RECORD_DELETED] = "deleted",
					     [RECORD_DENIED] = "denied" };
	json_t *files = json_object();
	for (size_t kind = 0; kind < ARRAY_SIZE(names); kind++)
		json_object_set_new(files, names[kind],
				    describe_list(&sandbox->record->lists[kind], describe_text,
						  text_of("files.%s", names[kind]), truncated));
	if (!sandbox->engine) /* a container's paths are not the host's */
		withheld_find(sandbox);
	bool said = sandbox->record->lists[RECORD_DENIED].cut;
	json_array_extend(json_object_get(files, "denied"),
			  describe_list(&sandbox->log->withheld, describe_text, "files.denied",
					said ? NULL : truncated));
	return files;
}

json_t *document_make(const struct sandbox *sandbox, const struct outcome *outcome, int status)
{
	const struct run_record *record = sandbox->record;
	json_t *truncated = json_array();
	json_t *document =
		json_pack("{si so so so}", "version", REPORT_VERSION, "exit", describe_exit(outcome, status),
			  "usage", describe_usage(outcome ? &outcome->used : &(struct consumption){ 0 }),
			  "syscalls", describe_syscalls(record));
	json_object_set_new(document, "unsupported",
			    describe_list(&record->lists[RECORD_UNSUPPORTED], describe_unsupported,
					  "unsupported", truncated));
	json_object_set_new(
		document, "processes",
		describe_list(&record->lists[RECORD_PROCESSES], describe_process, "processes", truncated));
	json_object_set_new(document, "files", describe_files(sandbox, truncated));
	json_t *allowed = describe_list(&sandbox->log->allowed, describe_text, "network.allowed", truncated);
	json_t *denied = describe_list(&sandbox->log->denied, describe_text, "network.denied", truncated);
	json_t *requests = NULL;
	if (sandbox->network.http)
		requests = describe_list(&sandbox->log->requests, describe_request, "network.requests",
					 truncated);
	json_object_set_new(
		document, "network",
		json_pack("{so so so*}", "allowed", allowed, "denied", denied, "requests", requests));
	json_object_set_new(document, "sandbox", describe_sandbox(sandbox, outcome));
	if (json_array_size(truncated))
		json_object_set(document, "truncated", truncated);
	return document;
}
