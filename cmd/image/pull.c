/* sentry-image pull: from a reference to an image in the store. */
#include "cmd/image/commands.h"
#include "cmd/image/merge.h"
#include "host/config/size.h"
#include "host/file.h"
#include "host/path.h"
#include "hostfilter/host.h"

#define DEFAULT_MAX_BYTES (64ULL << 30)

enum { DEFAULT_MAX_ENTRIES = 2000000, MAX_ENTRIES_MAX = 100000000 };

static struct image_limits parse_limits(const struct arguments *a)
{
	struct image_limits limits = { DEFAULT_MAX_BYTES, DEFAULT_MAX_ENTRIES };
	if (a->max_size &&
	    (!size_parse(a->max_size, &limits.bytes) || !limits.bytes || limits.bytes > INT64_MAX))
		fatal("--max-size \"%s\" is not a size above zero; write it like 500M or 100G", a->max_size);
	char *end = "";
	if (a->max_entries)
		limits.entries = strtoull(a->max_entries, &end, 10);
	if (*end || !limits.entries || limits.entries > MAX_ENTRIES_MAX)
		fatal("--max-entries \"%s\" is not a number from 1 to %d", a->max_entries, MAX_ENTRIES_MAX);
	return limits;
}

struct pull *pull_begin(const struct arguments *a)
{
	static struct pull pull;
	pull.limits = parse_limits(a);
	pull.shows_progress = !a->quiet && isatty(STDERR_FILENO) && strcmp(getenv("TERM") ?: "", "dumb") != 0;
	pull.store = store_lock(STORE_ADD);
	exit_on_error();
	digest_prepare();
	return &pull;
}

static int write_index(const struct pull *pull, int draft)
{
	size_t count = pull->manifest.layer_count;
	int fds[IMAGE_LAYERS_MAX + 1];
	for (size_t i = 0; i < count; i++) {
		const char *layer = store_layer_directory(pull->store, pull->manifest.layers[i].diff_id);
		fds[i] = open(path_join(layer, "entries"), O_RDONLY | O_CLOEXEC);
		if (fds[i] < 0)
			return error_set("cannot open the layer \"%s\": %m", layer);
	}
	fds[count] = host_openat(draft, "index", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
	struct merge_job merge = { fds, count, fds[count], pull->limits };
	int err = store_failed(fds[count])
			  ?: job_run(&(struct job){ JOB_OFFLINE, merge_layers, &merge, fds, count + 1,
						    .more_memory =
							    pull->limits.entries * MERGE_BYTES_PER_ENTRY });
	for (size_t i = 0; i <= count; i++)
		close_if_open(&fds[i]);
	return err;
}

static int link_file(const struct pull *pull, int draft, uint32_t layer, uint32_t file)
{
	if (layer >= pull->manifest.layer_count)
		return error_set("its index is damaged");
	char path[PATH_MAX];
	snprintf(path, sizeof path, "%s/layers/%s/%u", pull->store,
		 digest_digits(pull->manifest.layers[layer].diff_id), file);
	return store_failed(host_linkat(AT_FDCWD, path, draft, image_data_name(layer, file).text));
}

/* The image's directory gets a hard link to each data file that it shows. A sandbox's jail then needs only
 * that directory, and holds nothing of other images. */
static int link_data(const struct pull *pull, int draft)
{
	int fd = openat(draft, "index", O_RDONLY | O_CLOEXEC);
	FILE *index = fd < 0 ? NULL : fdopen(fd, "r");
	if (!index)
		return store_failed(-errno);
	struct image_header header = { 0 };
	struct image_node node;
	int err = fread(&header, sizeof header, 1, index) ? 0 : error_set("its index is damaged");
	for (uint32_t layer = 0; layer < pull->manifest.layer_count && !err; layer++)
		err = link_file(pull, draft, layer, 0);
	for (uint32_t i = 0; i < header.node_count && !err && fread(&node, sizeof node, 1, index); i++)
		if (S_ISREG(node.mode) && node.file)
			err = link_file(pull, draft, node.layer, node.file);
	fclose(index);
	return err;
}

static int write_config(const struct document *config, int draft)
{
	AUTO_FD fd = host_openat(draft, "config.json", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
	return store_failed(fd < 0 ? fd : write_fully(fd, config->text, config->size, 0));
}

static int assemble(const struct pull *pull, const char *directory)
{
	const char *path = store_new_draft(pull->store);
	if (!path)
		return -1;
	AUTO_FD draft = host_openat(AT_FDCWD, path, O_PATH | O_CLOEXEC, 0);
	if (store_failed(draft) || write_index(pull, draft) || link_data(pull, draft) ||
	    write_config(&pull->manifest.config, draft)) {
		host_tree_remove(path);
		return -1;
	}
	return store_publish(path, directory);
}

void pull_image(struct pull *pull)
{
	const char *id = pull->manifest.config.digest, *directory = image_directory(pull->store, id);
	bool was_there = path_mode(directory, 0);
	struct image *known = image_open(pull->store, id);
	if (known) {
		image_close(known);
		return;
	}
	error_take();
	if (was_there) /* and is damaged */
		store_discard(pull->store, directory);
	if (!error_status() && !layers_obtain(pull))
		assemble(pull, directory);
	store_flush_later(pull->store);
	exit_on_error();
}

const char *parse_tag(const char *text)
{
	struct image_reference reference;
	image_reference_parse_tag(text, &reference);
	exit_on_error();
	return reference.name;
}

static void pull_one(const struct arguments *a, struct pull *pull, const char *text)
{
	struct image_reference reference;
	image_reference_parse(text, &reference);
	exit_on_error();
	if (reference.transport == IMAGE_ID)
		fatal("\"%s\" is an id, and says not where to pull from; write NAME@sha256:DIGEST", text);
	const char *tag = a->tag ? parse_tag(a->tag) : NULL, *stamp = image_source_stamp(&reference);
	if (pull->shows_progress)
		say("pulling %s", reference.name);
	say_from(text_of("cannot pull %s: ", text));
	if (!source_open(&pull->source, &reference, pull->store, &pull->limits))
		manifest_resolve(&pull->source, &pull->manifest);
	exit_on_error();
	pull_image(pull);
	const char *id = pull->manifest.config.digest;
	store_set_name(pull->store, &(struct image_name){ tag ?: reference.name, id, pull->manifest.digest,
							  tag ? "-" : stamp });
	exit_on_error();
	say_from("");
	puts(id);
}

int command_pull(const struct arguments *a)
{
	if (a->tag && a->operands.count > 1)
		fatal("--tag names one image, and %zu are given", a->operands.count);
	struct pull *pull = pull_begin(a);
	pull->source.plain_http = a->plain_http;
	for (size_t i = 0; i < a->operands.count; i++)
		pull_one(a, pull, a->operands.list[i]);
	return EXIT_SUCCESS;
}

struct image *open_named(const char *store, const char *text, struct image_reference *reference)
{
	const char *id = image_reference_parse(text, reference) ? NULL : image_store_find(store, reference);
	struct image *image = id ? image_open(store, id) : NULL;
	if (!image)
		fatal("the image %s is not in the store; sentry-image ls lists those that are", text);
	return image;
}
