/* Reads seccomp profiles, and matches calls against their rules. It takes only constants from libseccomp,
 * whose tables would slow the start of sentry-run. */
#include "host/seccomp/profile.h"

#include "common/x86_64.h"
#include "host/error.h"
#include "host/path.h"

struct named {
	const char *name; /* NULL ends a list */
	uint32_t value;
};

/* clang-format off */
#define NAMED(constant) { #constant, constant }
static const struct named actions[] = {
	NAMED(SCMP_ACT_ALLOW), NAMED(SCMP_ACT_LOG), NAMED(SCMP_ACT_TRAP), NAMED(SCMP_ACT_KILL),
	NAMED(SCMP_ACT_KILL_THREAD), NAMED(SCMP_ACT_KILL_PROCESS),
	{ "SCMP_ACT_ERRNO", SCMP_ACT_ERRNO(0) }, { "SCMP_ACT_TRACE", SCMP_ACT_TRACE(0) },
	{ 0 },
};

static const struct named operators[] = {
	NAMED(SCMP_CMP_NE), NAMED(SCMP_CMP_LT), NAMED(SCMP_CMP_LE), NAMED(SCMP_CMP_EQ), NAMED(SCMP_CMP_GE),
	NAMED(SCMP_CMP_GT), NAMED(SCMP_CMP_MASKED_EQ),
	{ 0 },
};
/* clang-format on */

static const char *const default_capabilities[] = {
	"CAP_AUDIT_WRITE", "CAP_CHOWN",	  "CAP_DAC_OVERRIDE",	  "CAP_FOWNER",	    "CAP_FSETID",
	"CAP_KILL",	   "CAP_MKNOD",	  "CAP_NET_BIND_SERVICE", "CAP_NET_RAW",    "CAP_SETFCAP",
	"CAP_SETGID",	   "CAP_SETPCAP", "CAP_SETUID",		  "CAP_SYS_CHROOT", NULL,
};

static uint32_t read_named(const json_t *object, const char *key, const struct named *known)
{
	const char *name = field_required(object, key);
	while (known->name && strcmp(known->name, name) != 0)
		known++;
	if (!known->name)
		error_set("%s is not supported", name);
	return known->value;
}

static uint32_t read_action(const struct profile *profile, const json_t *object, const char *key,
			    const char *errno_key)
{
	if (profile->dialect == PROFILE_DOCKER && !strcmp(field_required(object, key), "SCMP_ACT_NOTIFY"))
		return SCMP_ACT_NOTIFY;
	uint32_t action = read_named(object, key, actions);
	if (action != SCMP_ACT_ERRNO(0) && action != SCMP_ACT_TRACE(0))
		return action;
	return action | (field(object, errno_key) ? field_within(object, errno_key, 0, UINT16_MAX) : EPERM);
}

/* How many strings of the array at `key` are in a list that ends with NULL. */
static size_t count_in(const char *const *list, const json_t *rule, const char *key)
{
	size_t count = 0;
	const json_t *strings = field_array(rule, key);
	for (; *list; list++)
		for (size_t i = 0; i < json_array_size(strings); i++)
			count += !strcmp(*list, json_string_value(json_array_get(strings, i)) ?: "");
	return count;
}

/* Every minKernel that a profile names is taken to be met. */
static bool docker_excludes(const json_t *rule)
{
	static const char *const architecture[] = { ARCH_DOCKER_NAME, NULL };
	return (field_set(rule, "includes.arches") && !count_in(architecture, rule, "includes.arches")) ||
	       count_in(default_capabilities, rule, "includes.caps") <
		       json_array_size(field(rule, "includes.caps")) ||
	       count_in(architecture, rule, "excludes.arches") ||
	       count_in(default_capabilities, rule, "excludes.caps") ||
	       field_string(rule, "excludes.minKernel");
}

void profile_add_rule(struct profile *profile, json_t *json)
{
	struct rule *rule = APPEND(profile->rules, profile->rule_count);
	*rule = (struct rule){ json, read_action(profile, json, "action", "errnoRet") };
	field_for_each(test, json, "args") {
		unsigned index = field_within(test, "index", 0, ARRAY_SIZE((struct call){ 0 }.args) - 1);
		*APPEND(rule->tests, rule->test_count) =
			(struct scmp_arg_cmp){ index, read_named(test, "op", operators),
					       field_number(test, "value"), field_number(test, "valueTwo") };
		rule->alternatives |= rule->tested & 1U << index;
		rule->tested |= 1U << index;
	}
	if (profile->dialect == PROFILE_OCI)
		return;
	rule->excluded = docker_excludes(json);
	bool has_list = field_array(json, "names");
	if (!field_string(json, "name") && !has_list)
		error_set("\"names\" is missing");
}

