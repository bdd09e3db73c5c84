/* Decodes the records that the sentry writes for a request. See common/protocol/box.h. */
#include <sys/stat.h>

#include "cmd/box/server/server.h"

static const char *type_name(uint32_t mode)
{
	if (S_ISREG(mode))
		return "file";
	if (S_ISDIR(mode))
		return "directory";
	return S_ISLNK(mode) ? "symlink" : "other";
}

static bool has_byte(struct reader bytes, char byte)
{
	return bytes.left && memchr(bytes.next, byte, bytes.left);
}

/* A client joins such a name to a path of its own, so it must not lead elsewhere. */
static bool is_plain_name(struct reader name)
{
	bool is_dots = name.left <= 2 && !memcmp(name.next, "..", name.left);
	return !is_dots && name.left <= NAME_MAX && !has_byte(name, '/');
}

static json_t *decode_entry(struct reader *bytes, bool is_listed)
{
	struct guest_file_entry e;
	struct reader name, target;
	if (!reader_copy(bytes, &e, sizeof e) || !reader_slice(bytes, e.name_size, &name) ||
	    !reader_slice(bytes, e.target_size, &target))
		return NULL;
	if (has_byte(name, '\0') || has_byte(target, '\0') || (is_listed && !is_plain_name(name)))
		return NULL;
	return json_pack("{so ss sI si sI sI sI sI so so*}", "name", text_encode(name), "type",
			 type_name(e.mode), "size", (json_int_t)MIN(e.size, INT64_MAX), "mode",
			 e.mode & ALLPERMS, "uid", (json_int_t)e.uid, "gid", (json_int_t)e.gid, "mtime_ms",
			 (json_int_t)e.mtime_ms, "links", (json_int_t)e.links, "inode",
			 json_sprintf("%lx:%lx", e.device, e.inode), "target",
			 S_ISLNK(e.mode) ? text_encode(target) : NULL);
}

json_t *entry_decode(struct reader bytes)
{
	return decode_entry(&bytes, false);
}

json_t *entries_decode(struct reader bytes)
{
	AUTO_JSON entries = json_array();
	while (bytes.left)
		if (json_array_append_new(entries, decode_entry(&bytes, true)))
			return NULL;
	return steal(entries);
}

json_t *words_decode(struct reader bytes)
{
	json_t *argv = json_array();
	while (bytes.left) {
		struct reader word = bytes;
		reader_slice(&bytes, strnlen((const char *)bytes.next, bytes.left), &word);
		reader_skip(&bytes, 1);
		json_array_append_new(argv, text_encode(word));
	}
	return argv;
}

static json_t *decode_arguments(struct reader bytes)
{
	while (bytes.left && !bytes.next[bytes.left - 1] && (bytes.left == 1 || !bytes.next[bytes.left - 2]))
		bytes.left--; /* the padding after a title that the process has given itself */
	return words_decode(bytes);
}

json_t *processes_decode(struct reader bytes)
{
	AUTO_JSON processes = json_array();
	while (bytes.left) {
		struct guest_process p;
		struct reader argv;
		if (!reader_copy(&bytes, &p, sizeof p) || p.argv_size > GUEST_ARGV_BYTES_MAX ||
		    !reader_slice(&bytes, p.argv_size, &argv) || p.state <= ' ' || p.state > 'z')
			return NULL;
		json_array_append_new(
			processes,
			json_pack("{si si sI ss# so so sI}", "pid", p.pid, "ppid", p.parent, "uid",
				  (json_int_t)p.uid, "state", &p.state, 1, "name",
				  json_of_bytes(reader_over(p.name, strnlen(p.name, sizeof p.name))), "argv",
				  decode_arguments(argv), "command", (json_int_t)MIN(p.command, INT64_MAX)));
	}
	return steal(processes);
}
