/* Reading a profile, and matching calls against its rules. */
#include "host/seccomp/profile.h"

#include "host/path.h"
#include "host/say.h"

enum comparison { NE, LT, LE, EQ, GE, GT, MASKED_EQ, COMPARISON_COUNT };

static const char *const comparison_names[] = { "SCMP_CMP_NE",	      "SCMP_CMP_LT", "SCMP_CMP_LE",
						"SCMP_CMP_EQ",	      "SCMP_CMP_GE", "SCMP_CMP_GT",
						"SCMP_CMP_MASKED_EQ", NULL };
static const char *const actions[] = {
	"SCMP_ACT_ALLOW",	 "SCMP_ACT_LOG",  "SCMP_ACT_ERRNO", "SCMP_ACT_KILL",   "SCMP_ACT_KILL_THREAD",
	"SCMP_ACT_KILL_PROCESS", "SCMP_ACT_TRAP", "SCMP_ACT_TRACE", "SCMP_ACT_NOTIFY", NULL
};
enum { ACTION_ALLOW, ACTION_LOG, ACTION_ERRNO };

static const char *const default_capabilities[] = {
	"CAP_AUDIT_WRITE", "CAP_CHOWN",	  "CAP_DAC_OVERRIDE",	  "CAP_FOWNER",	    "CAP_FSETID",
	"CAP_KILL",	   "CAP_MKNOD",	  "CAP_NET_BIND_SERVICE", "CAP_NET_RAW",    "CAP_SETFCAP",
	"CAP_SETGID",	   "CAP_SETPCAP", "CAP_SETUID",		  "CAP_SYS_CHROOT", NULL,
};

/* The place of a JSON string in a list that ends with NULL, or -1. */
static int place_in(const char *const *list, const json_t *string)
{
	for (int i = 0; list[i] && json_is_string(string); i++)
		if (!strcmp(list[i], json_string_value(string)))
			return i;
	return -1;
}

static size_t count_in(const char *const *list, const json_t *strings)
{
	size_t count = 0;
	for (size_t i = 0; i < json_array_size(strings); i++)
		count += place_in(list, json_array_get(strings, i)) >= 0;
	return count;
}

static uint64_t number_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static bool is_array_or_absent(const json_t *value)
{
	return !value || json_is_null(value) || json_is_array(value);
}

/* One in quotes would otherwise be read as 0. */
static bool has_whole_or_no(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);
	return !value || json_is_null(value) || json_is_integer(value);
}

static const char *rule_mistake(const json_t *rule)
{
	const json_t *tests = json_object_get(rule, "args");
	if (!json_is_array(json_object_get(rule, "names")) && !json_is_string(json_object_get(rule, "name")))
		return "has no \"names\"";
	if (place_in(actions, json_object_get(rule, "action")) < 0)
		return "has no known \"action\"";
	for (size_t i = 0; i < json_array_size(tests); i++) {
		const json_t *test = json_array_get(tests, i);
		if (place_in(comparison_names, json_object_get(test, "op")) < 0 ||
		    number_at(test, "index") > 5)
			return "has an argument rule without a known \"op\" and an \"index\" from 0 to 5";
		if (!has_whole_or_no(test, "index") || !has_whole_or_no(test, "value") ||
		    !has_whole_or_no(test, "valueTwo"))
			return "has an \"index\" or a \"value\" that is not a whole number";
	}
	if (!has_whole_or_no(rule, "errnoRet"))
		return "has an \"errnoRet\" that is not a whole number";
	return is_array_or_absent(tests) ? NULL : "has \"args\" that are not a list";
}

json_t *profile_parse(const char *text, size_t size, const char **mistake)
{
	size_t mark = strncmp(text, UTF8_MARK, strlen(UTF8_MARK)) ? 0 : strlen(UTF8_MARK);
	json_error_t error;
	json_t *profile = json_loadb(text + mark, size - mark, 0, &error);
	const json_t *rules = json_object_get(profile, "syscalls");
	*mistake = NULL;
	if (!profile)
		*mistake = text_of("line %d: %s", error.line, error.text);
	else if (place_in(actions, json_object_get(profile, "defaultAction")) < 0 ||
		 !is_array_or_absent(rules))
		*mistake = "a profile has a \"defaultAction\", and a list of \"syscalls\"";
	for (size_t i = 0; !*mistake && i < json_array_size(rules); i++)
		if (rule_mistake(json_array_get(rules, i)))
			*mistake = text_of("rule %zu %s", i + 1, rule_mistake(json_array_get(rules, i)));
	return *mistake ? NULL : profile;
}

