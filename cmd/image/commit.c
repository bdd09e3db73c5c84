/* The second half of `sentry-box commit`: makes an image of another image and a box's changes to it,
 * or of all the files of a box that has none. */
#include <fcntl.h>
#include <time.h>

#include "cmd/image/commands.h"
#include "cmd/image/export.h"
#include "host/json.h"
#include "hostfilter/host.h"

#define LAYER_FILE "layer.tar"

/* Leaves the new layer in `source`, as the only file of an archive. */
static struct layer_source export_layer(const struct arguments *a, struct pull *pull)
{
	static const struct image_reference archive = { IMAGE_DOCKER_ARCHIVE };
	int loaded = a->loaded ? open(a->loaded, O_RDONLY | O_CLOEXEC) : -1;
	if (a->loaded && loaded < 0)
		fatal("cannot open \"%s\", which holds the changes that the box began with: %m", a->loaded);
	struct export_job job = { STDIN_FILENO, loaded, store_new_scratch(pull->store), pull->limits,
				  shared_memory(DIGEST_BYTES) };
	exit_on_error();
	const int fds[] = { job.saved, job.loaded, job.tar };
	job_run(&(struct job){ JOB_OFFLINE, export_changes, &job, fds, ARRAY_SIZE(fds) });
	exit_on_error();
	store_failed(host_ftruncate(job.saved, 0)); /* which leaves room for the unpacked layer */
	off_t size = lseek(job.tar, 0, SEEK_END);
	pull->source =
		(struct source){ &archive, .archive = job.tar,
				 .members = json_pack("{s[iI]}", "/" LAYER_FILE, 0, (json_int_t)size) };
	return (struct layer_source){ text_of("%.*s", DIGEST_BYTES - 1, job.diff_id), .file = LAYER_FILE,
				      .size = size };
}

/* The box's own variables stay out of it, since they may be secrets. */
static struct document extend_config(json_t *config, const char *diff_id)
{
	char now[32];
	strftime(now, sizeof now, "%FT%TZ", gmtime(&(time_t){ time(NULL) }));
	json_object_set_new(config, "created", json_string(now));
	if (!field(config, "rootfs.diff_ids"))
		json_object_set_new(field(config, "rootfs"), "diff_ids", json_array());
	json_array_append_new(field_array(config, "rootfs.diff_ids"), json_string(diff_id));
	/* Docker wants a step for every layer, or none at all. */
	if (json_array_size(field(config, "history")))
		json_array_append_new(field(config, "history"), json_pack("{ss ss}", "created", now,
									  "created_by", "sentry-box commit"));
	const char *text = json_line(config);
	return (struct document){ text, strlen(text), digest_of(text, strlen(text)), config };
}

/* Makes the store, in which sentry-box needs a file before it has anything to commit. */
int command_prepare(const struct arguments *a)
{
	pull_begin(a);
	return EXIT_SUCCESS;
}

static json_t *new_config(const char *user)
{
	return json_pack("{ss ss s{ss* s[s]} s{ss}}", "architecture", ARCHITECTURE, "os", "linux", "config",
			 "User", user, "Cmd", "/bin/sh", "rootfs", "type", "layers");
}

int command_commit(const struct arguments *a)
{
	const char *name = parse_tag(a->operands.list[0]);
	struct pull *pull = pull_begin(a);
	say_from("cannot commit: ");
	struct image *base = NULL;
	if (a->operands.count > 1)
		base = open_named(pull->store, a->operands.list[1], &(struct image_reference){ 0 });
	size_t count = base ? base->tree.index.layer_count : 0;
	if (count == IMAGE_LAYERS_MAX)
		fatal("the box's image has %d layers, and can have no more", IMAGE_LAYERS_MAX);
	struct manifest *manifest = &pull->manifest;
	for (size_t i = 0; i < count; i++)
		manifest->layers[i].file = "a layer of the box's image";
	manifest->layers[count] = export_layer(a, pull);
	manifest->layer_count = count + 1;
	manifest->config =
		extend_config(base ? base->config : new_config(a->user), manifest->layers[count].diff_id);
	if (base)
		image_close(base); /* the lock on the store keeps its layers */
	manifest_take_config(manifest);
	exit_on_error();
	pull_image(pull);
	store_set_name(pull->store, &(struct image_name){ name, manifest->config.digest, "-", "-" });
	exit_on_error();
	return EXIT_SUCCESS;
}
