/* Comparing a workload's calls with a profile, and extending one to allow them. */
#include "host/seccomp/seccomp.h"

#include <sys/file.h>

#include "host/error.h"
#include "host/path.h"
#include "host/seccomp/docker.h"

enum { PROFILE_BYTES_MAX = 4 << 20, LOCK_TRIES = 1000 };
#define LOCK_PAUSE_NS (10 * NS_PER_MS)

struct calls {
	struct call *list;
	size_t count;
};

static struct calls calls_of(const struct run_record *record)
{
	struct calls calls = { 0 };
	for (unsigned number = 0; number < SYSCALL_COUNT; number++)
		if (record->syscalls[number].calls && !record->watched[number] && syscall_table[number].name)
			APPEND(calls.list, calls.count)->number = number;
	record_for_each(item, &record->lists[RECORD_ARGUMENTS]) {
		if (item->values[0] >= SYSCALL_COUNT || !syscall_table[item->values[0]].name)
			continue;
		struct call *call = APPEND(calls.list, calls.count);
		call->number = item->values[0];
		memcpy(call->args, item->values + 1, sizeof call->args);
	}
	return calls;
}

/* A filter cannot read clone3's flags. Profiles say that it is missing, and libc falls back on this. */
static struct call fallback_of(const struct call *clone3)
{
	return (struct call){ SYS_clone, { clone3->args[0] } };
}

/* Sets of calls are JSON objects, from each name to how it is shown. */
static void list_call(json_t *set, const struct call *call, const struct run_record *record)
{
	const char *name = syscall_table[call->number].name;
	char *shown = text_of("%s", name);
	for (size_t i = 0; i < ARRAY_SIZE(call->args) && call->number != SYS_clone3; i++)
		if (record->watched[call->number] & 1U << i)
			shown = text_of("%s (argument %zu is %#lx)", shown, i, call->args[i]);
	if (!json_object_get(set, name))
		json_object_set_new(set, name, json_string(shown));
}

static void say_calls(json_t *set, const char *heading)
{
	const char *name, *line = NULL;
	json_t *shown;
	json_object_foreach(set, name, shown)
		line = text_of("%s%s %s", line ?: heading, line ? "," : ":", json_string_value(shown));
	if (line)
		say("%s", line);
}

struct profile *seccomp_prepare_check(const char *path, struct run_record *record)
{
	size_t size;
	const char *text = path_read(path, PROFILE_BYTES_MAX, &size);
	struct profile *profile = text ? profile_parse(text, size) : NULL;
	if (!text)
		error_set("cannot read --check-seccomp \"%s\": %m; make one with --record-seccomp", path);
	else if (!profile)
		error_set("%s: not a seccomp profile: %s", path, error_take());
	else
		profile_watch(profile, record);
	return profile;
}

bool seccomp_check(const struct profile *profile, const char *path, const struct run_record *record)
{
	json_t *blocked = json_object();
	struct calls calls = calls_of(record);
	for (size_t i = 0; i < calls.count; i++) {
		struct call call = calls.list[i];
		if (call.number == SYS_clone3 && profile_judge(profile, &call) == VERDICT_ENOSYS)
			call = fallback_of(&call);
		if (profile_judge(profile, &call) != VERDICT_ALLOWED)
			list_call(blocked, &call, record);
	}
	say_calls(blocked, text_of("%s would block", path));
	bool cut = record->lists[RECORD_ARGUMENTS].cut;
	if (cut)
		say("%s tests arguments that took more than %d values, so not every call was checked", path,
		    RECORD_ITEMS_MAX);
	return !cut && !json_object_size(blocked);
}

/* The profile in the file, or a new one if that is empty. NULL on an error. */
static struct profile *read_back(const struct output *out)
{
	static const char empty[] = "{\"defaultAction\": \"SCMP_ACT_ERRNO\", \"defaultErrnoRet\": 1,"
				    " \"architectures\": [\"SCMP_ARCH_X86_64\"]}";
	char *text = must_have(calloc(1, PROFILE_BYTES_MAX + 1));
	ssize_t size = out->shared ? 0 : host_pread(out->fd, text, PROFILE_BYTES_MAX, 0, 0);
	if (!size)
		size = stpcpy(text, empty) - text;
	struct profile *profile = size > 0 ? profile_parse(text, size) : NULL;
	free(text);
	if (!profile)
		error_set("%s: not a seccomp profile, so it cannot be extended: %s; remove it to start anew",
			  out->path, size < 0 ? strerror((int)-size) : error_take());
	return profile;
}

