/* Lists a sandbox's grants, limits and host syscalls, for the report. */

#include "host/alloc.h"
#include "host/config/http.h"
#include "host/json.h"
#include "host/report/document.h"
#include "hostfilter/allowlist.h"

static void add_file(json_t *grants, const char *kind, const char *path, const char *source)
{
	json_array_append_new(grants, json_pack("{ss so so*}", "kind", kind, "path", json_of_text(path),
						"source", source ? json_of_text(source) : NULL));
}

static void add_files(json_t *grants, const struct layout *layout)
{
	static const char *const kinds[VIEW_HIDE + 1] = {
		[VIEW_SYSTEM] = "ro", [VIEW_RO] = "ro",	    [VIEW_RW] = "rw",
		[VIEW_COW] = "cow",   [VIEW_TMP] = "tmpfs", [VIEW_HIDE] = "hide",
	};
	for (const struct layout_part *part = layout->parts; part < layout->parts + layout->count; part++)
		if (part->entry.image)
			add_file(grants, "image", part->entry.path, part->entry.image->id);
		else if (kinds[part->entry.kind])
			add_file(grants, kinds[part->entry.kind], part->entry.path, part->source);
}

static const char *rule_text(const struct net_rule *rule)
{
	const char *port = rule->port ? text_of(":%u", rule->port) : "";
	if (rule->kind != RULE_ADDRESS)
		return text_of("%s%s%s", rule->kind == RULE_DOMAIN ? "*" : "",
			       rule->kind == RULE_PUBLIC ? "public" : rule->name, port);
	return text_of("%s/%u%s", endpoint_print((struct endpoint){ rule->prefix.address }).text,
		       rule->prefix.length, port);
}

static void add_rule(json_t *grants, const char *kind, const char *rule)
{
	json_array_append_new(grants, json_pack("{ss so}", "kind", kind, "rule", json_of_text(rule)));
}

static void add_http(json_t *grants, const struct http_options *http)
{
	for (size_t i = 0; i < http->secret_count; i++)
		add_rule(grants, "secret", text_of("%s@%s", http->secrets[i].name, http->secrets[i].host));
	for (size_t i = 0; i < http->rules.count; i++)
		add_rule(grants, "allow-http", http->rules.list[i]);
}

static void add_network(json_t *grants, const struct network_grants *network)
{
	for (size_t i = 0; i < network->policy.count; i++)
		if (!network->policy.rules[i].inspected)
			add_rule(grants, "allow-net", rule_text(&network->policy.rules[i]));
	for (size_t i = 0; i < network->forwarded_count; i++)
		add_rule(grants, "forward",
			 text_of("%u:%u", network->forwarded[i].guest_port, network->forwarded[i].host_port));
	if (network->http)
		add_http(grants, network->http);
	for (size_t i = 0; i < network->published_count; i++) {
		const struct published_port *p = &network->published[i];
		json_array_append_new(
			grants, json_pack("{ss ss}", "kind", "publish", "rule",
					  text_of("%s:%u", endpoint_print(p->host).text, p->guest_port)));
	}
}

/* Values may be secrets. */
static void add_variables(json_t *grants, const char *const *variables)
{
	for (; variables && *variables; variables++)
		json_array_append_new(
			grants, json_pack("{ss so}", "kind", "env", "name",
					  json_of_bytes(reader_over(*variables, strcspn(*variables, "=")))));
}

static json_t *whole_or_null(uint64_t value)
{
	return value ? json_integer((json_int_t)value) : json_null();
}

static json_t *real_or_null(uint64_t value, uint64_t unit)
{
	return value ? json_real((double)value / (double)unit) : json_null();
}

static json_t *describe_limits(const struct sandbox *sandbox, bool by_cgroup)
{
	const struct limits *limits = &sandbox->limits;
	return json_pack("{so ss so so so so so so}", "memory_bytes", whole_or_null(limits->memory_bytes),
			 "memory_enforcement", by_cgroup ? "cgroup" : "best-effort", "pids",
			 whole_or_null(limits->pids), "disk_bytes", whole_or_null(limits->disk_bytes), "cpus",
			 real_or_null(limits->cpu_quota_us, CPU_PERIOD_US), "cpu_seconds",
			 real_or_null(limits->cpu_time_ns, NS_PER_SEC), "output_bytes",
			 whole_or_null(limits->output_bytes), "timeout_seconds",
			 real_or_null(sandbox->timeout_ns, NS_PER_SEC));
}

json_t *describe_sandbox(const struct sandbox *sandbox, const struct outcome *outcome)
{
	json_t *calls = json_array(), *grants = json_array();
	for (const struct host_call *call = host_allowlists[ROLE_SENTRY]; call->name; call++)
		if (host_features_cover(sandbox_features(sandbox), call->features))
			json_array_append_new(calls, json_string(call->name));
	add_files(grants, &sandbox->layout);
	for (size_t i = 0; i < sandbox->lifted_count; i++)
		add_file(grants, "rw", sandbox->lifted[i], sandbox->lifted[i]);
	add_network(grants, &sandbox->network);
	for (size_t i = 0; i < sandbox->host_socket_count && !sandbox->engine; i++)
		add_rule(grants, "host-socket", sandbox->host_sockets[i]);
	add_variables(grants, sandbox->process.envp);
	return json_pack("{ss? ss? so so so}", "platform", outcome ? sandbox->platform ?: "seccomp" : NULL,
			 "jail", outcome ? jail_tier_name(outcome->tier) : NULL, "host_syscalls", calls,
			 "grants", grants, "limits",
			 describe_limits(sandbox, outcome && outcome->used.by_cgroup[CONTROLLER_MEMORY]));
}
