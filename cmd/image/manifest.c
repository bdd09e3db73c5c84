/* Follows indexes and manifests, of the OCI image specification and of Docker, down to one image. */
#include "cmd/image/manifest.h"

#include "host/error.h"
#include "host/json.h"

enum { INDEX_DEPTH_MAX = 4, CHOICES_BYTES_MAX = 300 };

static const char *checked_digest(const char *digest)
{
	if (digest && digest_is_valid(digest))
		return digest;
	error_set("\"%.200s\" is not a sha256 digest", digest ?: "");
	return NULL;
}

static struct document read_described(const struct source *source, enum document_kind kind,
				      const json_t *descriptor)
{
	const char *digest = checked_digest(field_string(descriptor, "digest"));
	struct document d = digest ? source_read(source, kind, digest) : (struct document){ 0 };
	if (d.json && (int64_t)d.size != field_number(descriptor, "size")) {
		error_set("%s has %zu bytes, which is not the size that is stated for it", digest, d.size);
		d.json = NULL;
	}
	return d;
}

/* For a message that lists what there is to choose from. */
static const char *add_choice(const char *choices, const char *choice)
{
	if (!choice || strlen(choices) > CHOICES_BYTES_MAX)
		return choices;
	return text_of("%s%s%.200s", choices, *choices ? ", " : "", choice);
}

/* Higher is better, and 0 will not run. Not every processor has what a variant needs. */
static int fitness(const json_t *descriptor)
{
	if (!field(descriptor, "platform"))
		return 1;
	if (strcmp(field_string(descriptor, "platform.os") ?: "", "linux") != 0 ||
	    strcmp(field_string(descriptor, "platform.architecture") ?: "", ARCHITECTURE) != 0)
		return 0;
	const char *variant = field_string(descriptor, "platform.variant") ?: "";
	return !*variant || !strcmp(variant, "v1") ? 3 : 2;
}

static const json_t *choose_platform(const json_t *descriptors)
{
	const json_t *best = NULL;
	const char *others = "";
	for (size_t i = 0; i < json_array_size(descriptors); i++) {
		const json_t *d = json_array_get(descriptors, i);
		if (fitness(d) > (best ? fitness(best) : 0))
			best = d;
		const char *os = field_string(d, "platform.os") ?: "unknown";
		if (strcmp(os, "unknown") != 0) /* an attestation */
			others = add_choice(
				others, text_of("%s/%s", os, field_string(d, "platform.architecture") ?: ""));
	}
	if (!best)
		error_set("it has no image for linux/" ARCHITECTURE "%s%s", *others ? ", only for " : "",
			  others);
	return best;
}

/* An archive may name an image by a tag alone, or in full. */
static bool name_matches(const char *name, const char *wanted)
{
	struct image_reference a, b;
	if (!name || !strcmp(name, wanted))
		return name;
	if (image_reference_parse_remote(name, &a) || image_reference_parse_remote(wanted, &b))
		return false;
	return !strcmp(a.name, b.name) || (strchr(name, ':') && a.tag && !strcmp(a.tag, wanted));
}

static const char *annotation(const json_t *descriptor, const char *key)
{
	return json_string_value(json_object_get(field_object(descriptor, "annotations"), key));
}

static int refuse_choice(const struct source *source, const char *choices)
{
	if (source->reference->tag)
		return error_set("it has no image of that name%s%s", *choices ? ", only " : "", choices);
	return error_set("it holds several images (%s); add :NAME to the path to choose one", choices);
}

/* The entries of a layout's index.json that the reference means. With no tag, those of its only image, or
 * else "latest". */
static json_t *choose_by_name(const struct source *source, const json_t *index)
{
	const char *wanted = source->reference->tag, *choices = "";
	json_t *chosen = json_array(), *names = json_object();
	field_for_each(d, index, "manifests") {
		const char *tag = annotation(d, "org.opencontainers.image.ref.name");
		const char *full = annotation(d, "io.containerd.image.name");
		const char *digest = field_string(d, "digest") ?: "";
		if (name_matches(tag, wanted ?: "latest") || name_matches(full, wanted ?: "latest") ||
		    !strcmp(digest, wanted ?: "latest"))
			json_array_append(chosen, d);
		if (!field(d, "platform") || tag || full)
			json_object_set(names, field(d, "platform") ? full ?: tag : digest, d);
		choices = add_choice(choices, full ?: tag ?: digest);
	}
	if (!wanted && json_object_size(names) <= 1)
		return field_array(index, "manifests");
	if (!json_array_size(chosen))
		refuse_choice(source, choices);
	return chosen;
}

static int take_layer_count(struct manifest *out, const json_t *layers)
{
	if (json_array_size(layers) > IMAGE_LAYERS_MAX)
		return error_set("it has more than %d layers", IMAGE_LAYERS_MAX);
	out->layer_count = json_array_size(layers);
	return 0;
}

static int take_manifest(const struct source *source, const json_t *manifest, struct manifest *out)
{
	for (int depth = 0; manifest && field(manifest, "manifests"); depth++) {
		if (depth == INDEX_DEPTH_MAX)
			return error_set("its indexes are nested too deeply");
		const json_t *chosen = choose_platform(field_array(manifest, "manifests"));
		manifest = error_status() ? NULL : read_described(source, DOCUMENT_MANIFEST, chosen).json;
	}
	if (error_status())
		return -1;
	if (field_number(manifest, "schemaVersion") != 2)
		return error_set(
			"its manifest is not of schema version 2; push it again with a current tool");
	const json_t *layers = field_array(manifest, "layers");
	if (take_layer_count(out, layers))
		return -1;
	for (size_t i = 0; i < out->layer_count && !error_status(); i++) {
		const json_t *descriptor = json_array_get(layers, i);
		struct layer_source *layer = &out->layers[i];
		layer->digest = checked_digest(field_string(descriptor, "digest"));
		layer->file = layer->digest ? blob_name(layer->digest) : NULL;
		layer->size = field_within(descriptor, "size", 0, INT64_MAX);
	}
	if (!error_status())
		out->config = read_described(source, DOCUMENT_BLOB, field_object(manifest, "config"));
	return error_status();
}

