/* The command `commit`. The sentry saves how the box's root differs from its image, or all of it if there is
 * none, and sentry-image makes a layer of that. */
#include <fcntl.h>
#include <stdio.h>

#include "cmd/box/commands.h"
#include "cmd/box/rpc.h"
#include "cmd/fatal.h"
#include "host/image/store.h"
#include "host/image/tool.h"

/* In the store, which has room for an image; the box's own directory may be in memory. */
static int open_scratch(const char *store)
{
	char *path = text_of("%s/drafts/XXXXXX", store);
	int fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		fatal("cannot write in the image store \"%s\": %m; use the store that the box was created "
		      "with",
		      store);
	unlink(path);
	return fd;
}

int command_commit(const struct arguments *a)
{
	const char *name = a->operands.list[0];
	struct image_reference tag;
	const char *store =
		image_reference_parse_tag(a->operands.list[1], &tag) ? NULL : image_store_checked();
	exit_on_error();
	struct rpc rpc = rpc_open(name);
	const json_t *box = rpc_call(&rpc, "inspect", NULL);
	const char *base = field_string(box, "image");
	if (!base && image_tool_run((const char *[]){ "prepare", NULL }, -1))
		exit_on_error();
	if (!base)
		say("note: \"%s\" has no image to build on, so its system directories are copied whole, "
		    "which "
		    "may take minutes",
		    name);
	int changes = open_scratch(store);
	const json_t *saved = rpc_try(&rpc, "changes.save", json_pack("{sb}", "image", true), changes);
	if (!saved)
		fatal("%s", rpc_message(rpc.error));
	if (field_true(saved, "incomplete"))
		fatal("cannot commit: some of the box's files lie too deep or are too large; remove them");
	const char *option = "--";
	if (!base)
		option = text_of("--user=%ld:%ld", field_number(box, "uid"), field_number(box, "gid"));
	else if (field(saved, "loaded"))
		option = text_of("--loaded=%s", text_value(field(saved, "loaded")));
	const char *arguments[] = { "commit", option, tag.name, base, NULL };
	const char *id = image_tool_run(arguments, changes) ? NULL : image_store_find(store, &tag);
	if (!id)
		fatal("the image was removed as soon as it was made");
	puts(id);
	return 0;
}
