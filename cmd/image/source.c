/* Reads the files and the JSON documents of an image, from wherever it comes. */
#include "cmd/image/source.h"

#include <archive_entry.h>

#include "cmd/image/store.h"
#include "host/error.h"
#include "host/file.h"
#include "host/path.h"
#include "hostfilter/host.h"

enum { DOCUMENT_BYTES_MAX = 4 << 20, MEMBERS_MAX = 16384, LINKS_MAX = 8, TAR_MAGIC_AT = 257 };

struct archive_job {
	int fds[2]; /* its input and its output */
	const struct image_limits *limits;
};

static int decompress(void *context)
{
	const struct archive_job *job = context;
	static struct stream stream;
	static char block[256 << 10];
	stream.input = (struct extent){ job->fds[0], -1, UINT64_MAX };
	for (uint64_t at = 0;;) {
		ssize_t size = stream_read(&stream, block, sizeof block);
		if (size <= 0)
			return size ? stream_failed(&stream) : 0;
		if (at + size > job->limits->bytes)
			return refuse_bytes(job->limits);
		if (store_failed(write_fully(job->fds[1], block, size, (off_t)at)))
			return -1;
		at += size;
	}
}

/* A member is [offset, size], or the name of the one that it is a link to. */
static json_t *describe_member(struct archive *tar, struct archive_entry *header, const char *name)
{
	if (archive_entry_hardlink(header))
		return json_string(path_join("/", archive_entry_hardlink(header)));
	if (archive_entry_symlink(header))
		return json_string(path_join(path_parent(name), archive_entry_symlink(header)));
	if (archive_entry_filetype(header) != AE_IFREG)
		return NULL;
	return json_pack("[II]", (json_int_t)archive_filter_bytes(tar, 0),
			 (json_int_t)archive_entry_size(header));
}

struct tar_input {
	int fd;
	off_t at;
	char block[16 << 10];
};

static la_ssize_t read_block(struct archive *tar, void *input, const void **bytes)
{
	struct tar_input *in = input;
	ssize_t got = pread(in->fd, in->block, sizeof in->block, in->at);
	in->at += MAX(got, 0);
	*bytes = in->block;
	return got;
}

static la_int64_t skip_bytes(struct archive *tar, void *input, la_int64_t size)
{
	((struct tar_input *)input)->at += size;
	return size;
}

static int list_members(void *context)
{
	const struct archive_job *job = context;
	struct tar_input input = { job->fds[0] };
	struct archive *tar = must_have(archive_read_new());
	archive_read_support_format_tar(tar);
	if (archive_read_open2(tar, &input, NULL, read_block, skip_bytes, NULL))
		return error_set("it is not a tar archive; make one with docker save or skopeo copy");
	json_t *members = json_object();
	struct archive_entry *header;
	for (int count = 0, status; (status = archive_read_next_header(tar, &header)) != ARCHIVE_EOF;
	     count++) {
		if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
			return archive_failed(tar);
		if (count == MEMBERS_MAX)
			return error_set(
				"it has over %d files, so it is not the archive of an image; for a root "
				"tree, unpack it and use --rootfs",
				MEMBERS_MAX);
		const char *name = path_join("/", archive_entry_pathname(header) ?: "");
		json_object_set_new(members, name, describe_member(tar, header, name));
	}
	return json_dumpfd(members, job->fds[1], JSON_COMPACT) ? error_set("out of memory") : 0;
}

static char *read_extent(struct extent extent, const char *name)
{
	if (extent.size > DOCUMENT_BYTES_MAX) {
		error_set("%s has over %d MiB", name, DOCUMENT_BYTES_MAX >> 20);
		return NULL;
	}
	char *text = must_have(calloc(1, extent.size + 1));
	if (pread(extent.fd, text, extent.size, extent.at) == (ssize_t)extent.size)
		return text;
	free(text);
	error_set("%s is cut short", name);
	return NULL;
}

static struct extent whole_file(int fd)
{
	return (struct extent){ fd, 0, lseek(fd, 0, SEEK_END) };
}

static bool is_plain_tar(int fd)
{
	char magic[sizeof "ustar"] = "";
	return pread(fd, magic, sizeof magic - 1, TAR_MAGIC_AT) > 0 && !strcmp(magic, "ustar");
}

