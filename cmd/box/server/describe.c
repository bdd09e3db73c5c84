/* The methods on the box as a whole, but for its removal. */
#include "cmd/box/server/server.h"
#include "host/launcher/sample.h"
#include "host/network/publish.h"

enum { PROCESS_LIST_BYTES_MAX = 32 << 20 };

void serve_version(struct request *r)
{
	request_answer(r, json_pack("{si ss}", "protocol", BOX_PROTOCOL_VERSION, "sentry", SENTRY_VERSION));
}

static json_t *number(uint64_t value)
{
	return json_integer((json_int_t)MIN(value, INT64_MAX));
}

static json_t *number_or_null(uint64_t value)
{
	return value ? number(value) : json_null();
}

static json_t *describe_amounts(const struct limits *amounts, json_t *(*encode)(uint64_t value))
{
	return json_pack("{so so so so so}", "memory_bytes", encode(amounts->memory_bytes), "pids",
			 encode(amounts->pids), "disk_bytes", encode(amounts->disk_bytes), "cpu_time_ms",
			 encode(amounts->cpu_time_ns / NS_PER_MS), "output_bytes",
			 encode(amounts->output_bytes));
}

static json_t *describe_usage(struct launcher *l, const struct guest_usage *guest)
{
	struct sample sample = sample_take(l, true);
	struct limits used = { .memory_bytes = sample.memory_bytes + MIN(guest->memfd_bytes, INT64_MAX),
			       .pids = guest->tasks,
			       .disk_bytes = guest->disk_bytes,
			       .output_bytes = guest->output_bytes,
			       .cpu_time_ns = sample.cpu_ns };
	return describe_amounts(&used, number);
}

static json_t *describe_port(const struct published_port *port)
{
	return json_pack("{si ss si}", "guest_port", port->guest_port, "host_address",
			 endpoint_print((struct endpoint){ port->host.address }).text, "host_port",
			 port->host.port);
}

static json_t *describe_ports(const struct network_grants *network)
{
	json_t *ports = json_array();
	for (size_t i = 0; i < network->published_count; i++)
		json_array_append_new(ports, describe_port(&network->published[i]));
	return ports;
}

static json_t *describe_commands(const struct box *box)
{
	json_t *commands = json_array();
	list_for_each(command, &box->commands, struct box_command, link)
		json_array_insert_new(commands, 0,
				      json_pack("{so si sO sb so}", "command", number(command->id), "pid",
						command->pid, "argv", command->argv, "detached",
						!command->connection, "status", command_status(command)));
	return commands;
}

static json_t *describe_box(const struct box *box, const struct guest_usage *usage)
{
	const struct sandbox *sandbox = box->launcher->sandbox;
	AUTO_BUFFER socket = { 0 };
	buffer_printf(&socket, "%s/" BOX_SOCKET, box->home.path);
	json_t *described = json_pack("{ss si so ss si sI so ss ss}", "name", box->home.name, "protocol",
				      BOX_PROTOCOL_VERSION, "socket", text_from(must_have(socket.data)),
				      "state", box->paused ? "paused" : "running", "pid", getpid(),
				      "created_ms", (json_int_t)box->created_ms, "idle_timeout_ms",
				      number_or_null(box->idle_timeout_ns / NS_PER_MS), "jail", box->jail,
				      "platform", sandbox->platform);
	json_object_update_new(described,
			       json_pack("{so so so so so?}", "workdir", text_from(box->plan->workdir),
					 "home", text_from(box->plan->home), "uid",
					 number(sandbox->process.uid), "gid", number(sandbox->process.gid),
					 "changes", box->changes ? text_from(box->changes) : NULL));
	json_object_update_new(described,
			       json_pack("{so so so so}", "ports", describe_ports(&sandbox->network),
					 "limits", describe_amounts(&sandbox->limits, number_or_null),
					 "usage", describe_usage(box->launcher, usage), "commands",
					 describe_commands(box)));
	const struct image_tree *image = sandbox->layout.parts->entry.image;
	json_object_set_new(described, "image", image ? json_string(image->id) : json_null());
	return described;
}

