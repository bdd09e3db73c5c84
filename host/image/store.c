/* Finds and opens images in the store. A start does this, so it reads no directory unless a name is missing.
 */
#include "host/image/store.h"

#include <sha2.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "host/error.h"
#include "host/file.h"
#include "host/json.h"
#include "host/path.h"
#include "hostfilter/host.h"

enum { RECORD_BYTES_MAX = 16 << 10 };

const char *image_store_usual_location(void)
{
	const char *home = getenv("HOME");
	return home && *home == '/' ? path_join(home, ".local/share/sentry/images") : NULL;
}

const char *image_store_location(void)
{
	const char *data = getenv("XDG_DATA_HOME");
	return data && *data == '/' ? path_join(data, "sentry/images") : image_store_usual_location();
}

const char *image_store_checked(void)
{
	const char *store = image_store_location();
	if (!store) {
		error_set("there is no place for images, since HOME is not set; set XDG_DATA_HOME to a "
			  "directory");
		return NULL;
	}
	const char *text = path_link_target(path_join(store, "format"));
	if (!text && errno != ENOENT)
		error_set("cannot read the image store \"%s\": %m; set XDG_DATA_HOME to a directory of "
			  "your "
			  "own",
			  store);
	const char *version = text ? text_after(text, IMAGE_STORE_FORMAT) ?: "0" : NULL;
	if (version && strtol(version, NULL, 10) != IMAGE_STORE_VERSION)
		error_set("the image store \"%s\" has format version %ld, and this is version %d; use the "
			  "release "
			  "that made it, or set XDG_DATA_HOME to a new directory",
			  store, strtol(version, NULL, 10), IMAGE_STORE_VERSION);
	return error_status() ? NULL : store;
}

const char *image_boot_id(void)
{
	struct file_text id = host_file_text("/proc/sys/kernel/random", "boot_id");
	return text_of("boot-%.*s", (int)strcspn(id.text, "\n"), id.text);
}

bool image_store_may_have_lost(const char *directory)
{
	const char *boot = path_link_target(path_join(directory, IMAGE_UNFLUSHED));
	return boot && strcmp(boot, image_boot_id()) != 0;
}

char *image_name_file(const char *store, const char *name)
{
	char digits[SHA256_DIGEST_STRING_LENGTH];
	return text_of("%s/names/%s", store, SHA256Data((const uint8_t *)name, strlen(name), digits));
}

char *image_name_record(const struct image_name *name)
{
	return text_of("%s %s %s %s\n", name->id, name->digest, name->stamp, name->name);
}

static bool read_name(const char *file, struct image_name *out)
{
	size_t size;
	char *rest = path_read(file, RECORD_BYTES_MAX, &size);
	if (!size || rest[size - 1] != '\n')
		return false;
	rest[size - 1] = '\0';
	out->id = strsep(&rest, " ");
	out->digest = strsep(&rest, " ");
	out->stamp = strsep(&rest, " ");
	out->name = rest;
	return rest && digest_is_valid(out->id);
}

struct image_names image_store_names(const char *store)
{
	struct image_names names = { 0 };
	AUTO_DIR dir = opendir(path_join(store, "names"));
	struct image_name name;
	for (const struct dirent *entry; (entry = directory_next(dir));)
		if (read_name(text_of("%s/names/%s", store, entry->d_name), &name))
			*APPEND(names.list, names.count) = name;
	return names;
}

const char *image_source_stamp(const struct image_reference *reference)
{
	if (!reference->path)
		return "-";
	const char *path = reference->path;
	if (reference->transport == IMAGE_OCI_DIRECTORY) { /* tools rewrite its index within one tick */
		char digits[SHA256_DIGEST_STRING_LENGTH];
		path = path_join(path, "index.json");
		return S_ISREG(path_mode(path, 0)) && SHA256File(path, digits) ? text_of("%s", digits)
									       : "gone";
	}
	struct stat st;
	if (stat(path, &st))
		return "gone";
	return text_of("%lu-%ld-%ld.%ld-%ld.%ld", st.st_ino, st.st_size, st.st_mtim.tv_sec,
		       st.st_mtim.tv_nsec, st.st_ctim.tv_sec, st.st_ctim.tv_nsec);
}