/* Other runs may be adding to the same file. A lock that is never released is no reason to hang. */
static void lock(const struct output *out)
{
	for (int tries = LOCK_TRIES; tries && flock(out->fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
	     tries--)
		host_ppoll(NULL, 0, &(struct timespec){ 0, LOCK_PAUSE_NS }, NULL);
}

static void unlock(const struct output *out)
{
	flock(out->fd, LOCK_UN | LOCK_NB);
}

int seccomp_prepare_record(const struct output *out, struct run_record *record)
{
	lock(out);
	struct profile *profile = read_back(out);
	unlock(out);
	if (!profile)
		return -1;
	profile_watch(profile, record);
	profile_watch(docker_argument_rules(), record);
	return 0;
}

/* Puts a name, in its order, in the first rule that does nothing but allow. */
static void allow_name(struct profile *profile, const char *name)
{
	json_t *names = NULL;
	for (const struct rule *rule = profile->rules; rule < profile->rules + profile->rule_count; rule++)
		if (!names && json_object_size(rule->json) == 2 && rule->action == SCMP_ACT_ALLOW)
			names = field(rule->json, "names");
	if (!names) {
		json_t *rule =
			json_pack("{so ss}", "names", names = json_array(), "action", "SCMP_ACT_ALLOW");
		json_array_insert_new(field(profile->json, "syscalls"), 0, rule);
		profile_add_rule(profile, rule);
	}
	size_t at = 0;
	while (at < json_array_size(names) &&
	       strcmp(json_string_value(json_array_get(names, at)) ?: "", name) < 0)
		at++;
	json_array_insert_new(names, at, json_string(name));
}

struct extension {
	struct profile *profile, *docker;
	json_t *blocked_by_docker, *blocked_by_rule;
	const struct run_record *record;
};

static bool docker_tests_arguments(unsigned number)
{
	return number == SYS_socket || number == SYS_clone || number == SYS_personality;
}

static void allow(struct extension *e, const struct call *call)
{
	enum verdict verdict = profile_judge(e->profile, call);
	const struct rule *dockers = profile_find_rule(e->docker, call);
	if (verdict == VERDICT_ALLOWED || (verdict == VERDICT_ENOSYS && call->number == SYS_clone3))
		return;
	if (profile_find_rule(e->profile, call)) {
		list_call(e->blocked_by_rule, call, e->record);
	} else if (dockers) {
		json_array_append(field(e->profile->json, "syscalls"), dockers->json);
		profile_add_rule(e->profile, dockers->json);
	} else if (docker_blocks(call->number) || docker_tests_arguments(call->number)) {
		list_call(e->blocked_by_docker, call, e->record);
	} else {
		allow_name(e->profile, syscall_table[call->number].name);
	}
}

static void extend(struct profile *profile, const char *path, const struct run_record *record)
{
	if (!field(profile->json, "syscalls"))
		json_object_set_new(profile->json, "syscalls", json_array());
	struct extension e = { profile, docker_argument_rules(), json_object(), json_object(), record };
	for (unsigned number = 0; number < SYSCALL_COUNT; number++)
		if (container_needs(number))
			allow(&e, &(struct call){ number });
	struct calls calls = calls_of(record);
	for (const struct call *call = calls.list; call < calls.list + calls.count; call++) {
		allow(&e, call);
		if (call->number == SYS_clone) /* a profile may have hidden the clone3 that came first */
			allow(&e, &(struct call){ SYS_clone3 });
		struct call fallback = fallback_of(call);
		if (call->number == SYS_clone3)
			allow(&e, &fallback);
	}
	say_calls(e.blocked_by_docker,
		  text_of("left out of %s, since Docker's default profile blocks them", path));
	say_calls(e.blocked_by_rule, text_of("left as they are in %s, which has rules against them", path));
	if (record->lists[RECORD_ARGUMENTS].cut)
		say("arguments took more than %d values, so %s may lack some calls", RECORD_ITEMS_MAX, path);
}

bool seccomp_record(const struct output *out, const struct run_record *record)
{
	lock(out);
	struct profile *profile = read_back(out);
	if (profile)
		extend(profile, out->path, record);
	else
		say("%s", error_take());
	bool written = profile && output_replace(out, json_ascii(profile->json));
	unlock(out);
	return written;
}
