/* The annotations of containerd, CRI-O and Podman that have a meaning for sentry-oci. */
#include "cmd/oci/engines.h"

#include <unistd.h>

#include "cmd/fatal.h"

const char *config_annotation(const json_t *config, const char *name)
{
	return json_string_value(json_object_get(field_object(config, "annotations"), name));
}

static bool annotation_is(const json_t *config, const char *name, const char *value)
{
	return !strcmp(config_annotation(config, name) ?: "", value);
}

bool config_is_crio(const json_t *config)
{
	return annotation_is(config, "io.container.manager", "cri-o");
}

bool config_is_podman(const json_t *config)
{
	return annotation_is(config, "io.container.manager", "libpod");
}

bool config_is_kubernetes(const json_t *config)
{
	return config_annotation(config, "io.kubernetes.cri.container-type") || config_is_crio(config);
}

static int64_t shares_of_pod(const json_t *config)
{
	const char *shares = config_annotation(config, "io.kubernetes.cri.sandbox-cpu-shares");
	if (shares)
		return strtol(shares, NULL, 10);
	const char *resources = config_annotation(config, "pod-linux-resources.crio.io")
					?: config_annotation(config, "io.kubernetes.cri-o.PodLinuxResources");
	return json_integer_value(json_object_get(json_loads(resources ?: "", 0, NULL), "cpu_shares"));
}

/* Kubernetes gives a pod's first container the least weight, since it only sleeps. Here it has the sentry,
 * which must not starve behind the others that it works for: so it weighs as much as the whole pod. */
static void weigh_as_pod(json_t *config)
{
	int64_t shares = shares_of_pod(config);
	json_t *cpu = field_object(config, "linux.resources.cpu");
	if (shares > field_number(cpu, "shares"))
		json_object_set_new(cpu, "shares", json_integer(shares));
}

/* As a rule CRI-O runs no first container for a pod, and sets the pod's sysctls in the host's namespaces,
 * where the guest does not see them. It still writes that container's bundle, beside the others. */
static void inherit_sysctls_of_pod(json_t *config, const char *bundle)
{
	const char *pod = config_annotation(config, "io.kubernetes.cri-o.SandboxID");
	if (!pod || strchr(pod, '/'))
		return;
	const json_t *first = json_read_optional(text_of("%s/../../%s/userdata/config.json", bundle, pod));
	json_t *sysctls = field_object(first, "linux.sysctl");
	bool never_ran = config_annotation(first, "spoofed.crio.io") ||
			 config_annotation(first, "io.kubernetes.cri-o.Spoofed");
	if (!sysctls || !never_ran)
		return;
	json_object_update(sysctls, field_object(config, "linux.sysctl"));
	json_object_set(field_object(config, "linux"), "sysctl", sysctls);
}

void config_apply_annotations(json_t *config, const char *bundle)
{
	weigh_as_pod(config);
	if (config_is_crio(config))
		inherit_sysctls_of_pod(config, bundle);
	exit_on_error();
}

/* Podman's --group-add keep-groups, which crun introduced. The sentry keeps the caller's groups in any case.
 * The guest must be in them too, under the numbers by which it sees their files. */
void config_apply_to_process(const json_t *config, struct process_spec *process)
{
	if (!annotation_is(config, "run.oci.keep_original_groups", "1"))
		return;
	int count = getgroups(0, NULL);
	gid_t *own = must_have(calloc(count + 1, sizeof *own));
	count = getgroups(count, own);
	process->groups = own;
	process->group_count = MAX(count, 0);
}
