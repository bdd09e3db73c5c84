/* The guest's name server, on port 53 of its loopback. Only a well-formed name goes on to the launcher. */
#include "net/broker/broker.h"

#include "common/dns.h"
#include "common/heap.h"
#include "net/udp/udp.h"

struct query {
	struct list link;
	struct endpoint client, server;
	struct dns_query dns;
};

static void answer(struct broker *broker, const struct query *query, enum dns_status status,
		   const ip_t *addresses, size_t count)
{
	AUTO_BUFFER reply = { 0 };
	dns_write_reply(&query->dns, status, addresses, count, &reply);
	struct ip_datagram datagram = {
		.protocol = IPPROTO_UDP,
		.from = query->server,
		.to = query->client,
		.interface = broker->ns->loopback,
		.ttl = broker->ns->settings.default_ttl,
		.payload = reader_over(reply.data, reply.size),
	};
	if (!reply.failed)
		udp_deliver(&datagram);
}

/* One request serves every question about a name, as programs ask for both families at once. */
static int ask_launcher(const struct broker *broker, const char name[HOST_NAME_SIZE])
{
	list_for_each(other, &broker->queries, struct query, link)
		if (!strcmp(other->dns.name, name))
			return 0;
	struct message m = { .type = MESSAGE_RESOLVE };
	memcpy(m.lookup.name, name, strlen(name));
	return launcher_tell(&m);
}

bool broker_resolve(struct broker *broker, const struct ip_datagram *datagram)
{
	struct query query = { .client = datagram->from, .server = datagram->to };
	if (datagram->to.port != DNS_PORT || !dns_parse_query(datagram->payload, &query.dns))
		return false;
	if (!*query.dns.name || (query.dns.type != DNS_TYPE_A && query.dns.type != DNS_TYPE_AAAA)) {
		bool known = *query.dns.name && policy_resolves(broker->policy, query.dns.name);
		answer(broker, &query, known ? DNS_OK : DNS_NO_SUCH_NAME, NULL, 0);
		return true;
	}
	struct query *kept = broker->query_count < LOOKUPS_MAX ? kmemdup(&query, sizeof query) : NULL;
	if (!kept || ask_launcher(broker, query.dns.name)) {
		kfree(kept);
		answer(broker, &query, DNS_SERVER_FAILURE, NULL, 0);
		return true;
	}
	list_append(&broker->queries, &kept->link);
	broker->query_count++;
	return true;
}

void broker_on_resolved(struct launcher_listener *listener, struct message *event)
{
	struct broker *broker = container_of(listener, struct broker, resolved);
	enum dns_status status = !event->result		    ? DNS_OK
				 : event->result == -EAGAIN ? DNS_SERVER_FAILURE
							    : DNS_NO_SUCH_NAME;
	list_for_each_safe(query, &broker->queries, struct query, link) {
		if (strcmp(query->dns.name, event->lookup.name) != 0)
			continue;
		answer(broker, query, status, event->lookup.addresses, event->lookup.count);
		list_remove(&query->link);
		broker->query_count--;
		kfree(query);
	}
}