/* Every minKernel that a profile names is taken to be met. */
static bool rule_applies(const json_t *rule, unsigned number)
{
	static const char *const architecture[] = { "amd64", NULL };
	const char *const name[] = { syscall_table[number].name, NULL };
	if (!count_in(name, json_object_get(rule, "names")) &&
	    place_in(name, json_object_get(rule, "name")) < 0)
		return false;
	const json_t *includes = json_object_get(rule, "includes"),
		     *excludes = json_object_get(rule, "excludes");
	const json_t *arches = json_object_get(includes, "arches"), *caps = json_object_get(includes, "caps");
	return (!json_array_size(arches) || count_in(architecture, arches)) &&
	       count_in(default_capabilities, caps) == json_array_size(caps) &&
	       !count_in(architecture, json_object_get(excludes, "arches")) &&
	       !count_in(default_capabilities, json_object_get(excludes, "caps")) &&
	       !json_is_string(json_object_get(excludes, "minKernel"));
}

void profile_watch(const json_t *profile, struct run_record *record)
{
	const json_t *rules = json_object_get(profile, "syscalls");
	for (size_t i = 0; i < json_array_size(rules); i++) {
		const json_t *rule = json_array_get(rules, i), *tests = json_object_get(rule, "args");
		for (size_t j = 0; j < json_array_size(tests); j++)
			for (unsigned number = 0; number < SYSCALL_COUNT; number++)
				if (rule_applies(rule, number))
					record->watched[number] |=
						1U << number_at(json_array_get(tests, j), "index");
	}
	record->watched[SYS_clone3] |= 1; /* for the clone that libc would make in its place */
}

static bool passes(const json_t *test, const struct call *call)
{
	uint64_t arg = call->args[number_at(test, "index")], value = number_at(test, "value");
	const bool results[COMPARISON_COUNT] = {
		[NE] = arg != value,
		[LT] = (arg < value),
		[LE] = arg <= value,
		[EQ] = arg == value,
		[GE] = arg >= value,
		[GT] = (arg > value),
		[MASKED_EQ] = (arg & value) == (number_at(test, "valueTwo") & value),
	};
	return results[place_in(comparison_names, json_object_get(test, "op"))];
}

/* All the tests must pass; but if two are of one argument, runc makes each a rule of its own. */
static bool arguments_match(const json_t *tests, const struct call *call)
{
	size_t passed = 0, count = json_array_size(tests);
	unsigned tested = 0;
	for (size_t i = 0; i < count; i++) {
		passed += passes(json_array_get(tests, i), call);
		tested |= 1U << number_at(json_array_get(tests, i), "index");
	}
	return (size_t)__builtin_popcount(tested) < count ? passed > 0 : passed == count;
}

/* As in libseccomp, a rule that tests no argument beats those that do. */
const json_t *profile_find_rule(const json_t *profile, const struct call *call)
{
	const json_t *rules = json_object_get(profile, "syscalls"), *found = NULL;
	for (size_t i = 0; i < json_array_size(rules); i++) {
		const json_t *rule = json_array_get(rules, i), *tests = json_object_get(rule, "args");
		if (!rule_applies(rule, call->number))
			continue;
		if (!json_array_size(tests))
			return rule;
		if (!found && arguments_match(tests, call))
			found = rule;
	}
	return found;
}

enum verdict profile_judge(const json_t *profile, const struct call *call)
{
	const json_t *rule = profile_find_rule(profile, call);
	int action = place_in(actions, rule ? json_object_get(rule, "action")
					    : json_object_get(profile, "defaultAction"));
	uint64_t error = rule ? number_at(rule, "errnoRet") : number_at(profile, "defaultErrnoRet");
	if (action == ACTION_ALLOW || action == ACTION_LOG)
		return VERDICT_ALLOWED;
	return action == ACTION_ERRNO && error == ENOSYS ? VERDICT_ENOSYS : VERDICT_BLOCKED;
}
