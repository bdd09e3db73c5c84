/* Writes an entry of a tar archive for each saved change, and a whiteout for each deletion. */
#include "cmd/image/export.h"

#include <archive_entry.h>
#include <jansson.h>

#include "cmd/image/digest.h"
#include "cmd/image/stream.h"
#include "common/protocol/layer.h"
#include "host/error.h"
#include "host/file.h"

struct exporter {
	const struct export_job *job;
	struct archive *tar;
	EVP_MD_CTX *digest;
	uint64_t written;
	json_t *first_names; /* of files with several, by where their bytes are */
	struct layer_reader reader;
	struct layer_entry change, next;
	char path[LAYER_PATH_MAX], next_path[LAYER_PATH_MAX];
	char block[256 << 10];
};

static int damaged(void)
{
	return error_set("the changes that the sentry has saved are damaged");
}

static la_ssize_t write_block(struct archive *tar, void *exporter, const void *bytes, size_t size)
{
	struct exporter *e = exporter;
	if (store_failed(write_fully(e->job->tar, bytes, size, (off_t)e->written)))
		return -1;
	digest_add(e->digest, bytes, size);
	e->written += size;
	return (la_ssize_t)size;
}

/* Reads a part of an entry's bytes into the block. */
static int read_content(struct exporter *e, const struct layer_entry *entry, uint64_t pos, size_t size)
{
	int fd = entry->flags & LAYER_KEPT ? e->job->loaded : e->job->saved;
	ssize_t got =
		size < sizeof e->block ? pread(fd, e->block, size, (off_t)(entry->content_at + pos)) : -1;
	if (got < 0)
		return damaged();
	memset(e->block + got, 0, size + 1 - got); /* a layer may end in a hole */
	return 0;
}

static int add_xattrs(struct exporter *e, struct archive_entry *header)
{
	if (e->next.size > ENTRY_XATTR_BYTES_MAX)
		return error_set("the extended attributes of \"/%.300s\" are too large", e->path);
	if (read_content(e, &e->next, 0, e->next.size))
		return -1;
	struct reader rest = reader_over(e->block, e->next.size), value;
	for (const char *name; layer_next_xattr(&rest, &name, &value);)
		if (strcmp(name, LAYER_REMOVED_XATTR) != 0)
			archive_entry_xattr_add_entry(header, name, value.next, value.left);
	return 0;
}

/* The path under which the file has been written already, or NULL. */
static const char *first_name_of(struct exporter *e)
{
	char key[32];
	snprintf(key, sizeof key, "%u:%lu", e->change.flags & LAYER_KEPT, e->change.content_at);
	const char *first = json_string_value(json_object_get(e->first_names, key));
	if (!first)
		json_object_set_new(e->first_names, key, json_string_nocheck(e->path));
	return first;
}

static int describe_file(struct exporter *e, struct archive_entry *header)
{
	const struct layer_entry *change = &e->change;
	archive_entry_set_pathname(header, e->path);
	archive_entry_set_mode(header, change->mode);
	archive_entry_set_uid(header, change->uid == LAYER_OWN_ID ? 0 : change->uid);
	archive_entry_set_gid(header, change->gid == LAYER_OWN_ID ? 0 : change->gid);
	archive_entry_set_mtime(header, change->mtime_s, change->mtime_ns);
	if (e->next.flags & LAYER_XATTRS && add_xattrs(e, header))
		return -1;
	const char *first = change->flags & LAYER_LINKED && !S_ISDIR(change->mode) ? first_name_of(e) : NULL;
	if (first) {
		archive_entry_set_hardlink(header, first);
	} else if (S_ISREG(change->mode)) {
		archive_entry_set_size(header, (la_int64_t)change->size);
	} else if (S_ISLNK(change->mode)) {
		if (read_content(e, change, 0, change->size))
			return -1;
		archive_entry_set_symlink(header, e->block);
	}
	return 0;
}

static void describe_deletion(struct exporter *e, struct archive_entry *header)
{
	const char *name = basename(e->path);
	snprintf(e->block, sizeof e->block, "%.*s" WHITEOUT_PREFIX "%s", (int)(name - e->path), e->path,
		 name);
	archive_entry_set_pathname(header, e->block);
	archive_entry_set_mode(header, S_IFREG);
}

/* A warning says that a name is not in the C locale's character set, and is written as its bytes. */
static int write_entry(struct exporter *e, struct archive_entry *header)
{
	uint64_t size = archive_entry_size(header);
	if (e->written + size > e->job->limits.bytes)
		return refuse_bytes(&e->job->limits);
	if (archive_write_header(e->tar, header) < ARCHIVE_WARN)
		return archive_failed(e->tar);
	for (uint64_t pos = 0; pos < size;) {
		size_t part = MIN(size - pos, sizeof e->block / 2);
		if (read_content(e, &e->change, pos, part))
			return -1;
		if (archive_write_data(e->tar, e->block, part) != (la_ssize_t)part)
			return archive_failed(e->tar);
		pos += part;
	}
	return 0;
}

static int export_change(struct exporter *e)
{
	if (text_after(basename(e->path), WHITEOUT_PREFIX))
		return error_set("\"/%.300s\" would stand for a deletion in an image; rename it", e->path);
	struct archive_entry *header = must_have(archive_entry_new());
	archive_entry_set_size(header, 0);
	int err = 0;
	if (e->change.mode)
		err = describe_file(e, header);
	else
		describe_deletion(e, header);
	err = err ?: write_entry(e, header);
	archive_entry_free(header);
	return err;
}

/* A file's extended attributes are in the entry after its own, so it reads one ahead. */
static int export_all(struct exporter *e)
{
	if (layer_read_entry(&e->reader, 0, &e->next, e->next_path))
		return damaged();
	while (e->next.root != LAYER_END) {
		e->change = e->next;
		memcpy(e->path, e->next_path, e->next.path_size + 1);
		if (layer_read_entry(&e->reader, e->change.next_at, &e->next, e->next_path))
			return damaged();
		if (!(e->change.flags & LAYER_XATTRS) && export_change(e))
			return -1;
	}
	return archive_write_close(e->tar) ? archive_failed(e->tar) : 0;
}

int export_changes(void *job)
{
	static struct exporter e;
	e.job = job;
	e.reader.fd = e.job->saved;
	e.digest = digest_begin();
	e.first_names = json_object();
	e.tar = must_have(archive_write_new());
	archive_write_set_format_pax(e.tar);
	archive_write_set_format_option(e.tar, NULL, "xattrheader", "SCHILY"); /* as Docker reads them */
	archive_write_set_bytes_per_block(e.tar, sizeof e.block);
	archive_write_set_bytes_in_last_block(e.tar, 1);
	if (archive_write_open(e.tar, &e, NULL, write_block, NULL))
		return archive_failed(e.tar);
	if (export_all(&e))
		return -1;
	memcpy(e.job->diff_id, digest_end(e.digest), DIGEST_BYTES);
	return 0;
}
