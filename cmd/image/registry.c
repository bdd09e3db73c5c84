/* The HTTP side of a pull: tokens, redirects, retries and ranges, by way of libcurl. All but the last two
 * functions run in a confined job. */
#include "cmd/image/registry.h"

#define CURL_DISABLE_DEPRECATION /* the libcurl of Ubuntu 22.04 lacks what replaces CURLOPT_PROTOCOLS */

#include <arpa/inet.h>
#include <curl/curl.h>

#include "cmd/image/login.h"
#include "cmd/image/stream.h"
#include "common/buffer.h"
#include "host/error.h"
#include "host/file.h"
#include "host/json.h"
#include "host/path.h"
#include "hostfilter/host.h"

#define ACCEPT_MANIFESTS                                                                                \
	"Accept: application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, " \
	"application/vnd.docker.distribution.manifest.list.v2+json, "                                   \
	"application/vnd.docker.distribution.manifest.v2+json"

enum { RETRIES_MAX = 5, FIRST_PAUSE_MS = 200, PAUSE_MAX_MS = 60000, ATTEMPTS_MAX = 100 };
enum { REDIRECTS_MAX = 10, CONNECT_SECONDS = 30, STALL_SECONDS = 60, REPLY_BYTES_MAX = 1 << 20 };
enum {
	HTTP_OK = 200,
	HTTP_PARTIAL = 206,
	HTTP_UNAUTHORIZED = 401,
	HTTP_FORBIDDEN = 403,
	HTTP_NOT_FOUND = 404,
	HTTP_TIMEOUT = 408,
	HTTP_BAD_RANGE = 416,
	HTTP_TOO_MANY = 429,
	HTTP_SERVER_ERROR = 500,
};

struct client {
	const struct download *download;
	struct login login;
	CURL *curl;
	uint64_t have; /* bytes of the download */

	/* Of the last request. */
	bool to_file, began;
	CURLcode result;
	long status, redirects;
	char *challenge;
	struct buffer reply; /* unless it went to the file */
	char detail[CURL_ERROR_SIZE];
};

static size_t take_header(char *line, size_t one, size_t size, void *client)
{
	struct client *c = client;
	static const char name[] = "www-authenticate:";
	if (size < sizeof name || strncasecmp(line, name, strlen(name)) != 0)
		return size;
	char *value = text_of("%.*s", (int)(size - strlen(name)), line + strlen(name));
	value += strspn(value, " \t");
	if (!c->challenge || !strncasecmp(value, "Bearer", strlen("Bearer")))
		c->challenge = value;
	return size;
}

static int start_over(struct client *c)
{
	c->have = 0;
	return store_failed(host_ftruncate(c->download->fds[0], 0));
}

static size_t take_body(char *bytes, size_t one, size_t size, void *client)
{
	struct client *c = client;
	curl_easy_getinfo(c->curl, CURLINFO_RESPONSE_CODE, &c->status);
	if (!c->to_file || (c->status != HTTP_OK && c->status != HTTP_PARTIAL)) {
		buffer_append(&c->reply, bytes, size);
		return c->reply.size > REPLY_BYTES_MAX ? 0 : size;
	}
	if (!c->began && c->status == HTTP_OK && start_over(c)) /* the server has ignored the range */
		return 0;
	c->began = true;
	if (size > c->download->limit - c->have) {
		error_set("the registry sent more than %lu bytes for it", c->download->limit);
		start_over(c);
		return 0;
	}
	if (store_failed(write_fully(c->download->fds[0], bytes, size, (off_t)c->have)))
		return 0;
	c->have += size;
	job_set_progress(c->have);
	return size;
}

/* As in Docker, no proxy stands before a registry on this host. */
static const char *direct_hosts(void)
{
	const char *own = getenv("no_proxy") ?: getenv("NO_PROXY") ?: "";
	return strcmp(own, "*") ? text_of("localhost,127.0.0.1,127.0.0.0/8,::1,%s", own) : own;
}

