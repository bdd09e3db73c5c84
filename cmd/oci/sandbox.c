/* An engine's sandbox starts empty, with one grant: the shelf. */
#include "cmd/oci/sandbox.h"

#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "boot/server.h"
#include "cmd/oci/log.h"
#include "cmd/oci/packet.h"
#include "host/launcher/launcher.h"
#include "host/network/dial.h"
#include "host/network/publish.h"

static bool same_file(const char *a, const char *b)
{
	struct stat first, second;
	return !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

/* A stand-in is really in its container's network namespace. The others exist only in the guest, and an
 * engine names them by the stand-in's pid. */
static bool is_namespace_of(const struct record *r, enum shared_kind kind, const char *path)
{
	const char *own = text_of("/proc/%d/ns/%s", r->stand_in.pid,
				  kind == SHARED_NET ? "net" : shared_kind_names[kind]);
	return (kind == SHARED_NET ? record_is_founder(r) && same_file(own, path) : !strcmp(own, path)) &&
	       host_process_lives(r->stand_in);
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

bool sandbox_find(const char *root, struct bundle *b, struct record *out)
{
	const char *network = b->namespace_paths[SHARED_NET];
	if (network && (same_file(network, "/proc/self/ns/net") || same_file(network, "/proc/1/ns/net")))
		fatal("the host's network namespace is not supported: it lies outside the sandbox");
	const struct record *founder = network ? find_holder(root, SHARED_NET, network) : NULL;
	for (int kind = 0; kind < SHARED_KIND_COUNT; kind++) {
		const char *path = b->namespace_paths[kind];
		if (!path || (kind == SHARED_NET && !founder))
			continue;
		const struct record *holder = kind == SHARED_NET ? founder : find_holder(root, kind, path);
		if (!holder || !founder || strcmp(holder->sandbox, founder->id) != 0)
			fatal("cannot join the %s namespace %s: it is not that of a running container with "
			      "the same network",
			      shared_kind_names[kind], path);
		b->parcel.container.sharers[kind] = holder->id;
	}
	if (founder)
		*out = *founder;
	return founder;
}

struct porter {
	struct engine engine;
	struct launcher *launcher;
	struct watch control;
	int line;
};

static void on_knock(struct watch *watch, uint32_t events)
{
	struct launcher *l = container_of(watch, struct porter, control)->launcher;
	struct packet knock;
	if (!packet_receive(watch->fd, &knock, MSG_DONTWAIT) && knock.kind == KNOCK_ENTRUST)
		knock.fd_count = 0;
	if (knock.fd_count == 1)
		launcher_announce(l, &(struct message){ MESSAGE_CLIENT, .has_fd = true, .fd = knock.fds[0] });
	packet_close_fds(&knock);
	watch_arm(watch, POLLIN);
}

static void on_started(struct engine *engine, struct launcher *l)
{
	struct porter *porter = container_of(engine, struct porter, engine);
	porter->launcher = l;
	watch_arm(&porter->control, POLLIN);
	packet_send(porter->line, &(struct packet){ ANSWER_DONE, .value = l->sentry }, 0);
	close(porter->line);
}

static void report(const struct porter *porter, const struct outcome *outcome)
{
	const struct message_failure *failure = &outcome->failure;
	int status = outcome->wait_status;
	struct packet packet = { ANSWER_FAILED };
	if (outcome->kind == OUTCOME_FAILED && failure->stage == FAILED_ASSERTION)
		snprintf(packet.text, sizeof packet.text, "internal error at %s; please report it",
			 failure->what);
	else if (outcome->kind == OUTCOME_FAILED)
		snprintf(packet.text, sizeof packet.text, "cannot %s: %s", failure->what,
			 strerrordesc_np(failure->error) ?: "");
	else if (outcome->kind == OUTCOME_SENTRY_DIED && status != SIGKILL)
		snprintf(packet.text, sizeof packet.text,
			 "the sentry died with wait status %#x; please report it", status);
	if (!porter->launcher)
		packet_send(porter->line, &packet, MSG_DONTWAIT);
	else if (*packet.text)
		say("%s", packet.text);
}

pid_t sandbox_start(const struct record *r, struct words host_sockets, int control, int line, int spare)
{
	pid_t parent = getpid(), launcher = fork();
	if (launcher)
		return launcher;
	if (prctl(PR_SET_PDEATHSIG, (long)SIGKILL) || getppid() != parent)
		_exit(EXIT_FAILURE);
	prctl(PR_SET_NAME, "sentry-launcher");
	setsid();
	close(spare);
	struct porter porter = { { .host_sockets = host_sockets.list,
				   .host_socket_count = host_sockets.count,
				   .dial = dial_for_sentry,
				   .started = on_started,
				   .run = server_run },
				 .control = { control, on_knock },
				 .line = line };
	struct layout_part shelf = { { VIEW_RW, "/" },
				     record_sandbox_path(r, SHELF_NAME),
				     .directory = true };
	struct sandbox sandbox = {
		.engine = &porter.engine,
		.layout = { &shelf, 1 },
		.process.stdio = { { -1 }, { -1 }, { -1 } },
		.jail_tiers = 1U << JAIL_NAMESPACES,
		.trace_fd = -1,
		/* The real limits are the cgroup's and the host's. */
		.limits = { .memory_bytes = sysconf(_SC_PHYS_PAGES) * PAGE_BYTES, .disk_bytes = INT64_MAX },
	};
	/* For port-forward, the engine dials the loopback of the pod's network namespace unannounced. */
	if (config_is_kubernetes(r->config)) {
		sandbox.network.published =
			must_have(calloc(PUBLISHED_PORTS_MAX, sizeof(struct published_port)));
		porter.engine.mirrors = &sandbox.network;
	}
	struct outcome outcome = launcher_run(&sandbox);
	report(&porter, &outcome);
	_exit(0);
}
