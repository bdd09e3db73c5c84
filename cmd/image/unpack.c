/* Unpacks a layer without making any of its names on the host.
 *
 * The pack is the layer's tar archive itself, so small files cost one sequential write. A file that is large,
 * or that programs map, gets a file of its own, and leaves a hole in the pack. The archive can therefore be
 * put together again, byte for byte. */
#include "cmd/image/unpack.h"

#include <archive_entry.h>
#include <elf.h>
#include <linux/capability.h>

#include "cmd/image/pipeline.h"
#include "common/clock.h"
#include "common/protocol/layer.h"
#include "common/protocol/xattr.h"
#include "host/error.h"
#include "host/file.h"
#include "host/image/reference.h"
#include "hostfilter/host.h"

enum { OWN_FILE_BYTES = 64 << 10, XATTRS_MAX = 256 };

struct unpacker {
	const struct unpack_job *job;
	struct pipeline *pipeline;
	struct archive *tar;
	FILE *entries;
	char entries_buffer[64 << 10];
	uint32_t file_count;
	bool refused;	   /* for a limit */
	uint64_t block_at; /* in the archive, like the next two */
	uint64_t block_end;
	uint64_t packed; /* all before this is in the pack, or is to stay out of it */
	const char *block;
	struct tar_entry entry;
};

static int charge(struct unpacker *u, uint64_t bytes, uint64_t entries)
{
	const struct image_limits *limits = &u->job->limits;
	struct image_limits *used = u->job->used;
	if (__atomic_add_fetch(&used->entries, entries, __ATOMIC_RELAXED) > limits->entries)
		refuse_entries(limits);
	else if (bytes > limits->bytes ||
		 __atomic_add_fetch(&used->bytes, bytes, __ATOMIC_RELAXED) > limits->bytes)
		refuse_bytes(limits);
	else
		return 0;
	u->refused = true;
	return -1;
}

/* Zeroes are left as holes. Returns 1 if it has written, 0 if not, or -1. */
static int write_unless_zero(int fd, const char *bytes, size_t size, uint64_t at)
{
	if (!size || (!*bytes && !memcmp(bytes, bytes + 1, size - 1)))
		return 0;
	return store_failed(write_fully(fd, bytes, size, (off_t)at)) ?: 1;
}

static int pack_up_to(struct unpacker *u, uint64_t end)
{
	uint64_t start = u->packed;
	if (end <= start)
		return 0;
	u->packed = end;
	return MIN(write_unless_zero(u->job->pack, u->block + (start - u->block_at), end - start, start), 0);
}

static la_ssize_t next_block(struct archive *tar, void *unpacker, const void **bytes)
{
	struct unpacker *u = unpacker;
	if (pack_up_to(u, u->block_end))
		return ARCHIVE_FATAL;
	ssize_t size = pipeline_next(u->pipeline, &u->block);
	if (size < 0 || charge(u, size, 0))
		return ARCHIVE_FATAL;
	u->block_at = u->block_end;
	u->block_end += size;
	*bytes = u->block;
	return size;
}

/* As a path below the root, with no "." or "..". */
static int clean_path(const char *name, char out[PATH_MAX])
{
	char *end = out;
	for (const char *next = name; *(next += strspn(next, "/"));) {
		size_t length = strcspn(next, "/");
		if (length == 2 && !strncmp(next, "..", 2)) {
			if (end == out)
				return error_set("the name \"%.300s\" leads out of the image", name);
			end = memrchr(out, '/', end - out) ?: out;
		} else if (length > NAME_MAX || end - out + length + 1 >= PATH_MAX) {
			return error_set("the name \"%.300s\" is too long", name);
		} else if (length != 1 || *next != '.') {
			if (end > out)
				*end++ = '/';
			end = mempcpy(end, next, length);
		}
		next += length;
	}
	*end = '\0';
	return 0;
}

/* Security labels, and the marks of overlayfs and of saved changes, describe where the image was built. */
static bool is_kept_xattr(const char *name)
{
	if (text_after(name, "trusted.overlay.") || text_after(name, "user.overlay.") ||
	    text_after(name, "trusted.sentry."))
		return false;
	return xattr_host_shows(name) || text_after(name, "trusted.");
}

static bool has_xattr(const struct tar_entry *entry, const char *wanted)
{
	struct reader rest = reader_over(entry->xattrs, entry->record.xattrs_size), value;
	for (const char *name; layer_next_xattr(&rest, &name, &value);)
		if (!strcmp(name, wanted))
			return true;
	return false;
}

