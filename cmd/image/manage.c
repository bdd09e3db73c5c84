/* sentry-image ls, rm and prune. */
#include <sys/file.h>

#include "cmd/image/commands.h"
#include "host/config/size.h"
#include "host/escape.h"
#include "host/file.h"
#include "host/json.h"
#include "host/path.h"

/* The digests that name the directories in one of the store's folders. */
static struct words list_digests(const char *store, const char *folder)
{
	struct words digests = { 0 };
	AUTO_DIR dir = opendir(path_join(store, folder));
	for (const struct dirent *entry; (entry = directory_next(dir));) {
		const char *digest = text_of(DIGEST_PREFIX "%s", entry->d_name);
		if (digest_is_valid(digest))
			*APPEND(digests.list, digests.count) = digest;
	}
	return digests;
}

static bool has_name(const struct image_names *names, const char *id)
{
	for (size_t i = 0; i < names->count; i++)
		if (!strcmp(names->list[i].id, id))
			return true;
	return false;
}

/* That of its layers as tar archives, which the packs have. */
static uint64_t unpacked_size(const char *directory)
{
	uint64_t size = 0;
	struct stat st;
	for (uint32_t layer = 0; !stat(path_join(directory, image_data_name(layer, 0).text), &st); layer++)
		size += st.st_size;
	return size;
}

static int compare_names(const void *a, const void *b)
{
	const struct image_name *x = a, *y = b;
	if (!x->name || !y->name)
		return !x->name - !y->name ?: strcmp(x->id, y->id);
	return strcmp(image_name_short(x->name), image_name_short(y->name));
}

static json_t *describe(const char *store, const struct image_name *name)
{
	const char *directory = image_directory(store, name->id);
	struct stat st;
	if (stat(path_join(directory, "index"), &st))
		return NULL;
	return json_pack("{so? ss ss? sI sI}", "name", name->name ? json_of_text(name->name) : NULL, "id",
			 name->id, "digest", digest_is_valid(name->digest) ? name->digest : NULL,
			 "size_bytes", (json_int_t)unpacked_size(directory), "added_ms",
			 (json_int_t)st.st_mtime * 1000);
}

static const char *shown_name(const json_t *row)
{
	return printable_text(image_name_short(field_string(row, "name") ?: "<none>"));
}

static void print_table(const json_t *rows)
{
	size_t width = strlen("NAME");
	for (size_t i = 0; i < json_array_size(rows); i++)
		width = MAX(width, strlen(shown_name(json_array_get(rows, i))));
	printf("%-*s  %-12s  %10s  %s\n", (int)width, "NAME", "ID", "SIZE", "ADDED");
	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *row = json_array_get(rows, i);
		char added[32];
		strftime(added, sizeof added, "%F %R",
			 localtime(&(time_t){ field_number(row, "added_ms") / 1000 }));
		printf("%-*s  %.12s  %10s  %s\n", (int)width, shown_name(row),
		       digest_digits(field_string(row, "id")), size_text(field_number(row, "size_bytes")),
		       added);
	}
}

int command_ls(const struct arguments *a)
{
	const char *store = image_store_checked();
	exit_on_error();
	struct image_names names = image_store_names(store);
	struct words ids = list_digests(store, "images");
	for (size_t i = 0; i < ids.count; i++)
		if (!has_name(&names, ids.list[i]))
			*APPEND(names.list, names.count) = (struct image_name){ NULL, ids.list[i], "-" };
	if (names.count)
		qsort(names.list, names.count, sizeof *names.list, compare_names);
	json_t *rows = json_array();
	for (size_t i = 0; i < names.count; i++)
		json_array_append_new(rows, describe(store, &names.list[i]));
	if (a->json)
		fputs(json_ascii(rows), stdout);
	else
		print_table(rows);
	return EXIT_SUCCESS;
}

static void remove_name(const char *store, const char *name)
{
	if (unlink(image_name_file(store, name)) && errno != ENOENT)
		fatal("cannot remove the name %s: %m", name);
}

