/* Reads the operands of `cp`, and has what its two directions share. */
#include "cmd/box/copy.h"

#include "cmd/box/commands.h"
#include "cmd/fatal.h"
#include "host/path.h"

enum { SAME_TIME_MS = 10000 }; /* the guest may know an earlier time of a directory that is being filled */

json_t *copy_call(struct copy *c, const char *method, const char *path, json_t *params, int fd)
{
	params = params ?: json_object();
	json_object_set_new(params, "path", text_from(path));
	if (c->user)
		json_object_set_new(params, "user", json_of_text(c->user));
	json_t *result = rpc_try(&c->rpc, method, params, fd);
	if (!result && (!rpc_errno(c->rpc.error) || rpc_errno(c->rpc.error) == ENOSPC))
		fatal("%s", rpc_message(c->rpc.error)); /* every other file would fail too */
	return result;
}

void copy_fail_in_box(struct copy *c)
{
	say("in %s: %s", c->rpc.name, rpc_message(c->rpc.error));
	c->failed = true;
}

void copy_fail_on_host(struct copy *c, const char *verb, const char *path)
{
	say("cannot %s \"%s\": %m", verb, path);
	c->failed = true;
}

const char *copy_name(const char *source)
{
	char *path = text_of("%s", source);
	for (size_t length = strlen(path); length && path[length - 1] == '/'; length--)
		path[length - 1] = '\0';
	const char *name = basename(path);
	return *name && strcmp(name, ".") != 0 && strcmp(name, "..") != 0 ? name : NULL;
}

/* A granted file keeps the low half of its inode number, with which the protocol's identity ends. The times,
 * taken anew, rule out a chance match. */
bool copy_is_same_directory(struct copy *c, const char *path, const json_t *entry, int fd)
{
	const char *number = strchr(field_string(entry, "inode") ?: "", ':');
	struct stat status;
	if (!number || fstat(fd, &status) ||
	    (uint32_t)strtoull(number + 1, NULL, 16) != (uint32_t)status.st_ino)
		return false;
	AUTO_JSON now = copy_call(c, "files.stat", path, NULL, -1);
	return llabs(field_number(now, "mtime_ms") - copy_mtime_ms(&status)) < SAME_TIME_MS;
}

/* The name in NAME:PATH, or NULL for a host path. As for scp, a colon after a slash is part of a file's name.
 */
static const char *box_of(const char *operand, const char **path)
{
	size_t length = strcspn(operand, "/:");
	*path = operand;
	if (!length || operand[length] != ':')
		return NULL;
	*path = operand[length + 1] ? operand + length + 1 : ".";
	return text_of("%.*s", (int)length, operand);
}

/* No shell expands the ~ in NAME:~/path. */
static const char *expand_home(struct rpc *rpc, const char *path)
{
	const char *rest = path_below(path, "~");
	return rest ? text_of("%s%s", text_value(field(rpc_call(rpc, "inspect", NULL), "home")), rest) : path;
}

int command_cp(const struct arguments *a)
{
	const char *source, *destination;
	const char *from = box_of(a->operands.list[0], &source),
		   *to = box_of(a->operands.list[1], &destination);
	if (!from == !to)
		fatal("exactly one side of cp must be NAME:PATH; write a host file that has a colon as "
		      "./a:b");
	if (!*source || !*destination)
		fatal("an operand of cp is empty");
	struct copy c = { rpc_open(from ?: to), a->user, umask(0), json_object() };
	if (from)
		copy_out(&c, expand_home(&c.rpc, source), destination);
	else
		copy_in(&c, source, expand_home(&c.rpc, destination));
	return c.failed ? EXIT_OWN_ERROR : 0;
}
