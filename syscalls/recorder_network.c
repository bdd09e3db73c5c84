/* Records where a container's connections and datagrams go, for its report. */
#include "net/ip/inet.h"
#include "syscalls/recorder.h"

static void add(struct task *t, const uint64_t values[RECORD_VALUES], const char *text)
{
	if (t->container->record)
		record_add(&t->container->record->lists[RECORD_DESTINATIONS], values, text, strlen(text));
}

void recorder_note_destination(struct task *t, const struct socket *s, const struct socket_address *address,
			       long result)
{
	struct endpoint to;
	int scope;
	if (!t->container->record || s->ns->broker || (s->family != AF_INET && s->family != AF_INET6) ||
	    inet_parse(address->family == AF_INET ? AF_INET : AF_INET6, address, &to, &scope) ||
	    ip_is_any(to.address) || interface_owning(s->ns, to.address))
		return;
	uint64_t values[RECORD_VALUES] = { result != -ENETUNREACH, to.port };
	memcpy(&values[2], &to.address, sizeof to.address);
	add(t, values, "");
}

void recorder_note_host_socket(struct task *t, const char *path, bool allowed)
{
	add(t, (uint64_t[RECORD_VALUES]){ allowed }, path);
}
