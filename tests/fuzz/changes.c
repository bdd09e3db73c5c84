/* Saved changes that a hostile sentry has written: shown, applied to a tree, and loaded by the next sentry.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "cmd/run/changes.h"
#include "common/heap.h"
#include "fs/layer/layer.h"
#include "fs/path.h"
#include "host/changes/state.h"
#include "host/error.h"
#include "host/json.h"
#include "tests/fuzz/harness/command.h"
#include "tests/fuzz/harness/fuzz.h"
#include "tests/fuzz/machine/machine.h"

#define LAYER "store/layer.0"
#define MANIFEST "store/manifest.json"

static char *tree, *manifest;

void fuzz_prepare(void)
{
	machine_prepare();
	json_prepare();
	setenv("XDG_STATE_HOME", getcwd(NULL, 0), true); /* apply keeps records there */
	tree = text_of("%s/tree", getcwd(NULL, 0));
	manifest = text_of("{\"format\": \"sentry-changes\", \"version\": 2, \"roots\": "
			   "[{\"path\": \"/cow\", \"source\": \"%s\"}, {\"path\": \"/tmp\"}]}",
			   tree);
	scratch_empty("store");
	scratch_write("store/current", reader_over("0", 1));
	scratch_empty("o"); /* where the tree's symlink a/u leads */
}

static void take_path(struct reader *input, char *path)
{
	static const char *const names[] = { "a", "a",	"b",	"f",	 "l",	   "u",	      "x",
					     "o", "..", ".git", "hooks", ".envrc", "\033\xff" };
	*path = '\0';
	for (int count = TAKE(input, uint8_t) % 4; count--;)
		path = stpcpy(stpcpy(path, TAKE_ONE_OF(input, names)), count ? "/" : "");
}

static void write_now(int fd, uint64_t at, const struct layer_entry *entry, const char *path)
{
	struct layer_writer writer = { fd };
	layer_write_entry(&writer, at, entry, path);
	layer_flush(&writer);
}

/* Returns where the next entry goes. Most are sound, and were made to the tree as it is. */
static uint64_t write_entry(struct reader *input, int fd, uint64_t at)
{
	static const mode_t types[] = { 0, S_IFREG, S_IFREG, S_IFDIR, S_IFLNK, S_IFIFO };
	static struct layer_entry previous;
	char path[64], target[64];
	uint8_t form = TAKE(input, uint8_t);
	take_path(input, path);
	struct layer_entry entry = { form & 1, .mode = TAKE_ONE_OF(input, types), .path_size = strlen(path) };
	entry.mode |= entry.mode ? 0755 ^ (TAKE(input, uint16_t) & ALLPERMS) : 0;
	take_path(input, target);
	struct reader content = S_ISLNK(entry.mode) ? reader_over(target, strlen(target)) : take_piece(input);
	entry.flags = form & 16 ? TAKE(input, uint8_t) : 0;
	entry.size = content.left;
	entry.content_at = at + sizeof entry + entry.path_size;
	uint64_t next_at = entry.next_at = entry.content_at + entry.size;
	layer_store(&(struct layer_place){ fd, entry.content_at }, content.next, content.left, 0);
	if (form & 2 && at) { /* a hard link */
		entry.content_at = previous.content_at;
		entry.size = previous.size;
	}
	char host_path[PATH_MAX];
	snprintf(host_path, sizeof host_path, "%s/%s", tree, path);
	if (!(form & 4) && !strstr(path, ".."))
		state_of_host(host_path, &entry.base, NULL);
	previous = entry;
	write_now(fd, at, &entry, path);
	if (form & 8) {
		struct layer_place place = { fd, at + TAKE(input, uint8_t) % sizeof entry };
		layer_store(&place, &(uint64_t){ TAKE(input, uint64_t) }, 1 + form / 32, 0);
	}
	return next_at;
}

static void write_layer(struct reader input)
{
	int fd = open(LAYER, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	uint64_t at = 0;
	for (int count = 0; input.left && count < 12; count++)
		at = write_entry(&input, fd, at);
	write_now(fd, at, &(struct layer_entry){ LAYER_END }, "");
	close(fd);
}

static void open_store(struct reader input)
{
	store_open(&(struct store){ 0 }, "store", STORE_SHOW);
	error_take();
}

static void show_and_apply(struct reader input)
{
	struct changes_options options = { .show = "store", .apply = "store", .json = input.left % 2 };
	if (input.left % 3)
		changes_apply(&(struct review){ 0 }, &options, true);
	else
		changes_show(&options);
}

static void load(void)
{
	struct machine *machine = machine_start((struct machine_spec){ .has_grants = true });
	struct task *init = machine->container->init;
	struct layer layer;
	machine_stop();
	EXPECT(!layer_open(&layer, &init->caller, init->ns.mount, &machine->view));
	int fd = open(LAYER, O_RDONLY);
	layer_load(&layer, fd);
	for (size_t i = 0; i < machine->view.count; i++)
		path_put(&layer.roots[i]);
	kfree(layer.roots);
	machine_clear();
	close(fd);
}

void fuzz_one(struct reader input)
{
	if (input.left && *input.next == '{') { /* it could name any host path, so it is only read */
		scratch_write(MANIFEST, input);
		run_as_command(open_store, input);
		return;
	}
	scratch_write(MANIFEST, reader_over(manifest, strlen(manifest)));
	scratch_plant("tree");
	write_layer(input);
	load();
	run_as_command(show_and_apply, input);
	struct stat outside;
	EXPECT(!rmdir("o") && !mkdir("o", 0755) && lstat("x", &outside) && lstat("f", &outside));
}
