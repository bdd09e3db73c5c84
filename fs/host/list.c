/* Reads the host's directories, and leaves out or renames entries as a lookup would. */
#include "fs/host/list.h"

#include <dirent.h>

#include "common/heap.h"
#include "fs/host/helper.h"
#include "fs/host/names.h"
#include "fs/host/path_rules.h"
#include "fs/state.h"
#include "hostfilter/host.h"

enum { DIRENT_BUFFER_BYTES = 32 << 10 };

typedef void entry_adder(struct host_node *dir, const char *name, struct host_id id, mode_t type,
			 struct listing *out);

static void add_as_stored(struct host_node *dir, const char *name, struct host_id id, mode_t type,
			  struct listing *out)
{
	struct statx st;
	/* A listing does not tell a hidden file from one that has since been given its number. */
	if (!host_entry_is_hidden(dir, name, id) || !host_node_stat_entry(dir, name, &st))
		listing_add(out, name, grant_ino(dir->grant, id), type);
}

static void add_as_seen(struct host_node *dir, const char *name, struct host_id id, mode_t type,
			struct listing *out)
{
	if (!guard_is_special(host_entry_guard(dir, name))) {
		add_as_stored(dir, name, id, type, out);
		return;
	}
	char stem[NAME_MAX + 1];
	bool untrusted = host_name_stem(dir, name, stem) && !host_name_is_tracked(dir, name);
	const char *seen = untrusted ? stem : name;
	struct host_name found;
	struct statx st;
	int err = host_name_resolve(dir, seen, false, &found, &st);
	/* In a directory that can be listed but not searched, no name leads anywhere. */
	if (err == -EACCES || (!err && found.untrusted == untrusted))
		listing_add(out, seen, grant_ino(dir->grant, id), type);
}

static int read_listing(struct host_node *dir, entry_adder *add, struct listing *out)
{
	AUTO_FREE char *records = kalloc_raw(DIRENT_BUFFER_BYTES);
	int fd = records ? host_node_open_dir(dir) : -ENOMEM;
	if (fd < 0)
		return fd;
	ssize_t size;
	while ((size = host_getdents64(fd, records, DIRENT_BUFFER_BYTES)) > 0) {
		for (ssize_t at = 0; at < size;) {
			const struct dirent64 *entry = (const struct dirent64 *)(records + at);
			at += entry->d_reclen;
			if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
				add(dir, entry->d_name, (struct host_id){ dir->id.dev, entry->d_ino },
				    DTTOIF(entry->d_type), out);
		}
	}
	host_close(fd);
	return size ?: listing_failed(out) ? -ENOMEM : 0;
}

int host_node_list_as_stored(struct host_node *dir, struct listing *out)
{
	return read_listing(dir, add_as_stored, out);
}

/* Whoever lists a repository may be about to remove it, and then its checkout. Tracked files must stay in
 * sight. */
static void remember_index(struct host_node *dir)
{
	struct statx st;
	if (dir->grant->writable && guard_in_git(host_node_guard(dir)) &&
	    !host_node_stat_entry(dir, "index", &st))
		helper_tell(dir, "index", MESSAGE_REMEMBER, (struct guard){ .check = CHECK_INDEX });
}

int host_node_list(struct host_node *dir, struct listing *out)
{
	if (!dir->grant->immutable) {
		core.host_generation++;
		remember_index(dir);
		return read_listing(dir, add_as_seen, out);
	}
	struct listing fresh = { 0 };
	const struct listing *from = dir->listing ?: &fresh;
	int err = dir->listing ? 0 : read_listing(dir, add_as_seen, &fresh);
	for (size_t i = 0; !err && i < listing_count(from); i++) {
		struct dir_entry entry = listing_at(from, i);
		listing_add(out, entry.name, entry.ino, entry.mode);
	}
	struct quota *cache = &dir->grant->fs->vfs->listing_bytes;
	if (!err && !dir->listing && quota_try_charge(cache, listing_bytes(&fresh))) {
		dir->listing = kmemdup(&fresh, sizeof fresh);
		if (dir->listing)
			return 0;
		quota_refund(cache, listing_bytes(&fresh));
	}
	listing_free(&fresh);
	return err;
}