static void finish_inspect(struct request *r, int64_t result)
{
	struct guest_usage usage = { 0 };
	if (result >= 0)
		result = host_pread(r->file, &usage, sizeof usage, 0, 0);
	if (result < 0)
		request_fail_errno(r, "inspect the box", (int)result);
	else
		request_answer(r, describe_box(r->box, &usage));
}

static void call_with_file(struct request *r, enum message_type type,
			   void (*finish)(struct request *r, int64_t result))
{
	int err = request_open_file(r);
	if (err)
		finish(r, err);
	else
		request_call(r, &(struct message){ type }, finish);
}

void serve_inspect(struct request *r)
{
	call_with_file(r, MESSAGE_USAGE, finish_inspect);
}

static void finish_ps(struct request *r, int64_t result)
{
	AUTO_BUFFER bytes = { 0 };
	int err = result < 0 ? (int)result : read_whole_file(r->file, PROCESS_LIST_BYTES_MAX, &bytes);
	json_t *processes = err ? NULL : processes_decode(reader_over(bytes.data, bytes.size));
	if (processes)
		request_answer(r, json_pack("{so}", "processes", processes));
	else
		request_fail_errno(r, "list the processes", err ?: -EBADMSG);
}

void serve_ps(struct request *r)
{
	call_with_file(r, MESSAGE_PROCESSES, finish_ps);
}

static const struct published_port *find_port(const struct network_grants *network,
					      const struct published_port *wanted)
{
	for (size_t i = 0; i < network->published_count; i++) {
		const struct published_port *port = &network->published[i];
		if (port->guest_port == wanted->guest_port &&
		    ip_equal(port->host.address, wanted->host.address) &&
		    (!wanted->host.port || port->host.port == wanted->host.port))
			return port;
	}
	return NULL;
}

static void publish(struct request *r, struct published_port wanted)
{
	struct network_grants *network = &r->box->launcher->sandbox->network;
	struct endpoint_text place = endpoint_print(wanted.host);
	int err = network->published_count < PUBLISHED_PORTS_MAX ? publish_open(&wanted) : -EMFILE;
	if (err) {
		r->subject = place.text;
		request_fail_errno(r, "publish on", err);
		return;
	}
	network->published[network->published_count++] = wanted;
	publish_resume(r->box->launcher);
	request_answer(r, describe_port(&wanted));
}

void serve_port(struct request *r)
{
	const struct sandbox *sandbox = r->box->launcher->sandbox;
	struct published_port wanted = { .host.port = param_integer(r, "host_port", 0, UINT16_MAX, 0),
					 .guest_port = param_integer(r, "guest_port", 1, UINT16_MAX, 0) };
	if (!wanted.guest_port)
		error_set("\"guest_port\" is missing");
	if (!address_parse(param_string(r, "host_address") ?: "127.0.0.1", &wanted.host.address))
		error_set("\"host_address\" must be an IP address");
	if (request_is_refused(r))
		return;
	const struct published_port *known = find_port(&sandbox->network, &wanted);
	if (sandbox->wire)
		request_fail(r, RPC_REFUSED, NULL,
			     "the box has the network of --netns; reach it at its address there");
	else if (known)
		request_answer(r, describe_port(known));
	else
		publish(r, wanted);
}

static void finish_pause(struct request *r, int64_t result)
{
	if (result < 0 && result != -EALREADY) {
		request_fail_errno(r, "pause or resume the box", (int)result);
		return;
	}
	r->box->paused = r->number == MESSAGE_PAUSE;
	request_answer(r, json_object());
}

void serve_pause(struct request *r)
{
	request_call(r, &(struct message){ r->number }, finish_pause);
}
