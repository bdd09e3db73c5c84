/* The command `checkpoint`. create.c has `restore`. */
#include "cmd/fatal.h"
#include "cmd/oci/commands.h"
#include "cmd/oci/lifecycle.h"
#include "cmd/oci/request.h"
#include "host/snapshot/file.h"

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
	if (!a->leave_running)
		container_destroy(&r);
	return 0;
}
