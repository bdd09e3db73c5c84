/* The methods on the guest's files. The sentry does the work: see boot/guest_files.c. */
#include <sys/stat.h>

#include "cmd/box/server/server.h"
#include "host/file.h"

enum { READ_BYTES_MAX = 1 << 20, LISTING_BYTES_MAX = 32 << 20 };
#define MTIME_MS_MAX (1LL << 53)

static const char *const verbs[GUEST_FILE_ACTION_COUNT] = {
	[GUEST_FILE_READ] = "read",
	[GUEST_FILE_WRITE] = "write",
	[GUEST_FILE_STAT] = "find",
	[GUEST_FILE_LIST] = "list",
	[GUEST_FILE_MKDIR] = "make the directory",
	[GUEST_FILE_REMOVE] = "remove",
	[GUEST_FILE_RENAME] = "rename",
	[GUEST_FILE_SYMLINK] = "make the symlink",
	[GUEST_FILE_LINK] = "link",
	[GUEST_FILE_SET] = "change",
};

static int64_t read_length(struct request *r)
{
	int64_t most = r->flag ? INT64_MAX : READ_BYTES_MAX;
	return param_integer(r, "length", 0, most, most);
}

/* `flag` says that the request has brought a file of its own. */
static json_t *describe_result(struct request *r, int64_t result, struct reader bytes)
{
	switch (r->number) {
	case GUEST_FILE_READ:
		if (r->flag)
			return json_pack("{sI sb}", "size", (json_int_t)result, "eof",
					 result < read_length(r));
		return json_pack("{so sb}", "data", data_encode(bytes), "eof",
				 (int64_t)bytes.left < read_length(r));
	case GUEST_FILE_STAT:
		return entry_decode(bytes);
	case GUEST_FILE_LIST:
		return json_pack("{so}", "entries", entries_decode(bytes));
	default:
		return json_object();
	}
}

static void finish(struct request *r, int64_t result)
{
	AUTO_BUFFER bytes = { 0 };
	int err = (int)MIN(result, 0);
	if (!err && r->number == GUEST_FILE_READ && !r->flag)
		err = read_whole_file(r->file, read_length(r), &bytes);
	else if (!err && (r->number == GUEST_FILE_STAT || r->number == GUEST_FILE_LIST))
		err = read_whole_file(r->file, LISTING_BYTES_MAX, &bytes);
	json_t *described = err ? NULL : describe_result(r, result, reader_over(bytes.data, bytes.size));
	if (described)
		request_answer(r, described);
	else
		request_fail_errno(r, verbs[r->number], err ?: -EBADMSG);
}

static struct guest_file_request read_params(struct request *r)
{
	struct guest_file_request files = {
		.action = r->number,
		.path = param_text(r, "path", NULL),
		.offset = param_integer(r, "offset", 0, INT64_MAX, 0),
		.length = read_length(r),
		.mode = param_integer(r, "mode", 0, ALLPERMS, 0),
		.mtime_ms = param_integer(r, "mtime_ms", -MTIME_MS_MAX, MTIME_MS_MAX, 0),
		.has_mode = param(r, "mode"),
		.has_mtime = param(r, "mtime_ms"),
		.append = param_flag(r, "append"),
		.parents = param_flag(r, "parents"),
		.recursive = param_flag(r, "recursive"),
		.follow = param_flag(r, "follow") || !param(r, "follow"),
	};
	if (files.action == GUEST_FILE_RENAME || files.action == GUEST_FILE_LINK)
		files.other = param_text(r, "to", NULL);
	else if (files.action == GUEST_FILE_SYMLINK)
		files.other = param_text(r, "target", NULL);
	return files;
}

void serve_files(struct request *r)
{
	r->flag = r->fd_count;
	struct message m = { MESSAGE_GUEST_FILES, .control = { .process = r->box->launcher->sandbox->process,
							       .user = param_string(r, "user"),
							       .files = read_params(r) } };
	m.control.process.envp = NULL;
	struct reader data = param_data(r, "data");
	request_check_file(r);
	if (r->number == GUEST_FILE_WRITE && !param(r, "data") == !r->fd_count)
		error_set("files.write needs \"data\", or else a descriptor");
	if (request_is_refused(r))
		return;
	r->subject = m.control.files.path;
	int err = request_open_file(r) ?: write_fully(r->file, data.next, data.left, 0);
	if (err)
		finish(r, err);
	else
		request_call(r, &m, finish);
}
