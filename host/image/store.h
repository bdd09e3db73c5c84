/* Reading the store of unpacked images. Only sentry-image writes it, and docs/images.md describes its files.
 */
#pragma once

#include <jansson.h>

#include "common/protocol/image.h"
#include "host/image/reference.h"

#define IMAGE_STORE_FORMAT "sentry-images "

#define IMAGE_UNFLUSHED "unflushed"

enum { IMAGE_STORE_VERSION = 1 };

/* Where the user's store is, or would be. NULL if no variable says so. */
const char *image_store_location(void);
const char *image_store_usual_location(void); /* whatever XDG_DATA_HOME says */

/* The same, with an error if there is no place for it, or if another release's format is there. */
const char *image_store_checked(void);

/* Until the directory of a layer or an image is known to be on the disk, it has a symlink IMAGE_UNFLUSHED to
 * the id of this boot. One from another boot means that a crash may have cut its files short. */
const char *image_boot_id(void);
bool image_store_may_have_lost(const char *directory);

/* What a name stands for. */
struct image_name {
	const char *name;
	const char *id;
	const char *digest; /* of the manifest or the index that the name led to, or "-" */
	const char *stamp;  /* see image_source_stamp */
};

struct image_names {
	struct image_name *list;
	size_t count;
};

char *image_name_file(const char *store, const char *name);
char *image_name_record(const struct image_name *name); /* the text of that file */
struct image_names image_store_names(const char *store);

/* Text that changes with the directory or the archive that a reference names. */
const char *image_source_stamp(const struct image_reference *reference);

char *image_directory(const char *store, const char *id);

/* The id of the image that the store has for a reference, or NULL. An ambiguous id is an error. */
const char *image_store_find(const char *store, const struct image_reference *reference);

struct image {
	struct image_tree tree;
	json_t *config;
	void *mapping;
	size_t mapped_bytes;
};

/* Maps an image's index. No image is pruned while this process, or a fork of it, has that mapping. Returns
 * NULL if the store lacks the image, and with an error if it is damaged. */
struct image *image_open(const char *store, const char *id);
void image_close(struct image *image); /* its `config` stays */

/* As path_read, for a regular file of an image. */
char *image_file_read(const struct image_tree *image, const struct image_node *node, size_t limit,
		      size_t *size);
