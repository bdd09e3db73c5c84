/* The command `checkpoint`. create.c has `restore`. */
#include <fcntl.h>
#include <sys/stat.h>

#include "cmd/fatal.h"
#include "cmd/oci/commands.h"
#include "cmd/oci/lifecycle.h"
#include "cmd/oci/request.h"
#include "host/file.h"
#include "host/snapshot/file.h"

/* Podman takes a checkpoint for complete only if it has this file of CRIU's, which it does not read. */
static void add_inventory(const struct snapshot_file *draft)
{
	AUTO_FD fd = openat(draft->dir, "inventory.img", O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC,
			    S_IRUSR | S_IWUSR);
	if (fd < 0)
		fatal("cannot make inventory.img in \"%s\": %m", draft->directory);
}

int command_checkpoint(const struct arguments *a)
{
	struct record r = record_load(a->root, *a->operands.list);
	const struct snapshot_file *draft = snapshot_file_draft(a->image_path);
	exit_on_error();
	struct message request = { MESSAGE_SAVE, .has_fd = true, .fd = draft->fd,
				   .control.snapshot.ends_sandbox = !a->leave_running };
	container_request(&r, request, "checkpoint");
	snapshot_file_commit(draft);
	exit_on_error();
	add_inventory(draft);
	if (!a->leave_running)
		container_destroy(&r);
	return 0;
}
