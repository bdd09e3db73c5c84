/* Reads the "process" object of the OCI specification into a process spec. */
#include "cmd/oci/process.h"

#include <fnmatch.h>
#include <linux/capability.h>

#include "cmd/oci/engines.h"
#include "cmd/oci/log.h"
#include "cmd/oci/tuning.h"

/* clang-format off */
#define NAMED(constant) [constant] = #constant
const char *const capability_names[CAP_COUNT + 1] = {
	NAMED(CAP_CHOWN), NAMED(CAP_DAC_OVERRIDE), NAMED(CAP_DAC_READ_SEARCH), NAMED(CAP_FOWNER),
	NAMED(CAP_FSETID), NAMED(CAP_KILL), NAMED(CAP_SETGID), NAMED(CAP_SETUID), NAMED(CAP_SETPCAP),
	NAMED(CAP_LINUX_IMMUTABLE), NAMED(CAP_NET_BIND_SERVICE), NAMED(CAP_NET_BROADCAST), NAMED(CAP_NET_ADMIN),
	NAMED(CAP_NET_RAW), NAMED(CAP_IPC_LOCK), NAMED(CAP_IPC_OWNER), NAMED(CAP_SYS_MODULE), NAMED(CAP_SYS_RAWIO),
	NAMED(CAP_SYS_CHROOT), NAMED(CAP_SYS_PTRACE), NAMED(CAP_SYS_PACCT), NAMED(CAP_SYS_ADMIN),
	NAMED(CAP_SYS_BOOT), NAMED(CAP_SYS_NICE), NAMED(CAP_SYS_RESOURCE), NAMED(CAP_SYS_TIME),
	NAMED(CAP_SYS_TTY_CONFIG), NAMED(CAP_MKNOD), NAMED(CAP_LEASE), NAMED(CAP_AUDIT_WRITE),
	NAMED(CAP_AUDIT_CONTROL), NAMED(CAP_SETFCAP), NAMED(CAP_MAC_OVERRIDE), NAMED(CAP_MAC_ADMIN),
	NAMED(CAP_SYSLOG), NAMED(CAP_WAKE_ALARM), NAMED(CAP_BLOCK_SUSPEND), NAMED(CAP_AUDIT_READ),
	NAMED(CAP_PERFMON), NAMED(CAP_BPF), NAMED(CAP_CHECKPOINT_RESTORE),
};

static const char *const rlimit_names[RLIM_NLIMITS + 1] = {
	NAMED(RLIMIT_CPU), NAMED(RLIMIT_FSIZE), NAMED(RLIMIT_DATA), NAMED(RLIMIT_STACK), NAMED(RLIMIT_CORE),
	NAMED(RLIMIT_RSS), NAMED(RLIMIT_NPROC), NAMED(RLIMIT_NOFILE), NAMED(RLIMIT_MEMLOCK), NAMED(RLIMIT_AS),
	NAMED(RLIMIT_LOCKS), NAMED(RLIMIT_SIGPENDING), NAMED(RLIMIT_MSGQUEUE), NAMED(RLIMIT_NICE),
	NAMED(RLIMIT_RTPRIO), NAMED(RLIMIT_RTTIME),
};
/* clang-format on */

/* They keep a container from the host's files and devices, which a guest cannot reach anyway. */
static const char *const stock_apparmor_profiles[] = {
	"",
	"unconfined",
	"docker-default",
	"cri-containerd.apparmor.d",
	"containers-default*",
	"crio-default*",
	"nerdctl-default",
	NULL,
};

static int index_of(const char *const *patterns, const char *name)
{
	for (int i = 0; patterns[i]; i++)
		if (!fnmatch(patterns[i], name, 0))
			return i;
	return -1;
}

static uint64_t read_capabilities(const json_t *process, const char *key)
{
	uint64_t set = 0;
	for (const char **name = field_strings(process, key); *name; name++) {
		int cap = index_of(capability_names, *name);
		exit_on_error(); /* before a warning is logged */
		if (cap < 0)	 /* the specification asks for no more */
			log_warning(text_of("ignoring the unknown capability %s", *name));
		else
			set |= CAP_BIT(cap);
	}
	return set;
}

static void set_rlimit(struct process_spec *spec, int resource, struct rlimit value)
{
	rlim_t most = resource == RLIMIT_NOFILE ? OPEN_FILES_MAX : RLIM_INFINITY;
	spec->rlimits[resource] = (struct rlimit){ MIN(value.rlim_cur, most), MIN(value.rlim_max, most) };
	spec->rlimits_given |= 1U << resource;
}

