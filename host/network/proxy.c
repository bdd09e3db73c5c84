/* Reads the proxy variables as curl and Go do. No message quotes a proxy's URL, and nothing here copies its
 * password, since the sentry inherits this process's memory. */
#include "host/network/proxy.h"

#include <ctype.h>
#include <stdio.h>

#include "host/error.h"
#include "host/network/network.h"

enum { PORT_SOCKS = 1080 };

/* The lower-case variable wins. An empty one counts as unset. */
static const char *variable_for(const char *lower, const char *upper)
{
	if (*(getenv(lower) ?: ""))
		return lower;
	return *(getenv(upper) ?: "") ? upper : NULL;
}

static bool begins(const char *text, const char *prefix)
{
	return !strncasecmp(text, prefix, strlen(prefix));
}

static int parse_url(const char *variable, struct proxy *out)
{
	const char *url = getenv(variable);
	url += strspn(url, " \t");
	size_t scheme = 0;
	while (isalnum((uint8_t)url[scheme]))
		scheme++;
	out->socks = begins(url, "socks5://") || begins(url, "socks5h://");
	if (out->socks || begins(url, "http://"))
		url += scheme + strlen("://");
	else if (begins(url + scheme, "://"))
		return error_set("%s names a proxy of the kind %.*s://, and only http:// and socks5:// are "
				 "supported; change or unset the variable",
				 variable, (int)scheme, url);
	const char *host = url;
	for (const char *c = url; *c; c++)
		if (*c == '@')
			host = c + 1;
	if (host != url)
		out->credentials = reader_over(url, host - 1 - url);

	char *authority = text_of("%.*s", (int)strcspn(host, "/ \t\r\n"), host),
	     *colon = strrchr(authority, ':');
	bool has_port = colon && !strchr(colon, ']');
	long usual_port = out->socks ? PORT_SOCKS : PORT_HTTP;
	long port = has_port ? strtol(colon + 1, NULL, 10) : usual_port;
	if (has_port && colon[1 + strspn(colon + 1, "0123456789")])
		port = 0;
	size_t size = has_port ? (size_t)(colon - authority) : strlen(authority);
	bool bracketed = size > 2 && *authority == '[' && authority[size - 1] == ']';
	snprintf(out->host, sizeof out->host, "%.*s", (int)size - 2 * bracketed, authority + bracketed);
	if (port < 1 || port > UINT16_MAX ||
	    !(address_parse(out->host, &(ip_t){ 0 }) || host_name_normalise(authority, size, out->host)))
		return error_set("%s is not a proxy's URL; write it like http://USER:PASSWORD@HOST:PORT",
				 variable);
	out->variable = variable;
	out->port = port;
	return 0;
}

/* A name stands for itself and for those below it. Returns false for "*", which turns the proxies off. */
static bool add_exceptions(struct proxies *proxies, const char *list)
{
	char *rest, *copy = text_of("%s", list);
	for (const char *entry; (entry = strtok_r(copy, ", \t\r\n", &rest)); copy = NULL) {
		struct net_rule rule;
		if (!strcmp(entry, "*"))
			return false;
		if (rule_parse(entry + strspn(entry, "*."), &rule) || rule.kind == RULE_PUBLIC)
			continue;
		*APPEND(proxies->exceptions, proxies->exception_count) = rule;
	}
	return true;
}

struct proxies *proxies_from_environment(void)
{
	const char *variables[] = { [PROXY_HTTP] = variable_for("http_proxy", "HTTP_PROXY"),
				    [PROXY_HTTPS] = variable_for("https_proxy", "HTTPS_PROXY") };
	const char *exceptions = variable_for("no_proxy", "NO_PROXY");
	if (!variables[PROXY_HTTP] && !variables[PROXY_HTTPS])
		return NULL;
	struct proxies proxies = { 0 };
	if (exceptions && !add_exceptions(&proxies, getenv(exceptions)))
		return NULL;
	for (enum proxy_kind kind = PROXY_HTTP; kind < PROXY_KIND_COUNT; kind++)
		if (variables[kind] && parse_url(variables[kind], &proxies.list[kind]))
			return NULL;
	return memcpy(must_have(malloc(sizeof proxies)), &proxies, sizeof proxies);
}

static bool is_exception(const struct net_rule *rule, const char *host, uint16_t port)
{
	ip_t address;
	if (rule->port && rule->port != port)
		return false;
	if (address_parse(host, &address))
		return rule->kind == RULE_ADDRESS && ip_prefix_contains(rule->prefix, address);
	if (rule->kind == RULE_ADDRESS || strlen(host) < strlen(rule->name))
		return false;
	const char *suffix = host + strlen(host) - strlen(rule->name);
	return !strcmp(suffix, rule->name) && (suffix == host || suffix[-1] == '.');
}

/* A guest may be allowed to speak to the proxy itself. */
static bool is_the_proxy(const struct proxy *proxy, const char *host, uint16_t port)
{
	return proxy->variable && port == proxy->port && !strcmp(host, proxy->host);
}

enum proxy_kind proxy_choose(const struct proxies *proxies, const char *host, uint16_t port)
{
	ip_t address;
	if (!proxies || !strcmp(host, HOST_ALIAS) ||
	    (address_parse(host, &address) && ip_is_loopback(address)))
		return PROXY_NONE;
	for (size_t i = 0; i < proxies->exception_count; i++)
		if (is_exception(&proxies->exceptions[i], host, port))
			return PROXY_NONE;
	for (enum proxy_kind kind = PROXY_HTTP; kind < PROXY_KIND_COUNT; kind++)
		if (is_the_proxy(&proxies->list[kind], host, port))
			return PROXY_NONE;
	if (port != PORT_HTTP && proxies->list[PROXY_HTTPS].variable)
		return PROXY_HTTPS;
	return port != PORT_HTTPS && proxies->list[PROXY_HTTP].variable ? PROXY_HTTP : PROXY_NONE;
}
