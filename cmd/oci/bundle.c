/* Reads a bundle's config.json into the description of a container and its first process. */
#include "cmd/oci/bundle.h"

#include <unistd.h>

#include "cmd/fatal.h"
#include "cmd/oci/hooks.h"
#include "cmd/oci/process.h"
#include "host/path.h"
#include "host/seccomp/filter.h"

const char *const shared_kind_names[SHARED_KIND_COUNT] = {
	[SHARED_NET] = "network", [SHARED_IPC] = "ipc", [SHARED_UTS] = "uts", [SHARED_PID] = "pid"
};

static void refuse_unsupported(const json_t *config)
{
	static const char *const keys[] = {
		"linux.mountLabel",
		"linux.intelRdt",
		"linux.netDevices",
		"linux.personality.flags",
	};
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (field_set(config, keys[i]))
			fatal("%s is not supported", keys[i]);
}

/* An engine asks for privilege by allowing every device. */
static void refuse_devices(const json_t *config)
{
	field_for_each(rule, config, "linux.resources.devices")
		if (field_true(rule, "allow") && !strcmp(field_string(rule, "type") ?: "a", "a") &&
		    strcmp(field_string(rule, "access") ?: "rwm", "m") != 0)
			fatal("a privileged container is not supported: the sandbox gives no way to the "
			      "host's devices");
	static const char built_in[] =
		" /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/ptmx ";
	field_for_each(device, config, "linux.devices")
		if (!strstr(built_in, text_of(" %s ", field_required(device, "path"))))
			fatal("the host device %s is not supported: the sandbox has only devices of its own",
			      field_required(device, "path"));
}

/* Whether every container has such a namespace in any case. */
static bool needs_no_work(const char *type, const char *path)
{
	if (!strcmp(type, "mount"))
		return !*path;
	return !strcmp(type, "cgroup");
}

static void read_namespaces(struct bundle *b)
{
	bool listed[SHARED_KIND_COUNT] = { 0 };
	field_for_each(ns, b->config, "linux.namespaces") {
		const char *type = field_required(ns, "type"), *path = field_string(ns, "path") ?: "";
		int kind = 0;
		while (kind < SHARED_KIND_COUNT && strcmp(shared_kind_names[kind], type) != 0)
			kind++;
		if (kind < SHARED_KIND_COUNT) {
			if (listed[kind])
				fatal("linux.namespaces: \"%s\" is listed twice", type);
			listed[kind] = true;
			b->namespace_paths[kind] = *path ? path : NULL;
		} else if (!strcmp(type, "user")) {
			b->user_path = path;
		} else if (!strcmp(type, "time") && !*path) {
			b->has_time_namespace = true;
		} else if (!needs_no_work(type, path)) {
			fatal("linux.namespaces: %s \"%s\" namespace is not supported",
			      *path ? "joining a" : "a", type);
		}
	}
	/* An ordinary user cannot give a namespace an interface, so `runc spec --rootless` lists none. */
	b->dials_out = !listed[SHARED_NET] && geteuid();
	listed[SHARED_NET] |= b->dials_out;
	for (int kind = 0; kind < SHARED_KIND_COUNT; kind++)
		if (!listed[kind])
			fatal("the host's %s namespace is not supported: it lies outside the sandbox",
			      shared_kind_names[kind]);
}

static const char **read_sysctls(const json_t *config)
{
	const char **list = NULL, *name;
	size_t count = 0;
	json_t *value;
	json_object_foreach(field_object(config, "linux.sysctl"), name, value) {
		char *path = text_of("/proc/sys/%s", name);
		if (!json_is_string(value) || strstr(name, ".."))
			fatal("linux.sysctl: \"%s\" is not the name of a string", name);
		for (char *dot = path; !strchr(name, '/') && (dot = strchr(dot, '.'));)
			*dot = '/';
		*APPEND(list, count) = path;
		*APPEND(list, count) = json_string_value(value);
	}
	*APPEND(list, count) = NULL;
	return list;
}

static const char *read_name(const json_t *config, const char *key)
{
	const char *name = field_string(config, key);
	if (name && strlen(name) > UTS_NAME_MAX)
		fatal("the %s is longer than %d bytes", key, UTS_NAME_MAX);
	return name && *name ? name : NULL;
}

struct guest_limits bundle_guest_limits(const json_t *resources)
{
	int64_t quota = field_number(resources, "cpu.quota"),
		period = field_within(resources, "cpu.period", 0, INT_MAX);
	if (quota > INT64_MAX / CPU_PERIOD_US)
		fatal("linux.resources.cpu.quota %ld is too large; -1 means no limit", quota);
	return (struct guest_limits){ field_number(resources, "pids.limit"),
				      field_number(resources, "memory.limit"),
				      quota > 0 && period ? quota * CPU_PERIOD_US / period : quota };
}

void bundle_read(const char *path, struct bundle *out)
{
	*out = (struct bundle){ .path = realpath(path, NULL) };
	if (!out->path)
		fatal("cannot use the bundle \"%s\": %m", path);
	const char *file = text_of("%s/config.json", out->path);
	if (!S_ISREG(path_mode(file, 0) ?: S_IFREG))
		fatal("%s is not a regular file", file);
	json_t *config = out->config = json_read(file);
	exit_on_error();
	if (strncmp(field_required(config, "ociVersion"), "1.", strlen("1.")) != 0)
		fatal("ociVersion %s is not supported", field_required(config, "ociVersion"));
	refuse_devices(config);
	refuse_unsupported(config);
	read_namespaces(out);
	hooks_check(config);
	config_apply_annotations(config, out->path);
	if (!field_object(config, "process"))
		fatal("\"process\" is missing");
	process_read(config, field(config, "process"), &out->process);

	struct container_config *container = &out->container;
	*container = (struct container_config){
		.hostname = read_name(config, "hostname") ?: "localhost",
		.domainname = read_name(config, "domainname"),
		.masked = field_strings(config, "linux.maskedPaths"),
		.read_only = field_strings(config, "linux.readonlyPaths"),
		.sysctls = read_sysctls(config),
	};
	out->limits = bundle_guest_limits(field_object(config, "linux.resources"));
	exit_on_error();
	out->sources = mounts_read(config, out->path, container);
	struct sock_fprog filter = { 0 };
	filter_compile(field_object(config, "linux.seccomp"), &filter);
	container->filter = filter.filter;
	container->filter_length = filter.len;
	exit_on_error();
}