/* Docker sets no limits, and counts on its own being inherited. */
static void inherit_rlimits(struct process_spec *spec)
{
	static const int resources[] = { RLIMIT_NOFILE, RLIMIT_MEMLOCK };
	struct rlimit own;
	for (size_t i = 0; i < ARRAY_SIZE(resources); i++)
		if (!getrlimit(resources[i], &own))
			set_rlimit(spec, resources[i], own);
}

static void read_rlimit(const json_t *limit, struct process_spec *spec)
{
	const char *name = field_required(limit, "type");
	int resource = index_of(rlimit_names, name);
	struct rlimit value = { field_number(limit, "soft"), field_number(limit, "hard") };
	if (resource < 0)
		fatal("process.rlimits: unknown type %s", name);
	if (value.rlim_cur > value.rlim_max)
		fatal("process.rlimits: the soft %s is above the hard one", name);
	set_rlimit(spec, resource, value);
}

static void warn_of_ambient(const struct capability_sets *sets)
{
	for (int cap = 0; cap < CAP_COUNT; cap++)
		if (sets->ambient & ~(sets->permitted & sets->inheritable) & CAP_BIT(cap))
			log_warning(text_of(
				"can't raise ambient capability %s: it must be permitted and inheritable too",
				capability_names[cap]));
}

static void read_privileges(const json_t *process, struct process_spec *spec)
{
	spec->capabilities = (struct capability_sets){
		.bounding = read_capabilities(process, "capabilities.bounding"),
		.effective = read_capabilities(process, "capabilities.effective"),
		.permitted = read_capabilities(process, "capabilities.permitted"),
		.inheritable = read_capabilities(process, "capabilities.inheritable"),
		.ambient = read_capabilities(process, "capabilities.ambient"),
	};
	exit_on_error();
	warn_of_ambient(&spec->capabilities);
	spec->oom_score_adj = (int)field_within(process, "oomScoreAdj", -1000, 1000);
	spec->no_new_privs = field_true(process, "noNewPrivileges");
	gid_t *groups = NULL;
	field_for_each(group, process, "user.additionalGids")
		*APPEND(groups, spec->group_count) = field_within(group, "", 0, ID_NONE - 1);
	if (spec->group_count > NGROUPS_MAX)
		fatal("process.user.additionalGids: more than %d groups", NGROUPS_MAX);
	spec->groups = groups;
	inherit_rlimits(spec);
	field_for_each(limit, process, "rlimits")
		read_rlimit(limit, spec);
}

/* As under runc, the last value of a variable counts. */
static void read_environment(const json_t *process, struct process_spec *out)
{
	json_t *by_name = json_object();
	for (const char **variable = field_strings(process, "env"); *variable; variable++) {
		size_t length = strcspn(*variable, "=");
		if (!length || !(*variable)[length])
			fatal("process.env: \"%s\" is not NAME=VALUE", *variable);
		json_object_set_new(by_name, text_of("%.*s", (int)length, *variable), json_string(*variable));
	}
	out->lacks_home = json_string_length(json_object_get(by_name, "HOME")) <= strlen("HOME=");
	if (out->lacks_home) {
		json_object_del(by_name, "HOME");
		json_object_set_new(by_name, "HOME", json_string("HOME=/"));
	}
	const char **list = NULL, *name;
	size_t count = 0;
	json_t *variable;
	json_object_foreach(by_name, name, variable)
		*APPEND(list, count) = json_string_value(variable);
	*APPEND(list, count) = NULL;
	out->envp = list;
}

static void refuse_unsupported(const json_t *process)
{
	if (field_set(process, "selinuxLabel"))
		fatal("process.selinuxLabel is not supported");
	const char *profile = field_string(process, "apparmorProfile") ?: "";
	if (index_of(stock_apparmor_profiles, profile) < 0)
		fatal("process.apparmorProfile \"%s\" is not supported: the guest kernel has no AppArmor",
		      profile);
}

void process_read(const json_t *config, const json_t *process, struct process_spec *out)
{
	refuse_unsupported(process);
	*out = (struct process_spec){
		.for_engine = true,
		.argv = field_strings(process, "args"),
		.cwd = field_required(process, "cwd"),
		.uid = field_within(process, "user.uid", 0, ID_NONE - 1),
		.gid = field_within(process, "user.gid", 0, ID_NONE - 1),
		.umask = field(process, "user.umask") ? field_within(process, "user.umask", 0, ACCESSPERMS)
						      : 022,
		.tuning = tuning_read(config, process),
	};
	if (!*out->argv)
		fatal("process.args is empty");
	if (*out->cwd != '/')
		fatal("process.cwd must be absolute, not \"%s\"", out->cwd);
	read_privileges(process, out);
	config_apply_to_process(config, out);
	read_environment(process, out);
	exit_on_error();
}