static int take_layout(const struct source *source, struct manifest *out)
{
	const json_t *index = source_read(source, DOCUMENT_FILE, "index.json").json;
	json_t *chosen = index ? choose_by_name(source, index) : NULL;
	if (!error_status() && !json_array_size(chosen))
		error_set("it holds no image");
	return error_status() ?: take_manifest(source, json_pack("{sO}", "manifests", chosen), out);
}

/* The digest that the name of a file in Docker's archive states, as DIGITS or DIGITS.json; or NULL. */
static const char *digest_in_name(const char *file)
{
	const char *name = basename(file);
	const char *digest = text_of(DIGEST_PREFIX "%.*s", (int)strcspn(name, "."), name);
	return digest_is_valid(digest) ? digest : NULL;
}

static const json_t *choose_in_docker_archive(const struct source *source, const json_t *images)
{
	const char *wanted = source->reference->tag, *choices = "";
	if (!wanted && json_array_size(images) == 1)
		return json_array_get(images, 0);
	for (size_t i = 0; i < json_array_size(images); i++) {
		for (const char **name = field_strings(json_array_get(images, i), "RepoTags"); *name;
		     name++) {
			if (wanted && name_matches(*name, wanted))
				return json_array_get(images, i);
			choices = add_choice(choices, *name);
		}
	}
	if (!json_array_size(images))
		error_set("it holds no image");
	refuse_choice(source, choices);
	return NULL;
}

static int take_docker_archive(const struct source *source, struct manifest *out)
{
	const json_t *images = source_read(source, DOCUMENT_FILE, "manifest.json").json;
	const json_t *image = images ? choose_in_docker_archive(source, images) : NULL;
	const char *config = field_required(image, "Config"), **files = field_strings(image, "Layers");
	if (error_status() || take_layer_count(out, field_array(image, "Layers")))
		return -1;
	for (size_t i = 0; i < out->layer_count; i++) {
		struct extent extent;
		if (source_find(source, files[i], &extent))
			return -1;
		close(extent.fd);
		bool is_blob = text_after(files[i], "blobs/");
		out->layers[i] = (struct layer_source){ .digest = is_blob ? digest_in_name(files[i]) : NULL,
							.file = files[i],
							.size = extent.size };
	}
	out->config = source_read(source, DOCUMENT_FILE, config);
	const char *stated = digest_in_name(config);
	if (out->config.json && stated && strcmp(stated, out->config.digest) != 0)
		error_set("what should have the digest %s has %s", stated, out->config.digest);
	return error_status();
}

int manifest_take_config(struct manifest *manifest)
{
	const json_t *config = manifest->config.json;
	if (!json_is_object(config) || !field(config, "rootfs"))
		return error_set("it is not a container image");
	const char *os = field_string(config, "os") ?: "",
		   *machine = field_string(config, "architecture") ?: "";
	if ((*os && strcmp(os, "linux") != 0) || (*machine && strcmp(machine, ARCHITECTURE) != 0))
		return error_set("it is an image for %.50s/%.50s, and only linux/" ARCHITECTURE " can run",
				 os, machine);
	const char **diff_ids = field_strings(config, "rootfs.diff_ids");
	if (json_array_size(field_array(config, "rootfs.diff_ids")) != manifest->layer_count)
		return error_set("its manifest and its configuration do not list the same number of layers");
	for (size_t i = 0; i < manifest->layer_count && !error_status(); i++)
		manifest->layers[i].diff_id = checked_digest(diff_ids[i]);

	/* A start reads these, and is not the time to find them wrong. */
	field_string(config, "config.User");
	field_string(config, "config.WorkingDir");
	free(field_strings(config, "config.Env"));
	free(field_strings(config, "config.Entrypoint"));
	free(field_strings(config, "config.Cmd"));
	return error_status();
}

/* Current archives of Docker's are OCI layouts too, so either prefix opens whichever kind is there. */
static int take_local(const struct source *source, struct manifest *out)
{
	bool has_index = source_has(source, "index.json");
	bool is_dockers = source->members && source_has(source, "manifest.json");
	if (is_dockers && (source->reference->transport == IMAGE_DOCKER_ARCHIVE || !has_index))
		return take_docker_archive(source, out);
	if (has_index)
		return take_layout(source, out);
	return error_set("it has no index.json, so it holds no image; for a root tree, use --rootfs");
}

static int take_remote(const struct source *source, struct manifest *out)
{
	const struct image_reference *reference = source->reference;
	struct document top = source_read(source, DOCUMENT_MANIFEST, reference->digest ?: reference->tag);
	out->digest = top.digest;
	return top.json ? take_manifest(source, top.json, out) : -1;
}

int manifest_resolve(const struct source *source, struct manifest *out)
{
	*out = (struct manifest){ "-" };
	int err = source->reference->path ? take_local(source, out) : take_remote(source, out);
	return err ?: manifest_take_config(out);
}
