/* Finds the credentials that `docker login` has saved. They are read in a process of their own, so those for
 * other registries are in no memory that a job inherits. */
#include "cmd/image/login.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <spawn.h>
#include <sys/wait.h>

#include "cmd/image/job.h"
#include "host/error.h"
#include "host/file.h"
#include "host/image/reference.h"
#include "host/json.h"
#include "host/path.h"

#define HUB_SERVER "https://index.docker.io/v1/"
#define TOKEN_USER "<token>" /* a helper's secret for this user is an identity token */

enum { CONFIG_BYTES_MAX = 16 << 20 };

struct lookup {
	const char *registry;
	int file;
	struct login login;
};

static int keep_text(char to[LOGIN_TEXT_MAX], const char *text)
{
	if (strlen(text) >= LOGIN_TEXT_MAX / 2 || strpbrk(text, "\r\n"))
		return error_set("the saved credentials are too long, or have a line break; log in again");
	memcpy(to, text, strlen(text) + 1);
	return 0;
}

static int keep_password(struct login *login, const char *user, const char *password)
{
	const char *pair = text_of("%s:%s", user, password);
	char *encoded = must_have(malloc(strlen(pair) * 2 + 4));
	EVP_EncodeBlock((unsigned char *)encoded, (const unsigned char *)pair, (int)strlen(pair));
	int err = keep_text(login->basic, encoded);
	free(encoded);
	return err;
}

/* A key may be a URL, and Docker Hub has several names. */
static bool names_registry(const char *key, const char *registry)
{
	key = text_after(key, "https://") ?: text_after(key, "http://") ?: key;
	const char *host = text_of("%.*s", (int)strcspn(key, "/"), key);
	if (!strcmp(host, "index.docker.io") || !strcmp(host, "registry-1.docker.io"))
		host = DEFAULT_REGISTRY;
	return !strcasecmp(host, registry);
}

static json_t *member_for(json_t *object, const char *registry)
{
	const char *key;
	json_t *value = json_object_get(object, registry);
	if (value)
		return value;
	json_object_foreach(object, key, value)
		if (names_registry(key, registry))
			return value;
	return NULL;
}

/* Returns what the helper has printed, and whether it succeeded; or NULL, with errno set. */
static const char *run_helper(const char *program, const char *server, bool *succeeded)
{
	AUTO_FD input = memory_file(server, strlen(server));
	AUTO_FD output = memory_file("", 0);
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	pid_t pid;
	int status = 0;
	int err = posix_spawnp(&pid, program, &actions, NULL, (char *[]){ (char *)program, "get", NULL },
			       environ);
	posix_spawn_file_actions_destroy(&actions);
	errno = err;
	if (err || waitpid(pid, &status, 0) < 0)
		return NULL;
	*succeeded = !status;
	char *text = must_have(calloc(1, LOGIN_TEXT_MAX + 1));
	return pread(output, text, LOGIN_TEXT_MAX, 0) < 0 ? "" : text;
}

/* A helper that fails must not keep the user from public images. */
static int ask_helper(struct lookup *l, const char *helper)
{
	if (strchr(helper, '/'))
		return error_set("\"%s\" is not the name of a credential helper", helper);
	const char *program = text_of("docker-credential-%s", helper);
	bool succeeded = false;
	const char *text = run_helper(
		program, strcmp(l->registry, DEFAULT_REGISTRY) ? l->registry : HUB_SERVER, &succeeded);
	const char *user, *secret;
	if (!text) {
		say("note: going on without credentials, since %s cannot be run: %m", program);
	} else if (!succeeded) {
		if (!strstr(text, "credentials not found"))
			say("note: going on without credentials, since %s failed: %.*s", program,
			    (int)strcspn(text, "\n"), text);
	} else if (json_unpack(json_loads(text, 0, NULL), "{ss ss}", "Username", &user, "Secret", &secret)) {
		say("note: going on without credentials, since %s gave no Username and Secret", program);
	} else if (!strcmp(user, TOKEN_USER)) {
		return keep_text(l->login.identity_token, secret);
	} else if (*user || *secret) {
		return keep_password(&l->login, user, secret);
	}
	return 0;
}

static int take_entry(struct login *login, const json_t *entry)
{
	const char *user = field_string(entry, "username"), *token = field_string(entry, "registrytoken");
	char *auth = text_of("%s", field_string(entry, "auth") ?: ""), *end = auth;
	for (const char *next = auth; *next; next++) /* base64(1) wraps its lines */
		if (!strchr(" \r\n", *next))
			*end++ = *next;
	*end = '\0';
	keep_text(login->identity_token, field_string(entry, "identitytoken") ?: "");
	if (token && *token)
		keep_text(login->authorization, text_of("Bearer %s", token));
	if (*auth)
		keep_text(login->basic, auth);
	else if (user)
		keep_password(login, user, field_string(entry, "password") ?: "");
	return error_status();
}

static int read_config(struct lookup *l, const char *path)
{
	const char *text = path_read(path, CONFIG_BYTES_MAX, &(size_t){ 0 });
	if (!text && errno != ENOENT && errno != ENOTDIR)
		say("note: going on without credentials, since \"%s\" cannot be read: %m", path);
	text = text ? text_after(text, UTF8_MARK) ?: text : "";
	if (!text[strspn(text, " \t\r\n")])
		return 0;
	json_error_t error;
	const json_t *config = json_loads(text, 0, &error);
	if (!config) /* the library's message would quote the file */
		return error_set("%s:%d: not valid JSON; repair or remove the file", path, error.line);
	say_from(text_of("%s: ", path));
	const char *helper = json_string_value(member_for(field_object(config, "credHelpers"), l->registry))
				     ?: field_string(config, "credsStore");
	if (helper && *helper && ask_helper(l, helper))
		return -1;
	if (*l->login.basic || *l->login.identity_token)
		return 0;
	return take_entry(&l->login, member_for(field_object(config, "auths"), l->registry));
}

static int look_up(void *lookup)
{
	struct lookup *l = lookup;
	const char *directory = getenv("DOCKER_CONFIG"), *home = getenv("HOME");
	if (!directory || !*directory)
		directory = home ? text_of("%s/.docker", home) : NULL;
	if (directory && read_config(l, text_of("%s/config.json", directory)))
		return -1;
	return write_fully(l->file, &l->login, sizeof l->login, 0) ? error_set("out of memory") : 0;
}

int login_open(const char *registry)
{
	struct lookup l = { registry, memory_file("", 0) };
	if (l.file < 0 || job_run(&(struct job){ JOB_TRUSTED, look_up, &l, &l.file, 1 }))
		return -1;
	return l.file;
}
