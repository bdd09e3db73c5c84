/* The tools read_file, write_file and list_files. They see the guest's files, with the guest's rights. */
#include "cmd/box/mcp/tools.h"
#include "host/error.h"
#include "host/escape.h"

enum { PIECE_BYTES = 1 << 20 };

/* Appends up to `length` bytes. Returns whether the file has ended, which an error also counts as. */
static bool read_range(struct link *box, const json_t *path, int64_t offset, int64_t length,
		       struct buffer *out)
{
	while (length > 0) {
		json_int_t wanted = MIN(length, PIECE_BYTES);
		const json_t *piece = link_call(box, "files.read",
						json_pack("{sO sI sI}", "path", path, "offset",
							  (json_int_t)offset, "length", wanted));
		AUTO_BUFFER bytes = { 0 };
		data_decode(field(piece, "data"), &bytes);
		buffer_append(out, bytes.data, bytes.size);
		if (!piece || field_true(piece, "eof"))
			return true;
		offset += wanted;
		length -= wanted;
	}
	return false;
}

/* Adds the last bytes before `end`, or before the file's own end, without reading those in between. */
static void read_tail(struct link *box, const json_t *path, int64_t end, struct excerpt *e)
{
	int64_t size = field_number(link_call(box, "files.stat", json_pack("{sO}", "path", path)), "size");
	int64_t reached = (int64_t)(e->start + e->total);
	end = MIN(end, size);
	int64_t from = MAX(reached, end - EXCERPT_HALF_BYTES);
	AUTO_BUFFER tail = { 0 };
	read_range(box, path, from, end - from, &tail);
	excerpt_skip(e, from - reached);
	excerpt_add(e, reader_over(tail.data, tail.size));
}

static void read_file(struct link *box, const json_t *arguments, struct result *r)
{
	const json_t *path = field(arguments, "path");
	int64_t offset = field_number(arguments, "offset");
	bool is_range = offset || field(arguments, "length");
	int64_t length = field(arguments, "length") ? field_number(arguments, "length") : INT64_MAX;
	length = MIN(length, INT64_MAX - offset);
	AUTO_BUFFER start = { 0 };
	bool ended = read_range(box, path, offset, MIN(length, RESULT_IMAGE_BYTES_MAX + 1), &start);
	if (error_status())
		return;
	struct reader bytes = reader_over(start.data ?: "", start.size);
	if (!is_range && image_type(bytes)) {
		result_add_image(r, bytes);
		return;
	}
	if (!is_range && memchr(bytes.next, '\0', MIN(bytes.left, EXCERPT_HALF_BYTES))) {
		result_say(r, "[a binary file; give a length to see some of its bytes]");
		return;
	}
	static struct excerpt text;
	text.start = offset;
	excerpt_add(&text, bytes);
	if (!ended && length > (int64_t)bytes.left && bytes.left > EXCERPT_HALF_BYTES)
		read_tail(box, path, offset + length, &text);
	result_quote(r, NULL, &text);
	if (!text.total)
		result_say(r, is_range ? "[no bytes in that range]" : "[the file is empty]");
}

static void write_file(struct link *box, const json_t *arguments, struct result *r)
{
	const json_t *content = field(arguments, "content");
	size_t size = json_string_length(content), done = 0;
	do {
		struct reader piece =
			reader_over(json_string_value(content) + done, MIN(size - done, PIECE_BYTES));
		if (!link_call(box, "files.write",
			       json_pack("{sO so sb sb}", "path", field(arguments, "path"), "data",
					 data_encode(piece), "append", done > 0, "parents", true)))
			return;
		done += piece.left;
	} while (done < size);
	result_say(r, "Wrote %zu bytes to %s", size, field_string(arguments, "path"));
}

/* A name of the protocol, escaped so that it keeps to its line. */
static const char *name_at(const json_t *entry, const char *key)
{
	return printable_text(text_value(field(entry, key)));
}

static const char *describe_entry(const json_t *entry)
{
	const char *name = name_at(entry, "name"), *type = field_required(entry, "type");
	if (!strcmp(type, "directory"))
		return text_of("%s/\n", name);
	if (!strcmp(type, "symlink"))
		return text_of("%s -> %s\n", name, name_at(entry, "target"));
	if (!strcmp(type, "file"))
		return text_of("%s (%ld bytes)\n", name, field_number(entry, "size"));
	return text_of("%s (special)\n", name);
}

static int compare_lines(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void list_files(struct link *box, const json_t *arguments, struct result *r)
{
	const char *path = field_string(arguments, "path");
	const json_t *listing =
		link_call(box, "files.list", json_pack("{ss}", "path", path && *path ? path : "."));
	const char **lines = NULL;
	size_t count = 0;
	field_for_each(entry, listing, "entries")
		*APPEND(lines, count) = describe_entry(entry);
	if (count)
		qsort(lines, count, sizeof *lines, compare_lines);
	else if (listing)
		result_say(r, "[the directory is empty]");
	static struct excerpt text;
	for (size_t i = 0; i < count; i++)
		excerpt_add_text(&text, lines[i]);
	result_quote(r, NULL, &text);
}

#define PATH_DESCRIPTION "A path in the sandbox: absolute, from ~, or from its working directory"

const struct tool read_file_tool = {
	.name = "read_file",
	.title = "Read a file",
	.description = "Returns a file of the sandbox as text, or as an image if it is a PNG, JPEG, GIF or WebP. More "
		       "than 32 KiB of text is cut in the middle; read the rest with offset and length.",
	.run = read_file,
	.read_only = true,
	.parameters = {
		{ "path", PARAMETER_WORD, true, PATH_DESCRIPTION },
		{ "offset", PARAMETER_COUNT, false, "The first byte to read. Default: 0" },
		{ "length", PARAMETER_COUNT, false, "How many bytes to read. Default: all" },
	},
};

const struct tool write_file_tool = {
	.name = "write_file",
	.title = "Write a file",
	.description = "Makes or replaces a text file in the sandbox, and makes the directories above it.",
	.run = write_file,
	.holds = HOLDS_ALL,
	.parameters = {
		{ "path", PARAMETER_WORD, true, PATH_DESCRIPTION },
		{ "content", PARAMETER_TEXT, true, "All that the file is to hold" },
	},
};

const struct tool list_files_tool = {
	.name = "list_files",
	.title = "List a directory",
	.description = "Lists one directory of the sandbox, with the size of each file. A directory's name "
		       "ends in /.",
	.run = list_files,
	.read_only = true,
	.parameters = { { "path", PARAMETER_WORD, false, PATH_DESCRIPTION ". Default: ." } },
};
