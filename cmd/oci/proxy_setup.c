/* Puts a new proxy process into its container's cgroup and namespaces. For a sandbox's first container it
 * starts the launcher there. */
#include "cmd/oci/proxy_setup.h"

#include <sched.h>
#include <sys/wait.h>

#include "cmd/fatal.h"
#include "cmd/oci/descriptors.h"
#include "cmd/oci/request.h"
#include "cmd/oci/rootfs_view.h"
#include "cmd/oci/sandbox.h"
#include "cmd/oci/staging.h"
#include "cmd/oci/timens.h"
#include "cmd/oci/tuning.h"
#include "cmd/oci/userns.h"
#include "host/file.h"
#include "hostfilter/host.h"

/* `podman cp` and `podman top` enter the proxy process's pid namespace. In the host's, the first would need
 * root, and the second would list the host's processes. */
static bool needs_pid_namespace(const struct creation *c)
{
	return config_is_podman(c->bundle.config);
}

static void await_creator(const struct creation *c)
{
	struct message go_ahead;
	if (message_receive(c->channel, &go_ahead, 0))
		_exit(EXIT_FAILURE);
}

static void tell_creator(const struct creation *c, pid_t pid)
{
	message_send(c->channel, &(struct message){ MESSAGE_REPLY, .result = pid }, 0);
}

/* The engine puts the container's interface into the namespace that it finds the proxy process in. */
static void enter_network(const char *path, int userns)
{
	if (!path && userns < 0) {
		if (unshare(CLONE_NEWNET))
			fatal("cannot make a network namespace: %m");
		return;
	}
	AUTO_FD ns = path ? open(path, O_RDONLY | O_CLOEXEC) : userns_make_network(userns);
	if (ns < 0 || setns(ns, CLONE_NEWNET))
		fatal("cannot enter %s: %m", path ?: "a new network namespace");
}

static void add_member(const struct creation *c, pid_t proxy)
{
	client_add_member(record_sandbox_path(&c->record, ""), proxy);
	exit_on_error();
}

/* The creator hears the sentry's pid. */
static void provide_sandbox(struct creation *c)
{
	proxy_settle(&c->proxy);
	if (c->control >= 0)
		sandbox_start(&c->record, &c->bundle, &c->proxy, c->host_sockets, c->control, c->channel);
	else
		tell_creator(c, c->record.sentry.pid);
}

/* Returns in a new child of the creator. The launcher must not be in its pid namespace, which ends with the
 * container, so the old process starts the launcher and then exits. */
static void continue_in_pid_namespace(struct creation *c)
{
	pid_t successor = HOST(clone, (long)(CLONE_PARENT | CLONE_NEWPID | SIGCHLD), NULL, NULL, NULL, NULL);
	if (successor < 0)
		fatal("cannot make a pid namespace: %s", strerror(-successor));
	if (!successor) {
		c->creator = 0; /* whose pid may be 1 as well */
		proxy_settle(&c->proxy);
		return;
	}
	add_member(c, successor);
	tell_creator(c, successor);
	close(c->proxy.terminal);
	c->proxy.terminal = -1;
	provide_sandbox(c);
	_exit(0);
}

static _Noreturn void be_proxy(struct creation *c)
{
	await_creator(c); /* until it is on record, `delete` could not stop it from making cgroups */
	if (!needs_pid_namespace(c))
		add_member(c, getpid());
	container_cgroup_enter(c->record.cgroup);
	exit_on_error();
	if (c->control >= 0) {
		tuning_apply_on_host(c->bundle.config, &c->bundle.process.tuning);
		proxy_open_launcher_errors(&c->proxy);
	}
	if (geteuid()) /* root enters last, since it needs its power over the host until then */
		userns_enter(&c->bundle.userns);
	timens_prepare(&c->bundle, &c->record);
	if (!c->bundle.dials_out)
		enter_network(c->bundle.namespace_paths[SHARED_NET], c->bundle.userns);
	if (needs_pid_namespace(c))
		continue_in_pid_namespace(c);
	else
		provide_sandbox(c);
	if (c->control >= 0) {
		close(c->control);
		close(c->proxy.launcher_errors[1]);
	}
	descriptors_close_listeners(&c->bundle.process);

	await_creator(c);
	if (c->bundle.dials_out) /* only the launcher stays in the host's */
		enter_network(NULL, c->bundle.userns);
	rootfs_view_enter(&c->bundle);
	staging_close_id_maps(&c->bundle.sources);
	userns_enter(&c->bundle.userns);
	tell_creator(c, 0);
	close(c->channel);
	proxy_run(&c->proxy);
}

static void record_proxy(struct creation *c, pid_t pid)
{
	c->record.proxy = host_process_of(pid);
	record_save(&c->record);
}

/* Returns the pid that an answer holds. If there is none because `child` has exited, it has said why. */
static pid_t pid_in(const struct creation *c, struct message answer, pid_t child)
{
	int status;
	if (answer.type == MESSAGE_REPLY)
		return (pid_t)answer.result;
	if (!client_heard_status(&answer))
		fatal("cannot start the sandbox of %s: %s", c->record.id, client_explain(&answer, NULL));
	if (waitpid(child, &status, 0) > 0 && WIFEXITED(status))
		exit(EXIT_FAILURE);
	fatal("cannot start the sandbox of %s: it was killed", c->record.id);
}

void proxy_setup_begin(struct creation *c)
{
	int channel[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel))
		fatal("cannot make a socket: %m");
	c->proxy.connection = container_connect(&c->record);
	c->bundle.userns = userns_open(&c->bundle, &c->record);
	staging_open_id_maps(&c->bundle.sources, c->bundle.userns);
	pid_t child = proxy_fork();
	c->channel = channel[!child];
	close(channel[child != 0]);
	if (!child)
		be_proxy(c);
	close(c->bundle.userns);
	close(c->control);
	descriptors_close_listeners(&c->bundle.process);
	record_proxy(c, child);

	struct message answer = client_exchange(c->channel, (struct message){ MESSAGE_REPLY });
	if (needs_pid_namespace(c)) {
		int status = 0;
		record_proxy(c, pid_in(c, answer, child));
		if (waitpid(child, &status, 0) > 0 && status)
			fatal("cannot start the sandbox of %s", c->record.id);
		answer = client_receive(c->channel);
	}
	pid_t sentry = pid_in(c, answer, c->record.proxy.pid);
	if (c->control >= 0)
		c->record.sentry = host_process_of(sentry);
}

void proxy_setup_finish(struct creation *c)
{
	if (client_exchange(c->channel, (struct message){ MESSAGE_REPLY }).type != MESSAGE_REPLY)
		fatal("cannot create %s: its proxy process has ended", c->record.id);
	close(c->channel);
}