static void set_up(struct client *c, const char *url)
{
	const struct registry *registry = c->download->registry;
	const long protocols = c->login.plain_http ? CURLPROTO_HTTP | CURLPROTO_HTTPS : CURLPROTO_HTTPS;
	curl_easy_reset(c->curl); /* which keeps its connections */
	curl_easy_setopt(c->curl, CURLOPT_URL, url);
	curl_easy_setopt(c->curl, CURLOPT_PROTOCOLS, protocols);
	curl_easy_setopt(c->curl, CURLOPT_REDIR_PROTOCOLS, protocols);
	curl_easy_setopt(c->curl, CURLOPT_MAXREDIRS, (long)REDIRECTS_MAX);
	curl_easy_setopt(c->curl, CURLOPT_NOPROXY, direct_hosts());
	curl_easy_setopt(c->curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
	curl_easy_setopt(c->curl, CURLOPT_USERAGENT, "sentry-image/" SENTRY_VERSION);
	curl_easy_setopt(c->curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
	curl_easy_setopt(c->curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
	curl_easy_setopt(c->curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
	curl_easy_setopt(c->curl, CURLOPT_BUFFERSIZE, 256L << 10);
	curl_easy_setopt(c->curl, CURLOPT_ERRORBUFFER, c->detail);
	curl_easy_setopt(c->curl, CURLOPT_HEADERFUNCTION, take_header);
	curl_easy_setopt(c->curl, CURLOPT_HEADERDATA, c);
	curl_easy_setopt(c->curl, CURLOPT_WRITEFUNCTION, take_body);
	curl_easy_setopt(c->curl, CURLOPT_WRITEDATA, c);
	if (registry->ca_file)
		curl_easy_setopt(c->curl, CURLOPT_CAINFO, registry->ca_file);
	if (registry->ca_directory)
		curl_easy_setopt(c->curl, CURLOPT_CAPATH, registry->ca_directory);
}

/* libcurl sends an Authorization header only to the scheme, host and port of the first URL. It would send a
 * form again to any, so a request with one follows no redirect. */
static void request(struct client *c, const char *url, const char *authorization, const char *form)
{
	struct curl_slist *headers = NULL;
	if (*authorization)
		headers = curl_slist_append(headers, text_of("Authorization: %s", authorization));
	if (c->to_file && c->download->manifest)
		headers = curl_slist_append(headers, ACCEPT_MANIFESTS);
	set_up(c, url);
	curl_easy_setopt(c->curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(c->curl, CURLOPT_FOLLOWLOCATION, (long)!form);
	if (form)
		curl_easy_setopt(c->curl, CURLOPT_POSTFIELDS, form);
	if (c->to_file && c->have && !c->download->manifest)
		curl_easy_setopt(c->curl, CURLOPT_RANGE, text_of("%lu-", c->have));
	buffer_free(&c->reply);
	c->challenge = NULL;
	c->began = false;
	c->result = curl_easy_perform(c->curl);
	curl_easy_getinfo(c->curl, CURLINFO_RESPONSE_CODE, &c->status);
	curl_easy_getinfo(c->curl, CURLINFO_REDIRECT_COUNT, &c->redirects);
	curl_slist_free_all(headers);
}

static bool may_pass(const struct client *c)
{
	switch (c->result) {
	case CURLE_OK:
		return c->status == HTTP_TIMEOUT || c->status == HTTP_TOO_MANY ||
		       c->status >= HTTP_SERVER_ERROR;
	case CURLE_OPERATION_TIMEDOUT:
		return c->status; /* a host that cannot be reached has had time enough */
	case CURLE_PARTIAL_FILE:
	case CURLE_GOT_NOTHING:
	case CURLE_SEND_ERROR:
	case CURLE_RECV_ERROR:
	case CURLE_HTTP2:
	case CURLE_HTTP2_STREAM:
		return true;
	default:
		return false;
	}
}

/* Waits and returns true, if the last request is worth another try. */
static bool pause_to_retry(const struct client *c, int *retries)
{
	curl_off_t asked_seconds = 0;
	curl_easy_getinfo(c->curl, CURLINFO_RETRY_AFTER, &asked_seconds);
	if (!may_pass(c) || *retries == RETRIES_MAX || asked_seconds > PAUSE_MAX_MS / 1000)
		return false;
	int pause_ms = FIRST_PAUSE_MS << (*retries)++;
	poll(NULL, 0, MAX(pause_ms, (int)MAX(asked_seconds, 0) * 1000));
	return true;
}

static int explain_failure(const struct client *c)
{
	const struct image_reference *reference = c->download->registry->reference;
	if (c->result == CURLE_PEER_FAILED_VERIFICATION)
		return error_set("%s; to trust another authority, set SSL_CERT_FILE", c->detail);
	if (c->result == CURLE_SSL_CONNECT_ERROR && !c->redirects)
		return error_set("%s; if the registry has no TLS, use sentry-image pull --plain-http",
				 c->detail);
	if (c->result)
		return error_set("%s", *c->detail ? c->detail : curl_easy_strerror(c->result));
	const char *message = NULL;
	json_unpack(json_loads(c->reply.data ?: "", 0, NULL), "{s[{ss}]}", "errors", "message", &message);
	const char *answer = text_of("HTTP %ld%s%.300s", c->status, message ? ": " : "", message ?: "");
	bool logged_in = *c->login.basic || *c->login.identity_token;
	if (c->status == HTTP_UNAUTHORIZED || c->status == HTTP_FORBIDDEN)
		return error_set(
			"access is denied %s credentials (%s); check the name, or run: docker login %s",
			logged_in ? "with the saved" : "without", answer, reference->registry);
	if (c->status == HTTP_NOT_FOUND && c->download->manifest)
		return error_set("the registry has no such image (%s); check the name and the tag", answer);
	if (c->status == HTTP_TOO_MANY)
		return error_set("the registry limits its rate (%s); try later, or log in", answer);
	return error_set("the registry answered %s", answer);
}

/* The value of one of a challenge's NAME="VALUE" pairs, or NULL. */
static char *parameter(const char *challenge, const char *wanted)
{
	const char *next = challenge + strcspn(challenge, " ");
	while (*(next += strspn(next, " \t,\r\n"))) {
		size_t length = strcspn(next, "= \t,\r\n");
		bool found = length == strlen(wanted) && !strncasecmp(next, wanted, length);
		next += length;
		next += *next == '=';
		bool quoted = *next == '"';
		char *value = text_of("%s", next), *end = value;
		for (next += quoted; *next && !strchr(quoted ? "\"" : " \t,\r\n", *next); next++) {
			next += quoted && *next == '\\' && next[1];
			*end++ = *next;
		}
		*end = '\0';
		next += quoted && *next;
		if (found)
			return value;
		free(value);
	}
	return NULL;
}

static const char *escaped(const struct client *c, const char *text)
{
	return must_have(curl_easy_escape(c->curl, text, 0));
}

static int fetch_token(struct client *c, const char *challenge)
{
	const char *realm = parameter(challenge, "realm"), *service = parameter(challenge, "service");
	if (!realm)
		return error_set("the registry asks for a token, and does not say from where");
	const char *scope = text_of("repository:%s:pull", c->download->registry->reference->repository);
	const char *query = text_of("scope=%s%s%s", escaped(c, scope), service ? "&service=" : "",
				    escaped(c, service ?: ""));
	const char *url = text_of("%s%c%s", realm, strchr(realm, '?') ? '&' : '?', query), *form = NULL;
	const char *authorization = *c->login.basic ? text_of("Basic %s", c->login.basic) : "";
	if (*c->login.identity_token) {
		form = text_of("grant_type=refresh_token&client_id=sentry-image&%s&refresh_token=%s", query,
			       escaped(c, c->login.identity_token));
		url = realm;
		authorization = "";
	}
	c->to_file = false;
	int retries = 0;
	do
		request(c, url, authorization, form);
	while (pause_to_retry(c, &retries));
	if (c->result || c->status != HTTP_OK)
		return explain_failure(c);
	const json_t *reply = json_loads(c->reply.data ?: "", 0, NULL);
	const char *token = json_string_value(json_object_get(reply, "token"));
	if (!token || !*token)
		token = json_string_value(json_object_get(reply, "access_token"));
	if (!token || strpbrk(token, "\r\n") || strlen(token) + sizeof "Bearer " > LOGIN_TEXT_MAX)
		return error_set("%.300s gave no token that can be used", realm);
	snprintf(c->login.authorization, LOGIN_TEXT_MAX, "Bearer %s", token);
	return 0;
}

static int answer_challenge(struct client *c)
{
	if (!strncasecmp(c->challenge, "Bearer", strlen("Bearer")))
		return fetch_token(c, c->challenge);
	if (strncasecmp(c->challenge, "Basic", strlen("Basic")) != 0 || !*c->login.basic)
		return explain_failure(c);
	snprintf(c->login.authorization, LOGIN_TEXT_MAX, "Basic %.*s", LOGIN_TEXT_MAX / 2, c->login.basic);
	return 0;
}

static void request_download(struct client *c)
{
	const struct download *d = c->download;
	const struct image_reference *reference = d->registry->reference;
	const char *host =
		strcmp(reference->registry, DEFAULT_REGISTRY) ? reference->registry : "registry-1.docker.io";
	c->to_file = true;
	request(c,
		text_of("%s://%s/v2/%s/%s/%s", c->login.plain_http ? "http" : "https", host,
			reference->repository, d->manifest ? "manifests" : "blobs", d->name),
		c->login.authorization, NULL);
}

static bool should_try_plain(const struct client *c)
{
	return c->download->registry->may_be_plain && !c->login.plain_http && !c->redirects &&
	       (c->result == CURLE_SSL_CONNECT_ERROR || c->result == CURLE_COULDNT_CONNECT);
}

/* A token may expire during a long download, so progress earns a new one, and new retries. Only the registry
 * itself may ask for credentials, and not a host to which it redirects. */
static int download(struct client *c)
{
	bool answered = false;
	for (int attempt = 0, retries = 0; attempt < ATTEMPTS_MAX; attempt++) {
		uint64_t before = c->have;
		request_download(c);
		if (error_status())
			return -1;
		if (!c->result && (c->status == HTTP_OK || c->status == HTTP_PARTIAL))
			return 0;
		if (c->have > before) {
			answered = false;
			retries = 0;
		}
		if (should_try_plain(c)) {
			c->login.plain_http = true;
		} else if (c->status == HTTP_UNAUTHORIZED && c->challenge && !c->redirects && !answered) {
			answered = true;
			answer_challenge(c);
		} else if (c->status == HTTP_BAD_RANGE && c->have) {
			start_over(c);
		} else if (!pause_to_retry(c, &retries)) {
			break;
		}
		if (error_status())
			return -1;
	}
	return explain_failure(c);
}

/* Manifests are fetched one at a time, so only their jobs pass on what they have learnt. */
static int run_download(void *context)
{
	struct client *c = must_have(calloc(1, sizeof *c));
	c->download = context;
	c->curl = must_have(curl_easy_init());
	c->have = host_lseek(c->download->fds[0], 0, SEEK_END);
	int login = c->download->fds[1];
	if (pread(login, &c->login, sizeof c->login, 0) != sizeof c->login)
		return error_set("cannot read the credentials: %m");
	job_set_progress(c->have);
	if (download(c))
		return -1;
	return c->download->manifest ? store_failed(write_fully(login, &c->login, sizeof c->login, 0)) : 0;
}

struct job download_job(struct download *d)
{
	d->fds[1] = d->registry->login;
	return (struct job){
		JOB_NETWORK, run_download, d, d->fds, ARRAY_SIZE(d->fds), d->registry->readable
	};
}

static bool is_loopback(const char *registry)
{
	const char *host = text_of("%.*s", (int)strcspn(registry, ":"), registry);
	struct in_addr address;
	if (inet_pton(AF_INET, host, &address) == 1)
		return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return !strcmp(host, "localhost") || text_after(registry, "[::1]");
}

static const char *variable(const char *name)
{
	const char *value = getenv(name);
	return value && *value ? text_of("%s", value) : NULL;
}

static const char *find_authority(const char *registry)
{
	const char *own = text_of("/etc/docker/certs.d/%s/ca.crt", registry);
	const char *path = variable("SSL_CERT_FILE");
	if (!path && !access(own, R_OK))
		path = own;
	return path ?: curl_version_info(CURLVERSION_NOW)->cainfo;
}

static const char *absolute_or_null(const char *path)
{
	return path ? path_absolute(path) : NULL;
}

int registry_open(struct registry *registry, const struct image_reference *reference, bool plain_http)
{
	if (curl_global_init(CURL_GLOBAL_DEFAULT))
		return error_set("cannot set up libcurl");
	*registry = (struct registry){
		.reference = reference,
		.login = login_open(reference->registry),
		.may_be_plain = plain_http || is_loopback(reference->registry),
		.ca_file = absolute_or_null(find_authority(reference->registry)),
		.ca_directory = absolute_or_null(variable("SSL_CERT_DIR")),
	};
	registry->readable[0] = registry->ca_file ?: registry->ca_directory;
	registry->readable[1] = registry->ca_directory;
	return registry->login < 0 ? -1 : 0;
}
