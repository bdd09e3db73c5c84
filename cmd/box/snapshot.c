/* The commands `snapshot` and `fork`. */
#include "cmd/box/snapshot.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "cmd/box/commands.h"
#include "cmd/box/rpc.h"
#include "cmd/fatal.h"
#include "host/file.h"
#include "host/launcher/disk.h"
#include "host/snapshot/file.h"

static void save(struct rpc *rpc, int file)
{
	exit_on_error();
	if (!rpc_try(rpc, "snapshot", NULL, file))
		fatal("%s", rpc_message(rpc->error));
}

int command_snapshot(const struct arguments *a)
{
	struct rpc rpc = rpc_open(*a->operands.list);
	const struct snapshot_file *draft = snapshot_file_draft(a->operands.list[1]);
	exit_on_error();
	save(&rpc, draft->fd);
	snapshot_file_commit(draft);
	exit_on_error();
	return 0;
}

int snapshot_scratch_open(const struct options *o)
{
	AUTO_FD dir = disk_directory_open(&(const char *){ o->disk_dir });
	if (error_status())
		return -1;
	int fd = dir < 0 ? memory_file("", 0)
			 : openat(dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
	return fd < 0 ? error_set("cannot make a file for the snapshot: %m") : fd;
}

/* Puts this process where the box's `create` was, and returns that command's arguments. */
static struct arguments assume_origin(const json_t *origin)
{
	const char *cwd = text_value(field(origin, "cwd"));
	if (chdir(cwd))
		fatal("cannot enter \"%s\", where the box was created: %m", cwd);
	field_for_each(variable, origin, "environment")
		putenv(text_value(variable));
	char **words = must_have(calloc(json_array_size(field(origin, "options")) + 2, sizeof *words)),
	     **next = words;
	*next++ = "create";
	field_for_each(word, origin, "options")
		*next++ = text_value(word);
	return arguments_parse(words, NULL);
}

/* Ports, saved changes, reports and a network namespace can each belong to only one box. */
static void drop_exclusive_options(struct options *o)
{
	o->network.published_count = 0;
	o->changes.run = o->netns = o->trace_path = NULL;
	o->reports = (struct report_options){ 0 };
	o->trace = false;
}

int command_fork(const struct arguments *a)
{
	struct rpc rpc = rpc_open(*a->operands.list);
	struct arguments copy = assume_origin(rpc_call(&rpc, "origin", NULL));
	struct options *o = &copy.sandbox;
	if (o->changes.run)
		*APPEND(o->grants, o->grant_count) = (struct grant_option){ VIEW_HIDE, o->changes.run };
	drop_exclusive_options(o);
	o->restore_fd = snapshot_scratch_open(o);
	save(&rpc, o->restore_fd);
	close(rpc.fd);
	copy.name = a->name;
	copy.owner = a->owner;
	copy.json = a->json;
	copy.idle_timeout = a->idle_timeout ?: copy.idle_timeout;
	return command_create(&copy);
}