struct profile *profile_read(json_t *json, enum profile_dialect dialect)
{
	struct profile *profile = must_have(malloc(sizeof *profile));
	*profile = (struct profile){ json, dialect };
	profile->default_action = read_action(profile, json, "defaultAction", "defaultErrnoRet");
	const json_t *rules = field_array(json, "syscalls");
	for (size_t i = 0; i < json_array_size(rules) && !error_status(); i++) {
		profile_add_rule(profile, json_array_get(rules, i));
		if (error_status())
			error_set("rule %zu: %s", i + 1, error_take());
	}
	return error_status() ? NULL : profile;
}

struct profile *profile_parse(const char *text, size_t size)
{
	size_t mark = strncmp(text, UTF8_MARK, strlen(UTF8_MARK)) ? 0 : strlen(UTF8_MARK);
	json_error_t error;
	json_t *json = json_loadb(text + mark, size - mark, 0, &error);
	if (!json)
		error_set("line %d: %s", error.line, error.text);
	return profile_read(json, PROFILE_DOCKER);
}

static json_t *names_of(const struct named *list)
{
	json_t *names = json_array();
	for (; list->name; list++)
		json_array_append_new(names, json_string(list->name));
	return names;
}

json_t *profile_features(void)
{
	return json_pack("{sb so so s[s]}", "enabled", true, "actions", names_of(actions), "operators",
			 names_of(operators), "archs", ARCH_SECCOMP_NAME);
}

static bool rule_applies(const struct rule *rule, unsigned number)
{
	const char *const name[] = { syscall_table[number].name, NULL };
	return *name && !rule->excluded &&
	       (count_in(name, rule->json, "names") ||
		!strcmp(*name, field_string(rule->json, "name") ?: ""));
}

void profile_watch(const struct profile *profile, struct run_record *record)
{
	for (const struct rule *rule = profile->rules; rule < profile->rules + profile->rule_count; rule++)
		for (unsigned number = 0; rule->tested && number < SYSCALL_COUNT; number++)
			if (rule_applies(rule, number))
				record->watched[number] |= rule->tested;
	record->watched[SYS_clone3] |= 1; /* for the clone that libc would make in its place */
}

static bool passes(const struct scmp_arg_cmp *test, const struct call *call)
{
	uint64_t arg = call->args[test->arg], value = test->datum_a;
	const bool results[] = {
		[SCMP_CMP_NE] = arg != value,
		[SCMP_CMP_LT] = (arg < value),
		[SCMP_CMP_LE] = arg <= value,
		[SCMP_CMP_EQ] = arg == value,
		[SCMP_CMP_GE] = arg >= value,
		[SCMP_CMP_GT] = (arg > value),
		[SCMP_CMP_MASKED_EQ] = (arg & value) == (test->datum_b & value),
	};
	return results[test->op];
}

static bool arguments_match(const struct rule *rule, const struct call *call)
{
	unsigned passed = 0;
	for (unsigned i = 0; i < rule->test_count; i++)
		passed += passes(&rule->tests[i], call);
	return rule->alternatives ? passed > 0 : passed == rule->test_count;
}

/* As in libseccomp, a rule that tests no argument beats those that do. */
const struct rule *profile_find_rule(const struct profile *profile, const struct call *call)
{
	const struct rule *found = NULL;
	for (const struct rule *rule = profile->rules; rule < profile->rules + profile->rule_count; rule++) {
		if (!rule_applies(rule, call->number))
			continue;
		if (!rule->test_count)
			return rule;
		if (!found && arguments_match(rule, call))
			found = rule;
	}
	return found;
}

enum verdict profile_judge(const struct profile *profile, const struct call *call)
{
	const struct rule *rule = profile_find_rule(profile, call);
	uint32_t action = rule ? rule->action : profile->default_action;
	if (action == SCMP_ACT_ALLOW || action == SCMP_ACT_LOG)
		return VERDICT_ALLOWED;
	return action == SCMP_ACT_ERRNO(ENOSYS) ? VERDICT_ENOSYS : VERDICT_BLOCKED;
}
