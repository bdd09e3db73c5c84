/* sentry-image save: writes an archive that is both Docker's and an OCI layout. Each layer is put together as
 * it came, so the image keeps its id. */
#include <archive_entry.h>
#include <fcntl.h>

#include "cmd/image/commands.h"
#include "host/file.h"
#include "host/json.h"
#include "host/path.h"

#define MEDIA_TYPE(kind) "application/vnd.oci.image." kind

struct saver {
	const char *store;
	struct archive *tar;
	EVP_MD_CTX *digest; /* of the layer at hand */
	struct tar_entry entry;
	char block[256 << 10];
};

static int write_failed(const struct saver *s)
{
	return error_set("%s", strerror(archive_errno(s->tar) > 0 ? archive_errno(s->tar) : EIO));
}

static int begin_file(struct saver *s, const char *name, uint64_t size)
{
	struct archive_entry *header = must_have(archive_entry_new());
	archive_entry_set_pathname(header, name);
	archive_entry_set_mode(header, S_IFREG | 0644);
	archive_entry_set_size(header, (la_int64_t)size);
	int status = archive_write_header(s->tar, header);
	archive_entry_free(header);
	return status ? write_failed(s) : 0;
}

static int write_bytes(struct saver *s, const void *bytes, size_t size)
{
	return archive_write_data(s->tar, bytes, size) == (la_ssize_t)size ? 0 : write_failed(s);
}

static int add_file(struct saver *s, const char *name, const char *text, size_t size)
{
	return begin_file(s, name, size) ?: write_bytes(s, text, size);
}

static int add_json(struct saver *s, const char *name, const json_t *value)
{
	const char *text = json_line(value);
	return add_file(s, name, text, strlen(text));
}

static json_t *descriptor(const char *media_type, const char *digest, uint64_t size)
{
	return json_pack("{ss ss sI}", "mediaType", media_type, "digest", digest, "size", (json_int_t)size);
}

/* Returns its descriptor. */
static json_t *add_blob(struct saver *s, const char *media_type, const char *text, size_t size)
{
	const char *digest = digest_of(text, size);
	add_file(s, blob_name(digest), text, size);
	return descriptor(media_type, digest, size);
}

static int layer_damaged(void)
{
	return error_set("a layer in the store is damaged; remove the image, and pull it again");
}

static int copy_range(struct saver *s, int fd, uint64_t at, uint64_t end)
{
	while (at < end) {
		ssize_t got = pread(fd, s->block, MIN(end - at, sizeof s->block), (off_t)at);
		if (got <= 0)
			return layer_damaged();
		digest_add(s->digest, s->block, got);
		if (write_bytes(s, s->block, got))
			return -1;
		at += got;
	}
	return 0;
}

/* The pack, with its holes filled from the files that were taken out of it. */
static int copy_layer(struct saver *s, const char *directory, int pack, uint64_t size)
{
	FILE *entries = fopen(path_join(directory, "entries"), "re");
	if (!entries)
		return layer_damaged();
	const struct entry_record *r = &s->entry.record;
	uint64_t at = 0;
	while (!error_status() && entry_read(entries, &s->entry) > 0) {
		if (!S_ISREG(r->mode) || !r->file || !r->at)
			continue;
		AUTO_FD file = open(text_of("%s/%u", directory, r->file), O_RDONLY | O_CLOEXEC);
		if (!copy_range(s, pack, at, r->at))
			copy_range(s, file, 0, r->size);
		at = r->at + r->size;
	}
	fclose(entries);
	return error_status() ?: copy_range(s, pack, at, size);
}

/* Returns its descriptor, or NULL. */
static json_t *add_layer(struct saver *s, const char *diff_id)
{
	const char *directory = digest_is_valid(diff_id) ? store_layer_directory(s->store, diff_id) : NULL;
	AUTO_FD pack = directory ? open(path_join(directory, "0"), O_RDONLY | O_CLOEXEC) : -1;
	if (pack < 0) {
		layer_damaged();
		return NULL;
	}
	uint64_t size = lseek(pack, 0, SEEK_END);
	s->digest = digest_begin();
	if (!begin_file(s, blob_name(diff_id), size))
		copy_layer(s, directory, pack, size);
	if (strcmp(digest_end(s->digest), diff_id) != 0)
		layer_damaged();
	return descriptor(MEDIA_TYPE("layer.v1.tar"), diff_id, size);
}

