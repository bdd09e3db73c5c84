/* The subcommands `spec` and `features`, which describe what a config.json may hold. */
#include <stdio.h>

#include "cmd/fatal.h"
#include "cmd/oci/commands.h"
#include "cmd/oci/hooks.h"
#include "cmd/oci/mounts.h"
#include "cmd/oci/process.h"
#include "cmd/oci/userns.h"
#include "host/seccomp/profile.h"

/* With ' for ". */
static const char example[] =
	"{'ociVersion': '" OCI_VERSION "',"
	" 'process': {'terminal': true, 'user': {'uid': 0, 'gid': 0}, 'args': ['sh'], 'cwd': '/',"
	"  'env': ['PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin', 'TERM=xterm'],"
	"  'capabilities': {'bounding': ['CAP_AUDIT_WRITE', 'CAP_KILL', 'CAP_NET_BIND_SERVICE'],"
	"   'effective': ['CAP_AUDIT_WRITE', 'CAP_KILL', 'CAP_NET_BIND_SERVICE'],"
	"   'permitted': ['CAP_AUDIT_WRITE', 'CAP_KILL', 'CAP_NET_BIND_SERVICE']},"
	"  'rlimits': [{'type': 'RLIMIT_NOFILE', 'hard': 1024, 'soft': 1024}], 'noNewPrivileges': true},"
	" 'root': {'path': 'rootfs', 'readonly': true}, 'hostname': 'sentry',"
	" 'mounts': [{'destination': '/proc', 'type': 'proc', 'source': 'proc'},"
	"  {'destination': '/dev', 'type': 'tmpfs', 'source': 'tmpfs', 'options': ['nosuid', 'mode=755']},"
	"  {'destination': '/dev/pts', 'type': 'devpts', 'source': 'devpts',"
	"   'options': ['nosuid', 'noexec', 'newinstance', 'ptmxmode=0666', 'mode=0620', 'gid=5']},"
	"  {'destination': '/dev/shm', 'type': 'tmpfs', 'source': 'shm',"
	"   'options': ['nosuid', 'noexec', 'nodev', 'mode=1777', 'size=65536k']},"
	"  {'destination': '/dev/mqueue', 'type': 'mqueue', 'source': 'mqueue', 'options': ['nosuid', "
	"'noexec', 'nodev']},"
	"  {'destination': '/sys', 'type': 'sysfs', 'source': 'sysfs', 'options': ['nosuid', 'noexec', "
	"'nodev', 'ro']},"
	"  {'destination': '/sys/fs/cgroup', 'type': 'cgroup', 'source': 'cgroup', 'options': ['nosuid', "
	"'ro']}],"
	" 'linux': {'resources': {'devices': [{'allow': false, 'access': 'rwm'}]},"
	"  'maskedPaths': ['/proc/kcore', '/sys/firmware'], 'readonlyPaths': ['/proc/sys'],"
	"  'namespaces': [{'type': 'pid'}, {'type': 'network'}, {'type': 'ipc'}, {'type': 'uts'}, {'type': "
	"'mount'}]}}";

int command_spec(const struct arguments *a)
{
	char *text = text_of("%s", example);
	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';
	json_t *config = json_loads(text, 0, NULL);
	if (a->rootless) {
		json_object_update(field(config, "linux"), userns_own_mappings());
		json_array_append(field(config, "linux.namespaces"), json_pack("{ss}", "type", "user"));
	}
	const char *path = text_of("%s/config.json", a->bundle);
	FILE *file = fopen(path, "wxe");
	if (!file || fprintf(file, "%s\n", json_page(config)) < 0 || fclose(file))
		fatal("cannot write \"%s\": %m", path);
	return 0;
}

int command_features(const struct arguments *a)
{
	json_t *off = json_pack("{sb}", "enabled", false);
	json_t *on_linux = json_pack("{s[ssssssss] so s{sb sb sb sb} so sO sO sO}", "namespaces", "cgroup",
				     "ipc", "mount", "network", "pid", "time", "user", "uts", "capabilities",
				     json_strings(capability_names, CAP_COUNT), "cgroup", "v1", true, "v2",
				     true, "systemd", true, "systemdUser", true, "seccomp",
				     profile_features(), "apparmor", off, "selinux", off, "intelRdt", off);
	json_object_set_new(on_linux, "mountExtensions", json_pack("{s{sb}}", "idmap", "enabled", true));
	puts(json_page(json_pack("{ss ss so so so}", "ociVersionMin", "1.0.0", "ociVersionMax", OCI_VERSION,
				 "hooks", hooks_kind_names(), "mountOptions", mounts_option_names(), "linux",
				 on_linux)));
	return 0;
}
