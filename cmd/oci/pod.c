/* Joins a container to a pod, and moves a pod's sandbox out of a container that is being deleted. */
#include "cmd/oci/pod.h"

#include <stdio.h>
#include <sys/file.h>

#include "cmd/fatal.h"
#include "host/client/client.h"
#include "host/file.h"

static int lock = -1;

void pod_join(struct record *r, const struct record *member)
{
	static const char *const shared[] = { POD_NAME, CONTROL_NAME };
	close(open(record_sandbox_path(member, POD_NAME), O_RDONLY | O_CREAT | O_CLOEXEC, 0600));
	for (size_t i = 0; i < ARRAY_SIZE(shared); i++)
		if (link(record_sandbox_path(member, shared[i]), record_path(r->root, r->id, shared[i])))
			fatal("cannot join the sandbox of %s: %m", member->id);
	r->sandbox = pod_owner(member);
	r->sentry = member->sentry;
	r->protocol = member->protocol;
}

/* The file is empty until the first container has been deleted. */
const char *pod_owner(const struct record *r)
{
	struct file_text owner = host_file_text(record_sandbox_path(r, ""), POD_NAME);
	return *owner.text ? text_of("%s", owner.text) : r->sandbox;
}

/* A container that nobody has joined has no such file. */
void pod_lock(const struct record *r)
{
	if (lock >= 0)
		return;
	lock = open(record_sandbox_path(r, POD_NAME), O_RDWR | O_CLOEXEC);
	if (lock < 0 ? errno != ENOENT : flock(lock, LOCK_EX))
		fatal("cannot lock the pod of %s: %m", r->id);
}

void pod_unlock(void)
{
	close(lock);
	lock = -1;
}

/* The oldest is the least likely to leave soon, or to be still without its cgroup. */
static const struct record *choose_successor(const struct record *r)
{
	size_t count;
	const struct record *records = records_load_all(r->root, &count), *oldest = NULL;
	for (const struct record *other = records; other < records + count; other++) {
		if (!record_shares_sandbox(r, other) || !host_process_lives(other->proxy))
			continue;
		if (!oldest || other->proxy.start_ticks < oldest->proxy.start_ticks)
			oldest = other;
	}
	return oldest;
}

/* The jail's mounts follow the staging area to its new name. A `delete` that is killed here can be repeated.
 */
static void hand_over(const struct record *r, const struct record *successor)
{
	container_cgroup_move_all(r->cgroup, successor->cgroup);
	exit_on_error();
	if (rename(record_path(r->root, r->id, STAGING_NAME),
		   record_path(r->root, successor->id, STAGING_NAME)) &&
	    errno != ENOENT)
		fatal("cannot hand the sandbox of %s to %s: %m", r->id, successor->id);
	char name[NAME_MAX + 1] = { 0 };
	snprintf(name, sizeof name, "%s", successor->id);
	if ((errno = -write_fully(lock, name, sizeof name, 0)))
		fatal("cannot hand the sandbox of %s to %s: %m", r->id, successor->id);
}

void pod_leave(const struct record *r)
{
	if (strcmp(pod_owner(r), r->id) != 0)
		return;
	bool shared = lock >= 0 && host_process_lives(r->sentry);
	const struct record *successor = shared ? choose_successor(r) : NULL;
	if (successor)
		hand_over(r, successor);
	else if (!host_process_end(r->sentry))
		fatal("cannot delete %s: its sentry does not die", r->id);
}
