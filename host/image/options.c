/* Opens the image of a sandbox, and applies its configuration as a container engine would. */
#include "host/image/options.h"

#include "host/error.h"
#include "host/escape.h"
#include "host/image/tool.h"
#include "host/json.h"
#include "host/path.h"
#include "hostfilter/host.h"

static struct image *open_reference(const char *store, const struct image_reference *reference)
{
	const char *id = image_store_find(store, reference);
	return id ? image_open(store, id) : NULL;
}

static bool pulls(const struct options *o, const char *when)
{
	return !strcmp(o->pull ?: "missing", when);
}

/* A directory or an archive is read whatever --pull says: that is about the network. */
static int check_may_pull(const struct options *o, const struct image_reference *reference)
{
	if (reference->transport == IMAGE_ID)
		return error_set("no image has the id %s; sentry-image ls lists them", reference->name);
	if (reference->path)
		return 0;
	if (pulls(o, "never"))
		return error_set("the image %s is not in the store, and --pull is never; get it with: "
				 "sentry-image pull %s",
				 o->image_name, for_shell(o->image_name));
	bool user_asked = o->pull && !config_line_is_confined(o, o->pull_origin);
	if (config_line_is_confined(o, o->image_origin) && !user_asked)
		return error_set(
			"%sa --config file that came with the code cannot start a download; if you want "
			"%s, add --pull missing",
			o->image_origin->place, reference->name);
	return 0;
}

static struct image *obtain(const struct options *o)
{
	struct image_reference reference;
	const char *store = image_reference_parse(o->image_name, &reference) ? NULL : image_store_checked();
	if (!store)
		return NULL;
	bool refreshes = pulls(o, "always") && reference.transport != IMAGE_ID;
	struct image *image = refreshes ? NULL : open_reference(store, &reference);
	if (image || error_status() || check_may_pull(o, &reference))
		return image;
	const char *arguments[] = { "pull", o->quiet ? "--quiet" : "--", o->image_name, NULL };
	image = image_tool_run(arguments, -1) ? NULL : open_reference(store, &reference);
	if (!image)
		error_set("the image %s was changed or removed while it was pulled; try again",
			  o->image_name);
	return image;
}

/* A bare NAME would stand for the host's value, which an image may not ask for. */
static void apply_variables(struct environment *env, const char **variables)
{
	struct environment own = { 0 };
	for (; *variables; variables++)
		if (strchr(*variables, '='))
			environment_set(&own, *variables);
	for (size_t i = 0; i < own.count; i++)
		if (!environment_get(env,
				     text_of("%.*s", (int)strcspn(own.variables[i], "="), own.variables[i])))
			environment_set(env, own.variables[i]);
}

char **image_command(const struct image *image)
{
	const json_t *config = image->config;
	const char **words = NULL;
	size_t count = 0;
	const char **entry_point = field_strings(config, "config.Entrypoint");
	if (*entry_point && !**entry_point && !entry_point[1]) /* [""] clears that of a base image */
		entry_point++;
	for (const char **word = entry_point; *word; word++)
		*APPEND(words, count) = *word;
	for (const char **word = field_strings(config, "config.Cmd"); *word; word++)
		*APPEND(words, count) = *word;
	APPEND(words, count);
	return (char **)words;
}

static int choose_user(struct options *o)
{
	const char *own = field_string(o->image->config, "config.User");
	const char *name = o->user_name ?: own && *own ? own : "0";
	struct layout_part root = image_part(o->image);
	const struct account stranger = { .uid = ID_NONE }; /* the caller's account means nothing there */
	if (!account_parse(name, &stranger, &(struct layout){ &root, 1 }, &o->user))
		return error_set(
			"the user \"%s\" is not in the /etc/passwd and /etc/group of %s; name an account "
			"of that image with -u, or write UID:GID",
			name, o->image_name);
	/* The image specification gives an unlisted user root's group. A listed one has groups by now. */
	if (!o->user_name && !name[strspn(name, "0123456789")] && !o->user.group_count)
		o->user.gid = 0;
	return 0;
}

int image_options_settle(struct options *o)
{
	if (options_root_tree(o).source)
		return error_set(
			"--image and a root tree both give the sandbox its /; drop one or the other");
	o->image = obtain(o);
	if (!o->image)
		return -1;
	const char *outer = say_from(text_of("the configuration of %s: ", o->image_name));
	apply_variables(&o->environment, field_strings(o->image->config, "config.Env"));
	say_from(outer);
	return choose_user(o);
}

struct layout_part image_part(const struct image *image)
{
	return (struct layout_part){ { VIEW_IMAGE, "/", .keeps_owners = true, .image = &image->tree },
				     .directory = true };
}

const char *image_workdir(const struct image *image)
{
	return path_join("/", field_string(image->config, "config.WorkingDir") ?: "/");
}