static int add_xattr(struct tar_entry *entry, const char *name, const void *value, size_t size)
{
	/* Capabilities that were set in a user namespace name its root, who is the image's root here. */
	struct vfs_cap_data caps;
	if (!strcmp(name, XATTR_CAPABILITIES) && size == XATTR_CAPS_SZ_3) {
		memcpy(&caps, value, sizeof caps);
		caps.magic_etc = (caps.magic_etc & ~VFS_CAP_REVISION_MASK) | VFS_CAP_REVISION_2;
		value = &caps;
		size = sizeof caps;
	}
	const struct layer_xattr sizes = { strlen(name) + 1, size };
	char *end = entry->xattrs + entry->record.xattrs_size;
	if (sizes.name_size > XATTR_NAME_MAX + 1 || size > XATTR_SIZE_MAX ||
	    end + sizeof sizes + sizes.name_size + size > entry->xattrs + sizeof entry->xattrs)
		return error_set("the extended attributes of \"%.300s\" are too large", entry->path);
	end = mempcpy(mempcpy(end, &sizes, sizeof sizes), name, sizes.name_size);
	if (size)
		end = mempcpy(end, value, size);
	entry->record.xattrs_size = end - entry->xattrs;
	return 0;
}

static int take_xattrs(struct tar_entry *entry, struct archive_entry *header)
{
	if (archive_entry_xattr_reset(header) > XATTRS_MAX)
		return error_set("\"%.300s\" has too many extended attributes", entry->path);
	const char *name;
	const void *value;
	for (size_t size; !archive_entry_xattr_next(header, &name, &value, &size);)
		if (is_kept_xattr(name) && !has_xattr(entry, name) && add_xattr(entry, name, value, size))
			return -1;
	return 0;
}

/* Code, and the tables that libc maps at every start. */
static bool is_often_mapped(const char *path, const void *start, size_t size)
{
	const char *name = basename(path);
	return (size >= SELFMAG && !memcmp(start, ELFMAG, SELFMAG)) || !strcmp(name, "ld.so.cache") ||
	       !strcmp(name, "gconv-modules.cache") || text_after(path, "usr/lib/locale/");
}

struct piece {
	const void *bytes;
	size_t size;
	la_int64_t at;
};

/* Returns 1, 0 at the end of the file, or -1. */
static int next_piece(struct unpacker *u, struct piece *piece)
{
	int status = archive_read_data_block(u->tar, &piece->bytes, &piece->size, &piece->at);
	if (status == ARCHIVE_EOF)
		return 0;
	if (status || piece->at < 0 || piece->at + piece->size > u->entry.record.size)
		return archive_failed(u->tar);
	return 1;
}

/* `more` is what next_piece has returned for the first piece. */
static int fill_own_file(struct unpacker *u, struct piece *piece, int more)
{
	AUTO_FD fd = u->job->new_file();
	if (fd < 0)
		return -1;
	u->entry.record.file = ++u->file_count;
	uint64_t end = 0;
	for (; more > 0; more = next_piece(u, piece)) {
		int written = write_unless_zero(fd, piece->bytes, piece->size, piece->at);
		if (written < 0)
			return -1;
		end = written ? piece->at + piece->size : end;
	}
	if (more || end == u->entry.record.size)
		return more;
	return store_failed(host_ftruncate(fd, (off_t)u->entry.record.size));
}

static int take_bytes(struct unpacker *u, struct archive_entry *header)
{
	struct entry_record *r = &u->entry.record;
	r->size = archive_entry_size(header);
	if (r->size >
	    u->job->limits.bytes - MIN(u->job->used->bytes, u->job->limits.bytes) + PIPELINE_BLOCK_BYTES)
		return charge(u, UINT64_MAX, 0);
	if (!r->size)
		return 0;
	uint64_t start = archive_filter_bytes(u->tar, 0);
	struct piece piece = { 0 };
	int more = next_piece(u, &piece);
	if (more < 0)
		return -1;
	if (!more || piece.at || archive_entry_sparse_count(header))
		return charge(u, r->size, 0) ?: fill_own_file(u, &piece, more);
	r->at = start;
	if (r->size < OWN_FILE_BYTES && !is_often_mapped(u->entry.path, piece.bytes, piece.size))
		return 0;
	if (pack_up_to(u, start))
		return -1;
	u->packed = MAX(u->packed, start + r->size);
	return fill_own_file(u, &piece, more);
}

