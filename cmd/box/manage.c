/* The commands `port`, `pause`, `resume` and `rm`. */
#include <stdio.h>

#include "cmd/box/commands.h"
#include "cmd/box/rpc.h"
#include "cmd/box/state.h"
#include "cmd/fatal.h"
#include "host/process.h"

/* A launcher that answers at all ends its box in good time, which may be minutes if there is much to save. */
enum { ANSWER_TIMEOUT_MS = 10000, EXIT_TIMEOUT_SECONDS = 330 };

const char *port_host_endpoint(const json_t *port)
{
	const char *address = field_required(port, "host_address");
	return text_of(strchr(address, ':') ? "[%s]:%ld" : "%s:%ld", address,
		       field_number(port, "host_port"));
}

static int list_ports(const struct arguments *a, struct rpc *rpc)
{
	const json_t *box = rpc_call(rpc, "inspect", NULL);
	if (a->json)
		fputs(json_ascii(field(box, "ports")), stdout);
	else
		field_for_each(port, box, "ports")
			printf("%ld -> %s\n", field_number(port, "guest_port"), port_host_endpoint(port));
	return 0;
}

int command_port(const struct arguments *a)
{
	struct rpc rpc = rpc_open(*a->operands.list);
	if (a->operands.count == 1)
		return list_ports(a, &rpc);
	struct published_port wanted;
	const char *spec = a->operands.list[1], *mistake = published_port_parse(spec, &wanted);
	if (mistake)
		fatal("\"%s\" is not a port to publish: %s", spec, mistake);
	struct endpoint_text address = endpoint_print((struct endpoint){ wanted.host.address });
	const json_t *port = rpc_try(&rpc, "port",
				     json_pack("{si si ss}", "guest_port", wanted.guest_port, "host_port",
					       wanted.host.port, "host_address", address.text),
				     -1);
	if (!port && (rpc_errno(rpc.error) == EADDRINUSE || rpc_errno(rpc.error) == EACCES))
		fatal("%s; choose another host port, or any free one with 0:%u", rpc_message(rpc.error),
		      wanted.guest_port);
	if (!port)
		fatal("%s", rpc_message(rpc.error));
	fputs(a->json ? json_ascii(port) : text_of("%s\n", port_host_endpoint(port)), stdout);
	return 0;
}

int command_pause(const struct arguments *a)
{
	struct rpc rpc = rpc_open(*a->operands.list);
	rpc_call(&rpc, a->command->name, NULL);
	return 0;
}

/* Returns false if the box did not end well. A launcher that does not answer is killed. */
static bool ask_to_end(struct rpc *rpc, struct host_process launcher)
{
	rpc_send(rpc, "version", NULL, NULL, 0);
	rpc_send(rpc, "remove", NULL, NULL, 0);
	if (!poll(&(struct pollfd){ rpc->fd, POLLIN }, 1, ANSWER_TIMEOUT_MS)) {
		say("the box \"%s\" does not answer, so it is killed, and saves nothing", rpc->name);
		host_process_end(launcher);
	}
	bool ended_well = true;
	while (rpc_read(rpc))
		for (json_t *message; (message = rpc_next(rpc)); json_decref(message))
			ended_well &= field_number(message, "error.code") != RPC_REFUSED;
	close(rpc->fd);
	return ended_well;
}

static bool remove_box(const char *name, bool must_exist)
{
	pid_t pid = state_launcher(name);
	if (pid < 0 && must_exist)
		say("there is no box named \"%s\"; sentry-box ls lists them", name);
	if (pid < 0)
		return !must_exist;
	bool ended_well = true;
	if (pid) {
		struct host_process launcher = host_process_of(pid);
		struct rpc rpc = { name, state_connect(name, 0) };
		bool is_starting = rpc.fd < 0 && errno == ENOENT; /* then it has nothing to save */
		if (rpc.fd < 0 && !is_starting && errno != ECONNREFUSED)
			state_explain(name);
		kill(-pid, SIGCONT); /* its helpers too */
		if (rpc.fd >= 0)
			ended_well = ask_to_end(&rpc, launcher);
		if (!is_starting)
			host_process_await(launcher, EXIT_TIMEOUT_SECONDS);
		host_process_end(launcher);
	}
	state_remove_dead(name);
	return ended_well;
}

int command_rm(const struct arguments *a)
{
	if (a->all == !!a->operands.count)
		fatal("usage: sentry-box rm NAME..., or sentry-box rm --all");
	struct words names = a->all ? state_names() : a->operands;
	bool ended_well = true;
	for (size_t i = 0; i < names.count; i++)
		ended_well &= remove_box(names.list[i], !a->all);
	return ended_well ? 0 : EXIT_OWN_ERROR;
}
