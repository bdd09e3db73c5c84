/* Copies a file or a tree out of a box. The guest is hostile: it chooses the names and the symlinks, it may
 * change them during the copy, and it may be able to write the destination. So below the top, each step is
 * taken from an open directory by one plain name, and follows no symlink. No host file is written in place.
 */
#include <signal.h>
#include <stdio.h>

#include "cmd/box/copy.h"
#include "cmd/fatal.h"
#include "common/clock.h"
#include "host/file.h"
#include "host/path.h"

struct item {
	const json_t *entry;
	const char *source, *shown; /* in the guest, and on the host */
	int dir;		    /* on the host, with the name that it is to have there */
	const char *name;
	const char *parent; /* of that directory, from the copy's top */
};

/* Set-id bits never come out, and the caller's umask holds. */
static int set_attributes(const struct copy *c, int fd, const json_t *entry)
{
	int64_t mtime_ms = field_number(entry, "mtime_ms"), fraction = (mtime_ms % 1000 + 1000) % 1000;
	struct timespec times[2] = { { .tv_nsec = UTIME_OMIT },
				     { (mtime_ms - fraction) / 1000, fraction * (long)NS_PER_MS } };
	return fchmod(fd, field_number(entry, "mode") & ACCESSPERMS & ~c->umask) ?: futimens(fd, times);
}

/* A file is made under this name, and then takes the place of whatever file had its own. */
static char draft_name[sizeof ".sentry-cp-4294967295"];
static volatile sig_atomic_t draft_dir = -1; /* while the box is filling it */

static void remove_draft(void)
{
	if (draft_dir >= 0)
		unlinkat(draft_dir, draft_name, 0);
}

static void on_interrupt(int signo)
{
	remove_draft();
	raise(signo);
}

static void prepare_drafts(void)
{
	snprintf(draft_name, sizeof draft_name, ".sentry-cp-%u", getpid());
	atexit(remove_draft);
	const int signals[] = { SIGINT, SIGTERM, SIGHUP };
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		if (signal(signals[i], SIG_IGN) != SIG_IGN)
			sigaction(signals[i],
				  &(struct sigaction){ .sa_handler = on_interrupt, .sa_flags = SA_RESETHAND },
				  NULL);
}

static bool replace_with_draft(struct copy *c, const struct item *item)
{
	bool replaced = !renameat(item->dir, draft_name, item->dir, item->name);
	if (!replaced) {
		copy_fail_on_host(c, "write", item->shown);
		unlinkat(item->dir, draft_name, 0);
	}
	return replaced;
}

static bool link_to_first_name(struct copy *c, const struct item *item)
{
	const json_t *first = json_object_get(c->first_names, field_required(item->entry, "inode"));
	if (!first)
		return false;
	AUTO_TEXT parent = text_value(json_array_get(first, 0));
	AUTO_TEXT name = text_value(json_array_get(first, 1));
	AUTO_FD dir = host_path_within(c->top, parent);
	if (dir < 0 || linkat(dir, name, item->dir, draft_name, 0))
		return false;
	replace_with_draft(c, item);
	return true;
}