static int take_content(struct unpacker *u, struct archive_entry *header)
{
	struct tar_entry *entry = &u->entry;
	const char *target = archive_entry_symlink(header) ?: "";
	if (archive_entry_hardlink(header))
		return clean_path(archive_entry_hardlink(header), entry->target);
	entry->record.mode |= archive_entry_filetype(header);
	switch (archive_entry_filetype(header)) {
	case AE_IFREG:
		return take_bytes(u, header);
	case AE_IFLNK:
		if (!*target || strlen(target) >= sizeof entry->target)
			return error_set("the target of the symlink \"%.300s\" is empty or too long",
					 entry->path);
		memcpy(entry->target, target, strlen(target) + 1);
		return 0;
	case AE_IFCHR:
	case AE_IFBLK:
		entry->record.at = archive_entry_rdev(header);
		return 0;
	case AE_IFDIR:
	case AE_IFIFO:
		return 0;
	default:
		return error_set("\"%.300s\" is no kind of file that an image can have", entry->path);
	}
}

static int take_entry(struct unpacker *u, struct archive_entry *header)
{
	struct tar_entry *entry = &u->entry;
	if (charge(u, 0, 1) || clean_path(archive_entry_pathname(header) ?: "", entry->path))
		return -1;
	uint64_t uid = archive_entry_uid(header), gid = archive_entry_gid(header);
	if (uid >= ID_NONE || gid >= ID_NONE)
		return error_set("the owner of \"%.300s\" is out of range", entry->path);
	*entry->target = '\0';
	entry->record =
		(struct entry_record){ .mode = archive_entry_perm(header) & ALLPERMS,
				       .uid = uid,
				       .gid = gid,
				       .mtime_s = archive_entry_mtime(header),
				       .mtime_ns = (uint64_t)archive_entry_mtime_nsec(header) % NS_PER_SEC };
	if (take_xattrs(entry, header) || take_content(u, header))
		return -1;
	return entry_write(u->entries, entry);
}

/* A warning says that a name is not in the C locale's character set. Its bytes are kept, as they must be. */
static int take_entries(struct unpacker *u)
{
	archive_read_support_format_tar(u->tar);
	archive_read_support_format_empty(u->tar);
	if (archive_read_open(u->tar, u, NULL, next_block, NULL))
		return archive_failed(u->tar);
	for (struct archive_entry *header;;) {
		int status = archive_read_next_header(u->tar, &header);
		if (status == ARCHIVE_EOF)
			return 0;
		if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
			return archive_failed(u->tar);
		if (take_entry(u, header))
			return -1;
	}
}

/* What follows the last entry is part of the digest too. */
static int take_padding(struct unpacker *u)
{
	const void *bytes;
	la_ssize_t size;
	while ((size = next_block(u->tar, u, &bytes)) > 0)
		continue;
	if (size || store_failed(host_ftruncate(u->job->pack, (off_t)u->block_end)))
		return -1;
	return fflush(u->entries) ? store_failed(-errno) : 0;
}

/* A wrong digest explains any other failure, so it is the one that is reported. */
static int check_digest(const char *found, const char *wanted)
{
	if (!found || !strcmp(found, wanted))
		return 0;
	error_take();
	return error_set("its bytes have the digest %s, and should have %s", found, wanted);
}

static int unpack_and_check(struct unpacker *u)
{
	const struct unpack_job *job = u->job;
	bool has_two_digests = job->digest && strcmp(job->digest, job->diff_id) != 0;
	u->pipeline = pipeline_start(job->input, has_two_digests);
	if (!u->pipeline)
		return -1;
	int err = take_entries(u) ?: take_padding(u);
	struct pipeline_digests found = pipeline_end(u->pipeline, u->refused);
	if (!err && (!found.output || (has_two_digests && !found.input)))
		error_set("it cannot be read to its end");
	if (!check_digest(found.input, job->digest) && !err)
		check_digest(found.output, job->diff_id);
	free(found.input);
	free(found.output);
	return error_status();
}

int unpack_layer(void *job)
{
	struct unpacker *u = must_have(calloc(1, sizeof *u));
	u->job = job;
	u->entries = must_have(fdopen(u->job->entries, "w"));
	setvbuf(u->entries, u->entries_buffer, _IOFBF, sizeof u->entries_buffer);
	u->tar = must_have(archive_read_new());
	int err = unpack_and_check(u);
	archive_read_free(u->tar);
	fclose(u->entries);
	free(u);
	return err;
}
