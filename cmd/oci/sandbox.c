/* Finds or starts a container's sandbox. An engine's sandbox starts empty, with one grant: the staging area.
 */
#include "cmd/oci/sandbox.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "boot/boot.h"
#include "cmd/fatal.h"
#include "cmd/oci/userns.h"
#include "common/protocol/message.h"
#include "host/client/client.h"
#include "host/file.h"
#include "host/launcher/launcher.h"
#include "host/network/publish.h"

static bool same_file(const char *a, const char *b)
{
	AUTO_FD first = open(a, O_PATH | O_CLOEXEC);
	AUTO_FD second = open(b, O_PATH | O_CLOEXEC);
	return same_open_file(first, second);
}

/* A proxy process is really in its container's network namespace. The others exist only in the guest, and an
 * engine names them by the proxy process's pid. */
static bool is_namespace_of(const struct record *r, enum shared_kind kind, const char *path)
{
	const char *own =
		text_of("/proc/%d/ns/%s", r->proxy.pid, kind == SHARED_NET ? "net" : shared_kind_names[kind]);
	return (kind == SHARED_NET ? same_file(own, path) : !strcmp(own, path)) &&
	       host_process_lives(r->proxy);
}

static const struct record *find_holder(const char *root, enum shared_kind kind, const char *path)
{
	size_t count;
	const struct record *records = records_load_all(root, &count);
	for (size_t i = 0; i < count; i++)
		if (is_namespace_of(&records[i], kind, path))
			return &records[i];
	return NULL;
}

/* CRI-O makes a pod's IPC and UTS namespaces itself, and names the same files to each container. The guest's
 * take their place. For a pod that asks for the host's, the file is the host's own namespace. */
static bool is_pinned_for_pod(const struct bundle *b, enum shared_kind kind, const char *path)
{
	if (!config_is_crio(b->config) || (kind != SHARED_IPC && kind != SHARED_UTS))
		return false;
	if (same_file(path, text_of("/proc/self/ns/%s", shared_kind_names[kind])))
		fatal("the host's %s namespace is not supported: it lies outside the sandbox",
		      shared_kind_names[kind]);
	return true;
}

bool sandbox_find(const char *root, struct bundle *b, struct record *out)
{
	const char *network = b->namespace_paths[SHARED_NET];
	if (network && (same_file(network, "/proc/self/ns/net") || same_file(network, "/proc/1/ns/net")))
		fatal("the host's network namespace is not supported: it lies outside the sandbox");
	const struct record *member = network ? find_holder(root, SHARED_NET, network) : NULL;
	for (int kind = 0; kind < SHARED_KIND_COUNT; kind++) {
		const char *path = b->namespace_paths[kind];
		if (!path || (kind == SHARED_NET && !member))
			continue;
		bool of_pod = network && is_pinned_for_pod(b, kind, path);
		if (of_pod && !member)
			continue;
		const struct record *holder =
			kind == SHARED_NET || of_pod ? member : find_holder(root, kind, path);
		if (!holder || !member || !record_shares_sandbox(holder, member))
			fatal("cannot join the %s namespace %s: it is not that of a running container with "
			      "the same network",
			      shared_kind_names[kind], path);
		b->container.sharers[kind] = holder->id;
	}
	if (member)
		*out = *member;
	return member;
}

void sandbox_add_resolver(const struct record *r, struct bundle *b)
{
	const char *path = record_sandbox_path(r, STAGING_NAME "/@resolv.conf"); /* no id has an @ */
	if (!host_file_replace(path, "nameserver 127.0.0.53\n", 0) || chmod(path, 0644))
		fatal("cannot keep the state of %s: %m", r->id);
	mounts_add_file(&b->sources, &b->container, path, "/etc/resolv.conf");
}

/* Until the sandbox is ready its creator waits to hear, and explains a failure. Later only a fault of the
 * sentry's own is reported. */
