/* Locks on granted files. Each belongs to the open file that the sentry sent, so the launcher keeps nothing,
 * and a lock ends with the sentry at the latest. */

#include <sys/file.h>

#include "host/launcher/services.h"
#include "hostfilter/host.h"

static int64_t act(const struct message *request, struct message *reply)
{
	const struct message_lock *lock = &request->lock;
	if (lock->action == LOCK_ACTION_FLOCK) {
		int operation = lock->type == F_RDLCK ? LOCK_SH : LOCK_UN;
		if (lock->type == F_WRLCK)
			operation = LOCK_EX;
		return host_result(flock(request->fd, operation | LOCK_NB));
	}
	struct flock range = { .l_type = (short)lock->type, .l_start = lock->start, .l_len = lock->length };
	if (fcntl(request->fd, lock->action == LOCK_ACTION_TEST ? F_OFD_GETLK : F_OFD_SETLK, &range))
		return -errno;
	reply->lock =
		(struct message_lock){ .type = range.l_type, .start = range.l_start, .length = range.l_len };
	return 0;
}

int64_t serve_lock(struct launcher *l, struct message *request, struct message *reply)
{
	if (!request->has_fd)
		return -EBADF;
	int64_t result = act(request, reply);
	/* Before the reply, so that the sentry's own close is the last, and ends its locks at once. */
	close(request->fd);
	request->has_fd = false;
	return result;
}
