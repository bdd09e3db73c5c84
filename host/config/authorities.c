/* Programs find authorities in the system's list, in a list of their own that a variable replaces, or in
 * Java's key store. The guest gets all three. docs/secrets.md lists the same variables and paths. */
#include "host/config/authorities.h"

#include "host/alloc.h"
#include "host/config/layout.h"
#include "host/config/options.h"
#include "host/path.h"

#define DIRECTORY "/run/sentry"
#define BUNDLE DIRECTORY "/ca-bundle.crt"
#define ADDED DIRECTORY "/ca-added.crt"

/* Of Debian and Alpine, Fedora, openSUSE, and LibreSSL. */
static const char *const system_bundles[] = { "/etc/ssl/certs/ca-certificates.crt",
					      "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
					      "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
					      "/etc/ssl/cert.pem" };
static const char *const java_stores[] = { "/etc/ssl/certs/java/cacerts",
					   "/etc/pki/ca-trust/extracted/java/cacerts" };

static const char *const bundle_variables[] = {
	"SSL_CERT_FILE",     "CURL_CA_BUNDLE",	 "REQUESTS_CA_BUNDLE", "PIP_CERT",
	"GIT_SSL_CAINFO",    "AWS_CA_BUNDLE",	 "CARGO_HTTP_CAINFO",  "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
	"HTTPLIB2_CA_CERTS", "CONDA_SSL_VERIFY",
};
static const char *const added_variables[] = { "NODE_EXTRA_CA_CERTS", "DENO_CERT" };

bool authorities_needed(const struct options *o)
{
	return o->http.secret_count || o->http.rules.count || o->http.bundles.count;
}

const char *authorities_of_host(void)
{
	const char *own = getenv("SSL_CERT_FILE");
	if (own && *own)
		return own;
	for (size_t i = 0; i < ARRAY_SIZE(system_bundles); i++)
		if (path_mode(system_bundles[i], 0))
			return system_bundles[i];
	return *system_bundles;
}

/* A file system of their own keeps them out of saved changes. */
void authorities_add_files(struct layout *layout)
{
	const char *directory = layout_look_up(layout, DIRECTORY).path;
	layout_add(layout,
		   (struct layout_part){ { VIEW_MOUNT, directory, .text = "tmpfs", .options = "mode=755" },
					 .directory = true });
	for (const char *const *path = (const char *[]){ BUNDLE, ADDED, NULL }; *path; path++)
		layout_add(layout,
			   (struct layout_part){
				   { VIEW_FILE, path_rebase(*path, DIRECTORY, directory), .mode = 0644 } });
}

static void cover(struct network_grants *network, const char *path, enum cover_kind kind)
{
	*APPEND(network->covers, network->cover_count) = (struct trust_cover){ path, kind };
}

static void cover_java_home(struct network_grants *network, const char *home)
{
	cover(network, text_of("%s/lib/security/cacerts", home), COVER_JAVA);
	cover(network, text_of("%s/jre/lib/security/cacerts", home), COVER_JAVA);
}

/* Naming a key store in JAVA_TOOL_OPTIONS would make every JVM print a line. */
static void cover_java(const struct environment *env, struct sandbox *sandbox)
{
	struct network_grants *network = &sandbox->network;
	for (size_t i = 0; i < ARRAY_SIZE(java_stores); i++)
		cover(network, java_stores[i], COVER_JAVA);
	if (environment_get(env, "JAVA_HOME"))
		cover_java_home(network, environment_get(env, "JAVA_HOME"));
	char *rest = text_of("%s", environment_get(env, "PATH") ?: "");
	for (const char *directory; (directory = strsep(&rest, ":"));) {
		if (*directory != '/')
			continue;
		struct layout_lookup java = layout_look_up(&sandbox->layout, path_join(directory, "java"));
		if (java.state != LOOKUP_FOUND)
			continue;
		cover_java_home(network, path_parent(path_parent(java.path)));
		return;
	}
}

/* A list that the variable names already is extended instead, unless it is one of the project's files. */
static void point_at(struct environment *env, struct sandbox *sandbox, const char *variable, const char *path)
{
	const char *own = environment_get(env, variable);
	environment_set_default(env, variable, path);
	if (!own || *own != '/')
		return;
	const struct view_entry *owner =
		&layout_owner(&sandbox->layout, layout_look_up(&sandbox->layout, own).path)->entry;
	if (owner->kind == VIEW_SYSTEM || !strcmp(owner->path, "/"))
		cover(&sandbox->network, own, COVER_SYSTEM);
}

void authorities_show(struct options *o, struct sandbox *sandbox)
{
	struct network_grants *network = &sandbox->network;
	for (size_t i = 0; i < ARRAY_SIZE(system_bundles); i++)
		cover(network, system_bundles[i], COVER_SYSTEM);
	cover(network, BUNDLE, COVER_BUNDLE);
	cover(network, ADDED, COVER_ADDED);
	cover_java(&o->environment, sandbox);
	for (size_t i = 0; i < ARRAY_SIZE(bundle_variables); i++)
		point_at(&o->environment, sandbox, bundle_variables[i], BUNDLE);
	for (size_t i = 0; i < ARRAY_SIZE(added_variables); i++)
		point_at(&o->environment, sandbox, added_variables[i], ADDED);
}