static void get_file(struct copy *c, const struct item *item)
{
	if (link_to_first_name(c, item))
		return;
	AUTO_FD fd =
		openat(item->dir, draft_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
	if (fd < 0) {
		copy_fail_on_host(c, "write", item->shown);
		return;
	}
	draft_dir = item->dir;
	AUTO_JSON result = copy_call(c, "files.read", item->source, NULL, fd);
	draft_dir = -1;
	if (!result)
		copy_fail_in_box(c);
	else if (set_attributes(c, fd, item->entry))
		copy_fail_on_host(c, "set the mode and time of", item->shown);
	if (!result)
		unlinkat(item->dir, draft_name, 0);
	else if (replace_with_draft(c, item) && item->parent && field_number(item->entry, "links") > 1)
		json_object_set_new(c->first_names, field_required(item->entry, "inode"),
				    json_pack("[oo]", text_from(item->parent), text_from(item->name)));
}

static void get_symlink(struct copy *c, const struct item *item)
{
	AUTO_TEXT target = text_value(field(item->entry, "target"));
	if (symlinkat(target, item->dir, draft_name))
		copy_fail_on_host(c, "make the symlink", item->shown);
	else
		replace_with_draft(c, item);
}

static void get_item(struct copy *c, const struct item *item);

static bool is_plain_name(const char *name)
{
	return *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static void get_contents(struct copy *c, const struct item *directory, int fd, const char *path)
{
	AUTO_JSON listing = copy_call(c, "files.list", directory->source, NULL, -1);
	if (!listing)
		copy_fail_in_box(c);
	field_for_each(entry, listing, "entries") {
		AUTO_TEXT name = text_value(field(entry, "name"));
		AUTO_TEXT source = text_of("%s/%s", directory->source, name);
		AUTO_TEXT shown = text_of("%s/%s", directory->shown, name);
		if (!is_plain_name(name))
			fatal("the box has listed \"%s\", which cannot name a file", name);
		get_item(c, &(struct item){ entry, source, shown, fd, name, path });
	}
}

/* One that exists keeps its attributes. A new one gets them last, since they may keep its owner out. */
static void get_directory(struct copy *c, const struct item *item)
{
	if (item->parent && copy_is_same_directory(c, item->source, item->entry, c->top))
		return;
	bool made = !mkdirat(item->dir, item->name, S_IRWXU);
	AUTO_FD fd = made || errno == EEXIST
			     ? openat(item->dir, item->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
			     : -1;
	if (fd < 0) {
		copy_fail_on_host(c, "make the directory", item->shown);
		return;
	}
	if (!item->parent)
		c->top = fd;
	AUTO_TEXT path = item->parent ? text_of("%s/%s", item->parent, item->name) : text_of(".");
	get_contents(c, item, fd, path);
	if (made && set_attributes(c, fd, item->entry))
		copy_fail_on_host(c, "set the mode and time of", item->shown);
}

static void get_item(struct copy *c, const struct item *item)
{
	if (is_type(item->entry, "directory"))
		get_directory(c, item);
	else if (is_type(item->entry, "file"))
		get_file(c, item);
	else if (is_type(item->entry, "symlink"))
		get_symlink(c, item);
	else
		say("skipped \"%s\", which is a socket, a pipe or a device", item->source);
}

static void get_stream(struct copy *c, const char *source)
{
	if (isatty(STDOUT_FILENO))
		fatal("a guest's file could drive the terminal; redirect the output, or use sentry-box exec "
		      "with cat");
	for (json_int_t offset = 0;;) {
		AUTO_JSON result =
			copy_call(c, "files.read", source, json_pack("{sI}", "offset", offset), -1);
		AUTO_BUFFER bytes = { 0 };
		if (!data_decode(field(result, "data"), &bytes))
			fatal("in %s: %s", c->rpc.name, rpc_message(c->rpc.error));
		errno = -write_fully(STDOUT_FILENO, bytes.data, bytes.size, -1);
		if (errno)
			fatal("cannot write to standard output: %m");
		if (field_true(result, "eof"))
			return;
		offset += (json_int_t)bytes.size;
	}
}

/* Chooses the directory and the name at the top. The caller has named those, so symlinks on the way count. */
static void find_place(struct item *item, const char *destination)
{
	mode_t mode = path_mode(destination, 0);
	const char *directory = destination;
	if (S_ISDIR(mode)) {
		item->name = copy_name(item->source) ?: ".";
		item->shown = text_of("%s/%s", destination, item->name);
	} else if (mode && !S_ISREG(mode)) {
		fatal("\"%s\" is a socket, a pipe or a device; to write to standard output, use -",
		      destination);
	} else if (destination[strlen(destination) - 1] == '/' && !is_type(item->entry, "directory")) {
		fatal("there is no directory \"%s\"; make it first", destination);
	} else {
		size_t length = strlen(destination);
		while (destination[length - 1] == '/')
			length--;
		const char *path = text_of("%.*s", (int)length, destination);
		item->name = basename(path);
		directory = text_of("%.*s.", (int)(item->name - path), path);
	}
	item->dir = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (item->dir < 0)
		fatal("cannot open the directory \"%s\": %m", directory);
}

void copy_out(struct copy *c, const char *source, const char *destination)
{
	if (!strcmp(destination, "-")) {
		get_stream(c, source);
		return;
	}
	struct item item = { copy_call(c, "files.stat", source, NULL, -1), source, destination };
	if (!item.entry)
		fatal("in %s: %s", c->rpc.name, rpc_message(c->rpc.error));
	if (is_type(item.entry, "other"))
		fatal("in %s: \"%s\" is a socket, a pipe or a device; read it with sentry-box exec",
		      c->rpc.name, source);
	find_place(&item, destination);
	prepare_drafts();
	get_item(c, &item);
}