char *image_directory(const char *store, const char *id)
{
	return text_of("%s/images/%s", store, digest_digits(id));
}

static const char *find_by_id(const char *store, const char *start)
{
	const char *found = NULL;
	AUTO_DIR dir = opendir(path_join(store, "images"));
	for (const struct dirent *entry; (entry = directory_next(dir));) {
		const char *id = text_of(DIGEST_PREFIX "%s", entry->d_name);
		if (!text_after(id, start) || !digest_is_valid(id))
			continue;
		if (found) {
			error_set("several images have an id that begins with %s; give more of it", start);
			return NULL;
		}
		found = id;
	}
	return found;
}

/* A digest also names what a tag of the same repository has brought. */
static const char *find_by_digest(const char *store, const struct image_reference *reference)
{
	const char *tagged = text_of("%s/%s:", reference->registry, reference->repository);
	struct image_names names = image_store_names(store);
	for (const struct image_name *name = names.list; name < names.list + names.count; name++)
		if (!strcmp(name->digest, reference->digest) && text_after(name->name, tagged))
			return name->id;
	return NULL;
}

const char *image_store_find(const char *store, const struct image_reference *reference)
{
	if (reference->transport == IMAGE_ID)
		return find_by_id(store, reference->name);
	struct image_name name;
	if (read_name(image_name_file(store, reference->name), &name))
		return strcmp(name.stamp, image_source_stamp(reference)) ? NULL : name.id;
	return reference->digest ? find_by_digest(store, reference) : NULL;
}

static struct image *damaged(const char *id)
{
	error_set("the image %s is damaged in the store; remove it with: sentry-image rm %.*s", id,
		  SHORT_ID_DIGITS, digest_digits(id));
	return NULL;
}

void image_close(struct image *image)
{
	if (image->mapping != MAP_FAILED)
		munmap(image->mapping, image->mapped_bytes);
	free(image);
}

/* The lock belongs to the open file, which the mapping keeps. */
struct image *image_open(const char *store, const char *id)
{
	const char *directory = realpath(image_directory(store, id), NULL);
	if (!directory || image_store_may_have_lost(directory))
		return NULL;
	const char *path = path_join(directory, "index");
	AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat opened, named;
	if (fd < 0 || flock(fd, LOCK_SH) || fstat(fd, &opened))
		return path_mode(directory, 0) ? damaged(id) : NULL;
	if (stat(path, &named) || named.st_ino != opened.st_ino) /* it has been pruned meanwhile */
		return NULL;
	struct image *image = must_have(calloc(1, sizeof *image));
	image->tree = (struct image_tree){ id, directory };
	image->mapped_bytes = opened.st_size;
	image->mapping = mmap(NULL, image->mapped_bytes, PROT_READ, MAP_PRIVATE, fd, 0);
	if (image->mapping != MAP_FAILED &&
	    image_index_open(&image->tree.index, image->mapping, image->mapped_bytes))
		image->config = json_read_optional(path_join(directory, "config.json"));
	if (image->config)
		return image;
	image_close(image);
	error_take();
	return damaged(id);
}

char *image_file_read(const struct image_tree *image, const struct image_node *node, size_t limit,
		      size_t *size)
{
	const char *path = path_join(image->directory, image_data_name(node->layer, node->file).text);
	AUTO_FD fd = host_openat(AT_FDCWD, path, O_RDONLY | O_CLOEXEC, 0);
	size_t wanted = MIN(node->size, limit);
	char *text = must_have(calloc(1, wanted + 1));
	*size = 0;
	if (fd < 0 || host_pread(fd, text, wanted, (off_t)node->at, 0) != (ssize_t)wanted) {
		free(text);
		errno = EIO;
		return NULL;
	}
	*size = wanted;
	return text;
}