/* `name` is NULL unless the image has one with a tag. */
static int add_image(struct saver *s, const struct image *image, const struct image_reference *name)
{
	json_t *layers = json_array(), *files = json_array(), *written = json_object();
	for (const char **diff_id = field_strings(image->config, "rootfs.diff_ids"); *diff_id; diff_id++) {
		if (!json_object_get(written, *diff_id))
			json_object_set_new(written, *diff_id, add_layer(s, *diff_id));
		if (error_status())
			return -1;
		json_array_append(layers, json_object_get(written, *diff_id));
		json_array_append_new(files, json_string(blob_name(*diff_id)));
	}
	size_t size;
	const char *text = path_read(path_join(image->tree.directory, "config.json"), SSIZE_MAX, &size);
	json_t *config = add_blob(s, MEDIA_TYPE("config.v1+json"), text ?: "", size);
	text = json_line(json_pack("{si ss sO so}", "schemaVersion", 2, "mediaType",
				   MEDIA_TYPE("manifest.v1+json"), "config", config, "layers", layers));
	json_t *manifest = add_blob(s, MEDIA_TYPE("manifest.v1+json"), text, strlen(text));
	if (name)
		json_object_set_new(manifest, "annotations",
				    json_pack("{ss ss}", "io.containerd.image.name", name->name,
					      "org.opencontainers.image.ref.name", name->tag));
	add_json(s, "oci-layout", json_pack("{ss}", "imageLayoutVersion", "1.0.0"));
	add_json(s, "index.json",
		 json_pack("{si ss s[o]}", "schemaVersion", 2, "mediaType", MEDIA_TYPE("index.v1+json"),
			   "manifests", manifest));
	add_json(s, "manifest.json",
		 json_pack("[{ss s[s*] so}]", "Config", blob_name(field_string(config, "digest")), "RepoTags",
			   name ? image_name_short(name->name) : NULL, "Layers", files));
	return error_status();
}

static int write_archive(const char *store, const struct image *image, const struct image_reference *name,
			 int fd)
{
	struct saver *s = must_have(calloc(1, sizeof *s));
	s->store = store;
	s->tar = must_have(archive_write_new());
	archive_write_set_format_pax_restricted(s->tar);
	archive_write_set_bytes_per_block(s->tar, sizeof s->block);
	archive_write_set_bytes_in_last_block(s->tar, 1);
	if (archive_write_open_fd(s->tar, fd))
		write_failed(s);
	else if (add_image(s, image, name))
		archive_write_fail(s->tar); /* so that it does not end as a whole archive does */
	else if (archive_write_close(s->tar))
		write_failed(s);
	archive_write_free(s->tar);
	free(s);
	return error_status();
}

/* A file that was there stays whole until the new one is. */
static void save_to_file(const char *store, const struct image *image, const struct image_reference *name,
			 const char *typed)
{
	const char *path = realpath(typed, NULL) ?: typed;
	mode_t mode = path_mode(path, 0), mask = umask(0);
	umask(mask);
	char *draft = !mode || S_ISREG(mode) ? text_of("%s.XXXXXX", path) : NULL;
	say_from(text_of("cannot write \"%s\": ", typed));
	int fd = draft ? mkostemp(draft, O_CLOEXEC) : open(path, O_WRONLY | O_CLOEXEC);
	if (fd < 0)
		fatal("%m");
	if (write_archive(store, image, name, fd) || !draft)
		close(fd);
	else if (fchmod(fd, mode ? mode & ACCESSPERMS : DEFFILEMODE & ~mask) || close(fd) ||
		 rename(draft, path))
		error_set("%m");
	if (draft && error_status())
		unlink(draft);
}

int command_save(const struct arguments *a)
{
	bool to_file = a->output && strcmp(a->output, "-") != 0;
	if (!to_file && isatty(STDOUT_FILENO))
		fatal("an archive does not belong on a terminal; add -o FILE, or a pipe");
	const char *store = image_store_checked();
	exit_on_error();
	struct image_reference name;
	const struct image *image = open_named(store, a->operands.list[0], &name);
	if (a->tag)
		image_reference_parse(parse_tag(a->tag), &name);
	bool tagged = name.transport == IMAGE_REGISTRY && name.tag;
	say_from("cannot write the archive: ");
	if (to_file)
		save_to_file(store, image, tagged ? &name : NULL, a->output);
	else
		write_archive(store, image, tagged ? &name : NULL, STDOUT_FILENO);
	exit_on_error();
	say_from("");
	return EXIT_SUCCESS;
}