static int open_archive(struct source *source, const char *store, const struct image_limits *limits)
{
	const char *path = source->reference->path;
	if (S_ISDIR(path_mode(path, 0)))
		return error_set("it is a directory; name an OCI layout as oci:DIR");
	source->archive = open(path, O_RDONLY | O_CLOEXEC);
	if (source->archive < 0)
		return error_set("%m");
	if (!is_plain_tar(source->archive)) {
		AUTO_FD compressed = source->archive;
		source->archive = store_new_scratch(store);
		if (source->archive < 0)
			return -1;
		struct archive_job job = { { compressed, source->archive }, limits };
		if (job_run(&(struct job){ JOB_OFFLINE, decompress, &job, job.fds, ARRAY_SIZE(job.fds) }))
			return -1;
	}
	AUTO_FD list = memory_file("", 0);
	struct archive_job job = { { source->archive, list } };
	if (list < 0 ||
	    job_run(&(struct job){ JOB_OFFLINE, list_members, &job, job.fds, ARRAY_SIZE(job.fds) }))
		return -1;
	const char *text = read_extent(whole_file(list), "its list of files");
	source->members = text ? json_loads(text, 0, NULL) : NULL;
	return source->members ? 0 : error_set("its list of files cannot be read");
}

int source_open(struct source *source, const struct image_reference *reference, const char *store,
		const struct image_limits *limits)
{
	*source = (struct source){ reference, source->plain_http };
	if (reference->transport == IMAGE_REGISTRY)
		return registry_open(&source->registry, reference, source->plain_http);
	if (reference->transport != IMAGE_OCI_DIRECTORY)
		return open_archive(source, store, limits);
	mode_t mode = path_mode(reference->path, 0);
	if (!mode)
		return error_set("%s", strerror(access(reference->path, F_OK) ? errno : ENOENT));
	return S_ISDIR(mode) ? 0 : error_set("it is not a directory; name an archive as oci-archive:FILE");
}

static const json_t *find_member(const struct source *source, const char *name)
{
	const json_t *member = json_object_get(source->members, path_join("/", name));
	for (int links = 0; json_is_string(member) && links < LINKS_MAX; links++)
		member = json_object_get(source->members, json_string_value(member));
	return json_is_array(member) ? member : NULL;
}

bool source_has(const struct source *source, const char *name)
{
	return source->members ? find_member(source, name) != NULL : path_has(source->reference->path, name);
}

int source_find(const struct source *source, const char *name, struct extent *out)
{
	if (source->members) {
		const json_t *member = find_member(source, name);
		*out = (struct extent){ -1, json_integer_value(json_array_get(member, 0)),
					json_integer_value(json_array_get(member, 1)) };
		if (!member || out->at < 0)
			return error_set("the archive lacks %.300s", name);
		out->fd = fcntl(source->archive, F_DUPFD_CLOEXEC, 0);
	} else {
		const char *path = path_join(source->reference->path, name);
		mode_t mode = path_mode(path, 0);
		if (mode && !S_ISREG(mode))
			return error_set("%s is not a regular file", name);
		int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
		*out = fd < 0 ? (struct extent){ fd } : whole_file(fd);
	}
	return out->fd < 0 ? error_set("cannot open %s: %m", name) : 0;
}

char *blob_name(const char *digest)
{
	return text_of("blobs/sha256/%s", digest_digits(digest));
}

static int fetch(const struct source *source, enum document_kind kind, const char *name, struct extent *out)
{
	if (source->reference->transport != IMAGE_REGISTRY)
		return source_find(source, kind == DOCUMENT_FILE ? name : blob_name(name), out);
	out->fd = memory_file("", 0);
	struct download download = {
		&source->registry, kind == DOCUMENT_MANIFEST, name, DOCUMENT_BYTES_MAX, { out->fd }
	};
	struct job job = download_job(&download);
	if (out->fd < 0 || job_run(&job))
		return -1;
	*out = whole_file(out->fd);
	return 0;
}

struct document source_read(const struct source *source, enum document_kind kind, const char *name)
{
	struct extent extent = { -1 };
	struct document d = { fetch(source, kind, name, &extent) ? NULL : read_extent(extent, name),
			      extent.size };
	close_if_open(&extent.fd);
	if (!d.text)
		return d;
	d.digest = digest_of(d.text, d.size);
	if (digest_is_valid(name) && strcmp(name, d.digest) != 0) {
		error_set("what should have the digest %s has %s", name, d.digest);
		return d;
	}
	json_error_t error;
	d.json = json_loadb(d.text, d.size, 0, &error);
	if (!d.json)
		error_set("%s:%d: not valid JSON: %s", name, error.line, error.text);
	return d;
}
