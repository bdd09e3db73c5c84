/* Sets inotify watches on files that the sentry has open, and hands it the queue. */

#include <stdio.h>
#include <stdlib.h>

#include "host/alloc.h"
#include "host/launcher/services.h"
#include "hostfilter/allowlist.h"

enum { WATCHES_MAX = 65536 }; /* they come out of the user's allowance on the host */

int64_t serve_watch(struct launcher *l, struct message *request, struct message *reply)
{
	/* No jail stops an O_PATH open, so only a file that is open for reading shows a right to it. */
	int flags = request->has_fd ? fcntl(request->fd, F_GETFL) : -1;
	if (flags < 0 || flags & O_PATH || (flags & O_ACCMODE) == O_WRONLY)
		return -EBADF;
	if (l->watches.count == WATCHES_MAX)
		return -ENOSPC;
	if (!l->watches.queue && (l->watches.queue = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) < 0) {
		l->watches.queue = 0;
		return -errno;
	}
	char path[32];
	snprintf(path, sizeof path, "/proc/self/fd/%d", request->fd);
	int descriptor = inotify_add_watch(l->watches.queue, path, WATCHED_EVENTS);
	if (descriptor < 0)
		return -errno;
	close(request->fd); /* before the reply, or it could hold back the news of a removal */
	request->has_fd = false;
	if (!tree_find(&l->watches.descriptors, descriptor)) {
		tree_insert(&l->watches.descriptors, must_have(malloc(sizeof(struct tree_node))), descriptor);
		l->watches.count++;
	}
	reply->fd = fcntl(l->watches.queue, F_DUPFD_CLOEXEC, 0);
	reply->has_fd = reply->fd >= 0;
	return descriptor;
}

int64_t serve_unwatch(struct launcher *l, struct message *request, struct message *reply)
{
	struct tree_node *known = tree_find(&l->watches.descriptors, request->watch_descriptor);
	if (!known)
		return -EINVAL;
	inotify_rm_watch(l->watches.queue, request->watch_descriptor); /* it may have ended with its file */
	tree_remove(&l->watches.descriptors, known);
	free(known);
	l->watches.count--;
	return 0;
}
