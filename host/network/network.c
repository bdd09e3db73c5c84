/* Parses the values of --allow-net and -p, and prints addresses for messages and reports. */
#include "host/network/network.h"

#include <stdio.h>

#include "host/alloc.h"

static bool parse_number(const char *text, long min, long max, long *out)
{
	if (!*text || text[strspn(text, "0123456789")] || strlen(text) > strlen("65535"))
		return false;
	*out = strtol(text, NULL, 10);
	return *out >= min && *out <= max;
}

static bool parse_port(const char *text, long min, uint16_t *out)
{
	long port;
	if (!parse_number(text, min, UINT16_MAX, &port))
		return false;
	*out = port;
	return true;
}

bool address_parse(const char *text, ip_t *out)
{
	struct in_addr v4;
	if (inet_pton(AF_INET, text, &v4) != 1)
		return inet_pton(AF_INET6, text, out) == 1;
	*out = ip_from_v4(v4.s_addr);
	return true;
}

static char *without_brackets(char *text)
{
	char *close = strchr(text, ']');
	if (*text != '[' || !close || (close[1] && close[1] != '/'))
		return text;
	memmove(close, close + 1, strlen(close));
	return text + 1;
}

static bool parse_prefix(char *text, struct ip_prefix *out)
{
	const char *address = strsep(&text, "/");
	if (!address_parse(address, &out->address))
		return false;
	long length = ip_bits(out->address);
	long skipped = ip_is_v4(out->address) && strchr(address, ':') ? IPV4_MAPPED_BITS : 0;
	if (text && !parse_number(text, skipped, skipped + length, &length))
		return false;
	out->length = text ? length - skipped : length;
	return true;
}

/* The colons of a bare IPv6 address are its own. */
static char *split_port(char *text)
{
	char *colon = strrchr(text, ':'), *end = strrchr(text, ']') ?: strrchr(text, '/');
	if (!colon || (end ? colon < end : colon != strchr(text, ':')))
		return NULL;
	*colon = '\0';
	return colon + 1;
}

static const char *parse_name(const char *text, struct net_rule *out)
{
	bool domain = !strncmp(text, "*.", 2);
	char name[HOST_NAME_SIZE];
	text += domain ? 2 : 0;
	if (!host_name_normalise(text, strlen(text), name))
		return "write HOST, *.DOMAIN, an address or a CIDR range, each with an optional :PORT; or "
		       "public";
	const char *dot = strrchr(name, '.'), *last = dot ? dot + 1 : name;
	if (!last[strspn(last, "0123456789")])
		return "write an IPv4 address as four decimal numbers, like 192.0.2.1";
	if (!strcmp(name, "localhost"))
		return "the sandbox has a localhost of its own; for the host's, allow and connect "
		       "to " HOST_ALIAS;
	out->kind = domain ? RULE_DOMAIN : RULE_NAME;
	out->name = text_of("%s%s", domain ? "." : "", name);
	return NULL;
}

const char *rule_parse(const char *text, struct net_rule *out)
{
	char copy[2 * HOST_NAME_SIZE];
	*out = (struct net_rule){ .kind = RULE_ADDRESS };
	if (strstr(text, "://"))
		return "write only the host, with an optional :PORT, and no URL";
	if ((size_t)snprintf(copy, sizeof copy, "%s", text) >= sizeof copy)
		return "it is too long for a host's name";
	const char *port = split_port(copy);
	if (port && !parse_port(port, 1, &out->port))
		return "a port is a number from 1 to 65535";
	if (!strcmp(copy, "public")) {
		out->kind = RULE_PUBLIC;
		return NULL;
	}
	if (!strpbrk(copy, "/:[") && !address_parse(copy, &out->prefix.address))
		return parse_name(copy, out);
	return parse_prefix(without_brackets(copy), &out->prefix)
		       ? NULL
		       : "write an address or a range like 192.0.2.0/24, 192.0.2.1:22 or [2001:db8::1]:22";
}

/* Cuts off what follows the last colon or, if there is none, takes all and leaves NULL. */
static char *take_last(char **text)
{
	char *colon = strrchr(*text, ':');
	if (!colon)
		return steal(*text);
	*colon = '\0';
	return colon + 1;
}

const char *published_port_parse(const char *text, struct published_port *out)
{
	char copy[2 * INET6_ADDRSTRLEN], *rest = copy;
	*out = (struct published_port){ .host.address = ip_loopback(AF_INET) };
	bool good = (size_t)snprintf(copy, sizeof copy, "%s", text) < sizeof copy &&
		    parse_port(take_last(&rest), 1, &out->guest_port);
	out->host.port = out->guest_port;
	good = good && (!rest || parse_port(take_last(&rest), 0, &out->host.port));
	good = good && (!rest || address_parse(without_brackets(rest), &out->host.address));
	return good ? NULL : "write [[ADDR:]HOSTPORT:]PORT, like 8080, 0:8080 or 0.0.0.0:80:8080";
}

const char *forwarded_port_parse(const char *text, struct forwarded_port *out)
{
	char copy[2 * sizeof "65535"], *rest = copy;
	bool good = (size_t)snprintf(copy, sizeof copy, "%s", text) < sizeof copy &&
		    parse_port(take_last(&rest), 1, &out->host_port);
	out->guest_port = out->host_port;
	good = good && (!rest || parse_port(rest, 1, &out->guest_port));
	return good ? NULL : "write [GUESTPORT:]PORT, like 5432 or 5432:15432";
}

struct endpoint_text endpoint_print(struct endpoint endpoint)
{
	char address[INET6_ADDRSTRLEN];
	struct endpoint_text out;
	inet_ntop(ip_family(endpoint.address), ip_bytes(&endpoint.address), address, sizeof address);
	if (!endpoint.port)
		snprintf(out.text, sizeof out.text, "%s", address);
	else
		snprintf(out.text, sizeof out.text, ip_is_v4(endpoint.address) ? "%s:%u" : "[%s]:%u", address,
			 endpoint.port);
	return out;
}

struct ip_socket_address endpoint_to_host(struct endpoint endpoint)
{
	return endpoint_to_socket_address(ip_family(endpoint.address), endpoint, 0);
}

struct endpoint endpoint_from_host(const struct sockaddr *address)
{
	const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
	const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;
	return (struct endpoint){ address->sa_family == AF_INET ? ip_from_v4(v4->sin_addr.s_addr)
								: v6->sin6_addr,
				  be16toh(v4->sin_port) };
}
