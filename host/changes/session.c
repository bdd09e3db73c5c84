/* The launcher's work for a run with --changes: it hands the layers to the sentry, and checks and completes
 * the one that the sentry writes. */
#include "host/changes/session.h"

#include "host/changes/base.h"
#include "host/changes/git_index.h"
#include "host/changes/live.h"
#include "host/changes/relocate.h"
#include "host/error.h"
#include "host/launcher/services.h"
#include "host/path.h"
#include "host/protection/pin.h"

static int upgrade(struct session *session)
{
	int err = bases_upgrade(&session->store, &session->before);
	if (err)
		return store_write_error(&session->store, err);
	session->store.version = STORE_VERSION;
	return store_write_manifest(&session->store);
}

struct session *session_open(const char *path)
{
	struct session *session = must_have(calloc(1, sizeof *session));
	if (store_open(&session->store, path, STORE_RUN))
		return NULL;
	session->before = store_changes(&session->store);
	if (error_status() || (session->store.version < STORE_VERSION && upgrade(session)))
		return NULL;
	return session;
}

/* The root of the default view holds generated files, and shared memory is not meant to last. */
static bool lasts(const struct view_entry *entry)
{
	if (entry->companion)
		return false;
	return entry->kind == VIEW_COW || entry->kind == VIEW_IMAGE ||
	       (entry->kind == VIEW_TMP && strcmp(entry->path, "/") != 0 &&
		strcmp(entry->path, "/dev/shm") != 0);
}

/* The files in a host directory that the guest has renamed cost that run no memory. Loaded from the layer,
 * each needs a name and an inode, and so the sandbox gets that much more. */
static void allow_for_moved_files(const struct session *session, struct limits *limits)
{
	enum { BYTES_PER_FILE = 1280, FILES_THAT_FIT = 1024 };
	const struct changes *changes = &session->before;
	uint64_t count = 0;
	for (const struct change *change = changes->list; change < changes->list + changes->count; change++)
		count += (change->entry.flags & (LAYER_MOVED | LAYER_LINKED)) == LAYER_MOVED &&
			 session->store.roots[change->entry.root].mounted;
	if (count <= FILES_THAT_FIT)
		return;
	limits_complete(limits, false);
	limits->memory_bytes += MIN(count * BYTES_PER_FILE, UINT64_MAX - limits->memory_bytes);
}

/* The project of a run is the copy-on-write grant that shows the current directory in its own place. */
static int find_lost_project(struct store *store, const struct layout *layout)
{
	const struct layout_part *part = layout_owner(layout, path_absolute("."));
	if (!part || part->entry.kind != VIEW_COW || strcmp(part->source, part->entry.path) != 0)
		return 0;
	return relocate_lost_project(store, part->source) ? store_write_manifest(store) : error_status();
}

int session_begin(struct session *session, struct sandbox *sandbox)
{
	struct store *store = &session->store;
	struct layout *layout = &sandbox->layout;
	if (find_lost_project(store, layout))
		return -1;
	for (struct layout_part *part = layout->parts; part < layout->parts + layout->count; part++) {
		if (!lasts(&part->entry))
			continue;
		ssize_t root = store_add_root(store, (struct root){ part->entry.path, part->source,
								    .keeps_owners = part->entry.keeps_owners,
								    .mounted = true });
		if (root < 0)
			return -1;
		part->entry.layer_root = root + 1;
	}
	git_indexes_compare(store, &session->before, STORE_RUN);
	if (error_status())
		return -1;
	int err = regroup_changes(store, &session->before)
			  ?: host_ftruncate(store->layers[store_spare(store)], 0);
	if (err)
		return store_write_error(store, err);
	sandbox_pin(sandbox, store->path);
	allow_for_moved_files(session, &sandbox->limits);
	return error_status();
}

/* The current layer is opened anew, so that the sentry cannot write to it. */
int64_t serve_layer(struct launcher *l, struct message *request, struct message *reply)
{
	if (!l->sandbox->session)
		return -EINVAL;
	const struct store *store = &l->sandbox->session->store;
	if (!request->for_saving && store->current < 0)
		return -ENOENT;
	reply->fd = request->for_saving
			    ? (int)host_result(fcntl(store->layers[store_spare(store)], F_DUPFD_CLOEXEC, 0))
			    : host_openat(store->dir, store->current ? "layer.1" : "layer.0", O_RDONLY, 0);
	reply->has_fd = reply->fd >= 0;
	return MIN(reply->fd, 0);
}

/* Adds the bases, and the entries of the roots that this run did not have. */
static int complete(const struct session *session, struct changes *saved, bool incomplete)
{
	for (const struct change *change = saved->list; change < saved->list + saved->count; change++)
		if (!saved_entry_is_plausible(&session->store, &session->before, &change->entry))
			return -EBADMSG;
	struct changes applied = { 0 };
	if (session->applied)
		applied = applied_read(&session->store, session->applied);
	bases_find_since_apply(&session->store, saved, &session->before, &applied, incomplete);
	int err = error_status() ? -EIO : git_indexes_keep(&session->store, saved);
	for (size_t i = 0; i < session->before.count; i++) {
		struct change change = session->before.list[i];
		change.entry.flags |= LAYER_KEPT;
		if (!session->store.roots[change.entry.root].mounted)
			*APPEND(saved->list, saved->count) = change;
	}
	return err;
}

static int commit(struct session *session, bool incomplete)
{
	struct store *store = &session->store;
	struct changes saved;
	int err = store_read(store, store_spare(store), &saved) ?: complete(session, &saved, incomplete);
	return err ?: store_commit(store, &saved, &session->before);
}

bool session_end(struct session *session, const struct outcome *outcome)
{
	/* Half a layer may be what has filled the disk. */
	if (outcome->kind == OUTCOME_FAILED || outcome->kind == OUTCOME_SENTRY_DIED)
		host_ftruncate(session->store.layers[store_spare(&session->store)], 0);
	if (outcome->kind == OUTCOME_FAILED) /* which has been explained */
		return true;
	int err =
		outcome->kind == OUTCOME_SENTRY_DIED ? -EBADMSG : commit(session, outcome->layer_incomplete);
	if (error_status())
		say("%s", error_take());
	else if (err)
		say("this run's changes are lost (%s); \"%s\" is as it was before",
		    err == -EBADMSG ? "the sentry did not save them" : strerror(-err), session->store.path);
	else if (outcome->layer_incomplete)
		say("some files cannot be saved: they lie too deep, are too large, or cannot be "
		    "read on the host; \"%s\" has this run's other changes",
		    session->store.path);
	return !err && !outcome->layer_incomplete;
}
