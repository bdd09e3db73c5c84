/* The container of a sandbox that has grants of its own, as under sentry-run: mounting them, loading the
 * saved changes, and putting both in order at the end. */
#include <stdio.h>

#include "boot/server.h"
#include "fs/host/untrusted.h"
#include "fs/snapshot/snapshot.h"
#include "fs/trust.h"
#include "fs/vfs.h"
#include "platform/platform.h"
#include "sentry/cache/cache.h"
#include "sentry/task.h"

static int ask_for_layer(bool for_saving)
{
	struct message m = { .type = MESSAGE_LAYER, .for_saving = for_saving };
	int err = (int)launcher_ask(&m);
	if (err)
		return err;
	return m.has_fd ? m.fd : -EMFILE;
}

static int load_layer(struct layer *layer, const struct container *container, const struct view *view,
		      bool resumes, const struct client *client)
{
	int err = layer_open(layer, &container->init->caller, container->init->ns.mount, view);
	if (!resumes)
		return err ?: layer_load(layer, -1);
	layer->save_fd = err ?: ask_for_layer(true); /* later, the guest may have taken every descriptor */
	if (layer->save_fd < 0)
		return layer->save_fd;
	int fd = ask_for_layer(false);
	if (fd == -ENOENT)
		return layer_load(layer, -1);
	if (fd >= 0 && client->restoring) { /* the snapshot has all of its guest's changes */
		host_close(fd);
		return restoring_replaces_changes(client) ? layer_load(layer, -1) : -EEXIST;
	}
	return fd < 0 ? fd : layer_load(layer, fd);
}

static struct message layer_failure(const char *verb, const struct layer *layer, int err)
{
	struct message m = message_of_failure(FAILED_KERNEL, err, "");
	snprintf(m.failure.what, sizeof m.failure.what, "%s the changes, at \"%.200s\"", verb, layer->path);
	return m;
}

struct message grants_mount(struct client *client, const struct container_config *config)
{
	struct server *s = client->server;
	struct kernel *k = s->deferred.kernel;
	if (s->first)
		return reply_unless(-EEXIST, "make a container");
	const struct view_entry *culprit;
	struct container_spec spec = { s->view, config->hostname,
				       s->sandbox->limits.pids + 1 /* its init */ };
	int err = container_new(k, &spec, &client->container, &culprit);
	if (err && culprit) {
		struct message m = message_of_failure(FAILED_MOUNT, err, "mount a grant");
		m.failure.entry = culprit - s->view.entries;
		return m;
	}
	if (err)
		return reply_unless(err, "make a container");
	snapshot_mark_view(client->container->init->ns.mount);
	if (s->sandbox->session || s->sandbox->box)
		err = load_layer(&s->layer, client->container, &s->view, s->sandbox->session, client);
	if (err == -EEXIST && client->restoring)
		return reply_unless(err,
				    "restore a snapshot over saved changes; give --changes a new directory");
	if (err)
		return layer_failure("restore", &s->layer, err);
	struct task *init = client->container->init;
	err = trust_cover_all(&init->caller, init->ns.mount, s->sandbox->network.covers,
			      s->sandbox->network.cover_count);
	if (err)
		return reply_unless(err, "add the certificate authorities");
	snapshot_mark_view(init->ns.mount);
	vfs_set_guest_running(k->vfs, true);
	watchdog_start(&k->watchdog, s->first_sample_ns);
	return (struct message){ 0 };
}

struct message handle_save_changes(struct client *client, struct message *request)
{
	struct server *s = client->server;
	if (!s->layer.roots || !request->has_fd)
		return reply_of(s->layer.roots ? -EMFILE : -EINVAL);
	struct vfs *vfs = s->first->kernel->vfs;
	AUTO_FREE struct layer *review = kmemdup(&s->layer, sizeof *review);
	if (!review)
		return reply_of(-ENOMEM);
	review->save_fd = request->fd;
	review->only = request->control.all ? VIEW_IMAGE : VIEW_COW;
	cache_release_all(s->first->kernel);
	vfs_set_guest_running(vfs, false);
	int err = layer_save(review);
	vfs_set_guest_running(vfs, true);
	return reply_of(err ?: review->incomplete);
}

/* A bit for each implicit grant, in order. The last bit stands for all the rest. */
static uint32_t implicit_grants_written(const struct server *s)
{
	const struct layout_part *parts = s->sandbox->layout.parts;
	uint32_t written = 0;
	for (size_t i = 0, bit = 0; i < s->view.count; bit += parts[i++].implicit)
		if (parts[i].implicit && vfs_view_written(s->first->kernel->vfs, &s->view.entries[i]))
			written |= 1U << MIN(bit, 31);
	return written;
}

void grants_finish(struct server *s)
{
	struct kernel *k = s->first->kernel;
	struct message_ended *ended = s->last_word.type == MESSAGE_ENDED ? &s->last_word.ended : NULL;
	if (ended) {
		ended->discarded_writes = implicit_grants_written(s);
		ended->git_failed = s->first->git_failed;
		ended->unanswered_port = s->net->broker ? s->net->broker->unanswered_port : 0;
	}
	kernel_halt(k);
	vfs_set_guest_running(k->vfs, false);
	vfs_lift_limits(k->vfs);
	untrusted_settle_all(k->vfs);
	if (!ended || !s->sandbox->session)
		return;
	int err = layer_save(&s->layer);
	if (err)
		s->last_word = layer_failure("save", &s->layer, err);
	else
		ended->layer_incomplete = s->layer.incomplete;
}
