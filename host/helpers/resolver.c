/* Looks each name up on a thread of its own: in /etc/hosts, and then in DNS as /etc/resolv.conf says.
 * getaddrinfo would want the host's shared libraries, which a static program cannot load. */
#include "host/helpers/resolver.h"

#include <malloc.h>
#include <netdb.h>
#include <pthread.h>
#include <resolv.h>
#include <stdio.h>

#include "common/dns.h"
#include "common/protocol/message.h"
#include "host/error.h"
#include "host/network/network.h"
#include "hostfilter/allowlist.h"

/* Half of the room is kept for each family. */
static void add_address(void *context, ip_t address)
{
	struct message_lookup *lookup = context;
	size_t same_family = 0;
	for (size_t i = 0; i < lookup->count; i++)
		same_family += ip_family(lookup->addresses[i]) == ip_family(address);
	if (same_family < ARRAY_SIZE(lookup->addresses) / 2)
		lookup->addresses[lookup->count++] = address;
}

static void search_hosts_file(struct message_lookup *lookup)
{
	static const char blanks[] = " \t\r\n";
	FILE *hosts = fopen(_PATH_HOSTS, "re");
	char *line = NULL, *rest;
	for (size_t size = 0; hosts && getline(&line, &size, hosts) > 0;) {
		*strchrnul(line, '#') = '\0';
		const char *word = strtok_r(line, blanks, &rest);
		ip_t address;
		if (!word || !address_parse(word, &address))
			continue;
		while ((word = strtok_r(NULL, blanks, &rest)) && strcasecmp(word, lookup->name) != 0)
			continue;
		if (word)
			add_address(lookup, address);
	}
	free(line);
	if (hosts)
		fclose(hosts);
}

/* The search for one type of address. */
struct search {
	int type;
	struct message_lookup found;
	int result; /* 0, -ENOENT or -EAGAIN */
};

static void *search_dns(void *argument)
{
	struct search *search = argument;
	uint8_t reply[NS_MAXMSG];
	int size = res_search(search->found.name, ns_c_in, search->type, reply, sizeof reply);
	if (size >= 0)
		dns_read_addresses(reader_over(reply, MIN((size_t)size, sizeof reply)), add_address,
				   &search->found);
	else if (h_errno != NO_DATA)
		search->result = h_errno == HOST_NOT_FOUND ? -ENOENT : -EAGAIN;
	return NULL;
}

/* Asks for A and AAAA at once. Returns 0, -ENOENT or -EAGAIN. */
static int search_both_families(struct message_lookup *lookup)
{
	struct search v4 = { DNS_TYPE_A, *lookup }, v6 = { DNS_TYPE_AAAA, *lookup };
	pthread_t thread;
	bool threaded = !pthread_create(&thread, NULL, search_dns, &v6);
	search_dns(&v4);
	if (threaded)
		pthread_join(thread, NULL);
	else
		search_dns(&v6);
	*lookup = v4.found;
	for (size_t i = 0; i < v6.found.count; i++)
		add_address(lookup, v6.found.addresses[i]);
	return v4.result ?: v6.result;
}

static void *look_up(void *request)
{
	struct message *m = request;
	search_hosts_file(&m->lookup);
	if (!m->lookup.count)
		m->result = search_both_families(&m->lookup);
	message_send(HELPER_SOCKET_FD, m, 0);
	free(m);
	return NULL;
}

static _Noreturn void serve(void)
{
	mallopt(M_ARENA_MAX, 1);
	pthread_attr_t detached;
	pthread_attr_init(&detached);
	pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
	if (allowlist_enforce(ROLE_RESOLVER, FOR_NETWORK))
		_exit(EXIT_OWN_ERROR);

	for (struct message *m; (m = malloc(sizeof *m)) && !message_receive(HELPER_SOCKET_FD, m, 0);)
		if (pthread_create(&(pthread_t){ 0 }, &detached, look_up, m))
			look_up(m);
	_exit(0);
}

int resolver_start(struct helper_process *resolver)
{
	pid_t pid = helper_start(resolver, "sentry-resolver", HELPER_DIES_WITH_LAUNCHER, -1);
	if (!pid)
		serve();
	return pid < 0 ? error_set("cannot start the resolver: %m; raise ulimit -u or ulimit -n") : 0;
}