static void remove_names_of(const char *store, const char *id)
{
	struct image_names names = image_store_names(store);
	for (size_t i = 0; i < names.count; i++)
		if (!strcmp(names.list[i].id, id))
			remove_name(store, names.list[i].name);
}

/* Removes an image and its names, unless a sandbox has it: that holds a shared lock on the index. */
static bool remove_image(const char *store, const char *id)
{
	const char *directory = image_directory(store, id);
	AUTO_FD index = open(path_join(directory, "index"), O_RDONLY | O_CLOEXEC);
	if (index >= 0 && flock(index, LOCK_EX | LOCK_NB))
		return false;
	remove_names_of(store, id);
	store_discard(store, directory);
	exit_on_error();
	return true;
}

/* The layers that the images in the store have, as the keys of an object. */
static json_t *layers_in_use(const char *store)
{
	json_t *used = json_object();
	struct words ids = list_digests(store, "images");
	for (size_t i = 0; i < ids.count; i++) {
		json_t *config =
			json_read_optional(path_join(image_directory(store, ids.list[i]), "config.json"));
		for (const char **diff_id = field_strings(config, "rootfs.diff_ids"); *diff_id; diff_id++)
			json_object_set(used, *diff_id, json_true());
		json_decref(config);
		error_take(); /* a damaged image needs none */
	}
	return used;
}

static size_t remove_unused_layers(const char *store)
{
	const json_t *used = layers_in_use(store);
	struct words layers = list_digests(store, "layers");
	size_t count = 0;
	for (size_t i = 0; i < layers.count; i++) {
		if (json_object_get(used, layers.list[i]))
			continue;
		store_discard(store, store_layer_directory(store, layers.list[i]));
		exit_on_error();
		count++;
	}
	return count;
}

/* The name of an archive can be removed even if the archive has changed or gone. */
static const char *remove_reference(const char *store, const struct image_reference *reference)
{
	struct image_names names = image_store_names(store);
	for (size_t i = 0; i < names.count; i++) {
		if (!strcmp(names.list[i].name, reference->name)) {
			remove_name(store, reference->name);
			return names.list[i].id;
		}
	}
	const char *id = image_store_find(store, reference);
	if (id)
		remove_names_of(store, id);
	return id;
}

int command_rm(const struct arguments *a)
{
	const char *store = store_lock(STORE_REMOVE);
	exit_on_error();
	int status = EXIT_SUCCESS;
	for (const char **text = a->operands.list; text < a->operands.list + a->operands.count; text++) {
		struct image_reference reference;
		const char *id =
			image_reference_parse(*text, &reference) ? NULL : remove_reference(store, &reference);
		if (!id) {
			error_set("the image %s is not in the store; sentry-image ls lists those that are",
				  *text);
			say("%s", error_take());
			status = EXIT_FAILURE;
			continue;
		}
		struct image_names names = image_store_names(store);
		if (!has_name(&names, id) && !remove_image(store, id))
			say("note: a sandbox is using %s, so its files stay until the next prune", *text);
	}
	remove_unused_layers(store);
	return status;
}

int command_prune(const struct arguments *a)
{
	const char *store = store_lock(STORE_REMOVE);
	exit_on_error();
	struct image_names names = image_store_names(store);
	struct words ids = list_digests(store, "images"), downloads = list_digests(store, "downloads");
	size_t removed = 0, spared = 0;
	for (size_t i = 0; i < downloads.count; i++)
		unlink(text_of("%s/downloads/%s", store, digest_digits(downloads.list[i])));
	store_drop_drafts(store);
	for (size_t i = 0; i < ids.count; i++) {
		if (!a->all && has_name(&names, ids.list[i]))
			continue;
		if (remove_image(store, ids.list[i]))
			removed++;
		else
			spared++;
	}
	size_t layers = remove_unused_layers(store);
	if (!a->quiet)
		printf("images removed: %zu; layers removed: %zu; images spared because they are in use: "
		       "%zu\n",
		       removed, layers, spared);
	return EXIT_SUCCESS;
}
