/* Copies a host file or tree into a box. Below the top it follows no symlink on the host, since a guest that
 * can write the tree could aim one at any file. */
#include "cmd/box/copy.h"
#include "cmd/fatal.h"
#include "host/file.h"

enum { STREAM_PIECE_BYTES = 1 << 20 };

/* One file, as the host and the guest name it. */
struct item {
	const char *source, *destination;
	struct stat status;
};

static json_t *attributes_of(const struct stat *status)
{
	return json_pack("{si sI}", "mode", status->st_mode & ACCESSPERMS, "mtime_ms", copy_mtime_ms(status));
}

/* As cp -f does, it removes a file that is in the way and tries again. It takes `params`. */
static bool put(struct copy *c, const char *method, const char *path, json_t *params, int fd,
		const char *in_the_way)
{
	AUTO_JSON held = params;
	AUTO_JSON result = copy_call(c, method, path, json_incref(params), fd);
	int err = result ? 0 : rpc_errno(c->rpc.error);
	if (err == EEXIST || err == EACCES || err == ETXTBSY) {
		json_decref(copy_call(c, "files.remove", in_the_way, NULL, -1));
		result = copy_call(c, method, path, json_incref(params), fd);
	}
	if (!result)
		copy_fail_in_box(c);
	return result;
}

static void put_file(struct copy *c, int fd, const struct item *item)
{
	const char *path = item->destination;
	AUTO_TEXT identity = text_of("%lx:%lx", item->status.st_dev, item->status.st_ino);
	AUTO_TEXT first = text_value(json_object_get(c->first_names, identity));
	if (*first)
		put(c, "files.link", first, json_pack("{so}", "to", text_from(path)), -1, path);
	else if (put(c, "files.write", path, attributes_of(&item->status), fd, path) &&
		 item->status.st_nlink > 1)
		json_object_set_new(c->first_names, identity, text_from(path));
}

static void put_symlink(struct copy *c, int dir, const char *name, const struct item *item)
{
	char target[PATH_MAX];
	ssize_t size = readlinkat(dir, name, target, sizeof target);
	if (size < 0)
		copy_fail_on_host(c, "read", item->source);
	else
		put(c, "files.symlink", item->destination,
		    json_pack("{so}", "target", text_encode(reader_over(target, size))), -1,
		    item->destination);
}

static void put_open(struct copy *c, int fd, struct item *item);

static void put_entry(struct copy *c, int dir, const char *name, const struct item *parent)
{
	AUTO_TEXT source = text_of("%s/%s", parent->source, name);
	AUTO_TEXT destination = text_of("%s/%s", parent->destination, name);
	struct item item = { source, destination };
	if (fstatat(dir, name, &item.status, AT_SYMLINK_NOFOLLOW)) {
		copy_fail_on_host(c, "read", source);
	} else if (S_ISLNK(item.status.st_mode)) {
		put_symlink(c, dir, name, &item);
	} else if (S_ISREG(item.status.st_mode) || S_ISDIR(item.status.st_mode)) {
		AUTO_FD fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
		put_open(c, fd, &item);
	} else {
		say("skipped \"%s\", which is a socket, a pipe or a device", source);
	}
}

/* One that exists keeps its attributes. A new one gets them last, since they may keep its owner out. */
static void put_directory(struct copy *c, int fd, const struct item *item)
{
	if (c->top_in_box && copy_is_same_directory(c, c->top_in_box, c->top_entry, fd))
		return;
	AUTO_JSON made =
		copy_call(c, "files.mkdir", item->destination, json_pack("{si}", "mode", S_IRWXU), -1);
	AUTO_JSON found =
		made ? NULL
		     : copy_call(c, "files.mkdir", item->destination, json_pack("{sb}", "parents", true), -1);
	if (!made && !found) {
		copy_fail_in_box(c);
		return;
	}
	if (!c->top_in_box) {
		c->top_in_box = item->destination;
		c->top_entry = copy_call(c, "files.stat", item->destination, NULL, -1);
	}
	AUTO_DIR dir = fdopendir(fcntl(fd, F_DUPFD_CLOEXEC, 0));
	if (!dir)
		copy_fail_on_host(c, "list", item->source);
	for (const struct dirent *entry; (entry = directory_next(dir));)
		put_entry(c, fd, entry->d_name, item);
	if (!made)
		return;
	AUTO_JSON set = copy_call(c, "files.set", item->destination, attributes_of(&item->status), -1);
	if (!set)
		copy_fail_in_box(c);
}

static void put_open(struct copy *c, int fd, struct item *item)
{
	if (fd < 0 || fstat(fd, &item->status))
		copy_fail_on_host(c, "read", item->source);
	else if (S_ISDIR(item->status.st_mode))
		put_directory(c, fd, item);
	else
		put_file(c, fd, item);
}

static void put_stream(struct copy *c, int fd, const struct item *item)
{
	char *piece = must_have(malloc(STREAM_PIECE_BYTES));
	for (ssize_t got = 0, count = 0; !c->failed && (got || !count); count++) {
		got = read(fd, piece, STREAM_PIECE_BYTES);
		if (got < 0)
			fatal("cannot read \"%s\": %m", item->source);
		AUTO_JSON written =
			copy_call(c, "files.write", item->destination,
				  json_pack("{so sb sb}", "data", data_encode(reader_over(piece, got)),
					    "append", count > 0, "parents", true),
				  -1);
		if (!written)
			copy_fail_in_box(c);
	}
	free(piece);
}

static void make_directory(struct copy *c, const char *path)
{
	if (!copy_call(c, "files.mkdir", path, json_pack("{sb}", "parents", true), -1))
		fatal("in %s: %s", c->rpc.name, rpc_message(c->rpc.error));
}

void copy_in(struct copy *c, const char *source, const char *destination)
{
	bool is_stdin = !strcmp(source, "-");
	int fd = is_stdin ? STDIN_FILENO : open(source, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	struct item item = { source, destination };
	if (fd < 0 || fstat(fd, &item.status))
		fatal("cannot read \"%s\": %m", source);
	const char *name = is_stdin ? NULL : copy_name(source), *slash = strrchr(destination, '/');
	const json_t *found = copy_call(c, "files.stat", destination, NULL, -1);
	if (!found && slash && slash > destination)
		make_directory(c, text_of("%.*s", (int)(slash - destination), destination));
	bool is_new_directory = !found && slash && !slash[1] && !S_ISDIR(item.status.st_mode);
	if (name && (is_type(found, "directory") || is_new_directory))
		item.destination = text_of("%s/%s", destination, name);
	if (!is_stdin && (S_ISREG(item.status.st_mode) || S_ISDIR(item.status.st_mode)))
		put_open(c, fd, &item);
	else
		put_stream(c, fd, &item);
}