static void explain_end(const struct sandbox *sandbox, const struct outcome *outcome)
{
	struct message end = { MESSAGE_ENDED };
	if (outcome->kind == OUTCOME_FAILED)
		end = (struct message){ MESSAGE_FAILED, .failure = outcome->failure };
	if (outcome->kind == OUTCOME_SENTRY_DIED && outcome->wait_status != SIGKILL)
		error_set("the sentry died with wait status %#x; please report it", outcome->wait_status);
	if (sandbox->ready < 0 && end.type == MESSAGE_FAILED && end.failure.stage == FAILED_ASSERTION)
		error_set("%s", client_explain(&end, NULL));

	const char *error = error_take();
	if (error && sandbox->ready < 0)
		say("%s", error);
	else if (error)
		end = message_of_failure(FAILED_KERNEL, 0, error);
	if (sandbox->ready >= 0)
		message_send(sandbox->ready, &end, MSG_DONTWAIT);
}

static void grant_network(struct sandbox *sandbox, const struct bundle *b)
{
	struct network_grants *network = &sandbox->network;
	const struct process_spec *first = &b->process;
	/* For port-forward, and for the ports that rootless Podman publishes, the engine connects from inside
	 * the network namespace, unannounced. A launcher that dials out is in the host's. */
	sandbox->mirrors_ports =
		!b->dials_out && (config_is_kubernetes(b->config) || config_is_podman(b->config));
	if (b->dials_out)
		*APPEND(network->policy.rules, network->policy.count) =
			(struct net_rule){ .kind = RULE_PUBLIC };
	if (sandbox->mirrors_ports || first->listener_count)
		network->published = must_have(
			calloc(MAX(PUBLISHED_PORTS_MAX, first->listener_count), sizeof *network->published));
	for (size_t i = 0; i < first->listener_count; i++)
		network->published[network->published_count++] =
			publish_inherited(first->listeners[i].number, first->listeners[i].port);
}

/* The staging area is the working directory. */
static struct sandbox describe(const struct bundle *b, struct words host_sockets)
{
	static struct layout_part staging = { { VIEW_RW, "/" }, ".", .directory = true };
	struct sandbox sandbox = {
		.layout = { &staging, 1 },
		.host_sockets = host_sockets.list,
		.host_socket_count = host_sockets.count,
		.engine = true,
		.quiet = true,
		.time_offsets = text_of("%s", host_file_text("/proc/self", "timens_offsets").text),
		.process.stdio = { { -1 }, { -1 }, { -1 } },
		.jail_tiers = 1U << JAIL_NAMESPACES,
		.trace_fd = -1,
		/* The real limits are the cgroup's and the host's. */
		.limits = { .memory_bytes = sysconf(_SC_PHYS_PAGES) * PAGE_BYTES, .disk_bytes = INT64_MAX },
	};
	grant_network(&sandbox, b);
	return sandbox;
}

void sandbox_start(const struct record *r, struct bundle *b, struct proxy *proxy, struct words host_sockets,
		   int control, int channel)
{
	proxy->launcher = fork();
	if (proxy->launcher < 0)
		fatal("cannot start the launcher: %m");
	if (proxy->launcher)
		return;
	int shared_sockets = shared_sockets_open_directory(shared_sockets_path());
	/* The user that it may now become cannot reach the staging area by its path. */
	if (chdir(record_sandbox_path(r, STAGING_NAME)))
		fatal("cannot enter the state of %s: %m", r->id);
	userns_enter_as_member(&b->userns);
	umask(S_IRWXG | S_IRWXO); /* for those sockets */
	prctl(PR_SET_NAME, "sentry-launcher");
	setsid();
	close(proxy->connection);
	dup2(proxy->launcher_errors[1], STDERR_FILENO);
	close(proxy->launcher_errors[0]);
	close(proxy->launcher_errors[1]);
	struct sandbox sandbox = describe(b, host_sockets);
	sandbox.shared_sockets = MAX(shared_sockets, 0);
	sandbox.control = control;
	sandbox.ready = channel;
	struct outcome outcome = { 0 };
	launcher_run(&sandbox, boot, &outcome);
	explain_end(&sandbox, &outcome);
	_exit(0);
}
