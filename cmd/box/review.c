/* The commands `diff` and `apply`. host/changes/live.h has the design. */
#include <sys/file.h>

#include "cmd/box/commands.h"
#include "cmd/box/rpc.h"
#include "cmd/box/state.h"
#include "cmd/fatal.h"
#include "cmd/run/changes.h"
#include "host/changes/live.h"
#include "host/changes/relocate.h"
#include "host/changes/staging.h"
#include "host/path.h"

/* In the box's directory, which no guest can reach. */
static const char *store_path;

static void remove_store(void)
{
	host_tree_remove(store_path);
}

/* One review runs at a time. One that was killed may have left its store, and drafts in the project. */
static void take_turn(const char *name)
{
	int dir = open(state_path(name), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0 || flock(dir, LOCK_EX))
		state_explain(name);
	store_path = path_join(state_path(name), "review");
	AUTO_FD left = open(store_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (left >= 0)
		staging_abandon(&(struct store){ store_path, left });
	remove_store();
	atexit(remove_store);
}

static void read_roots(struct store *store, const json_t *saved)
{
	field_for_each(listed, saved, "roots") {
		struct root *root = APPEND(store->roots, store->root_count);
		root->path = text_value(field(listed, "path"));
		root->source = field(listed, "source") ? text_value(field(listed, "source")) : NULL;
		root->keeps_owners = field_true(listed, "keeps_owners");
		root->mounted = field_true(listed, "mounted");
		if (root->source)
			root->identity = identity_of(root->source);
	}
}

static int open_loaded(const json_t *saved)
{
	if (!field(saved, "loaded"))
		return -1;
	const char *path = text_value(field(saved, "loaded"));
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		fatal("cannot open \"%s\", which holds the changes that the box began with: %m", path);
	return fd;
}

/* Leaves the box's changes in the store, and returns the record of those that have been applied. */
static struct changes fetch_changes(struct rpc *rpc, const char *record_path, bool *incomplete)
{
	struct store store;
	store_open(&store, store_path, STORE_RUN);
	exit_on_error();
	const json_t *saved = rpc_try(rpc, "changes.save", NULL, store.layers[store_spare(&store)]);
	if (!saved)
		fatal("%s", rpc_message(rpc->error));
	read_roots(&store, saved);
	*incomplete = field_true(saved, "incomplete");
	struct changes applied = applied_read(&store, record_path);
	exit_on_error();
	if (!store_write_manifest(&store))
		live_commit(&store, open_loaded(saved), &applied, *incomplete);
	exit_on_error();
	close(store.dir);
	return applied;
}

int command_review(const struct arguments *a)
{
	const char *name = *a->operands.list;
	struct rpc rpc = rpc_open(name);
	take_turn(name);
	const char *record_path = path_join(state_path(name), BOX_APPLIED);
	bool incomplete;
	struct changes applied = fetch_changes(&rpc, record_path, &incomplete);
	struct changes_options options = { NULL, store_path, store_path, a->only, a->except, a->json };
	if (!strcmp(a->command->name, "diff")) {
		changes_show(&options);
	} else {
		struct review review;
		changes_apply(&review, &options, false);
		applied_write(&review, &applied, record_path);
		exit_on_error();
	}
	if (incomplete)
		fatal("some files are left out: they lie too deep, are too large, or cannot be read on the "
		      "host");
	return 0;
}
