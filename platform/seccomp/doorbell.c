/* The doorbell: a seccomp user notification, with which a stub's thread wakes the sentry's and sleeps until
 * it is answered. It only passes the CPU; the guest's call is in the mailbox. */
#include <linux/seccomp.h>
#include <sys/ioctl.h>

#include "platform/internal.h"

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS /* Linux 6.6 */
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

/* Older hosts refuse this, and are slower for it. */
static void share_processor(const struct doorbell *bell, bool share)
{
	host_ioctl(bell->listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS,
		   (void *)(share ? SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP : 0));
}

static int first_ring(struct doorbell *bell)
{
	share_processor(bell, true);
	return doorbell_wait(bell);
}

int doorbell_open(struct doorbell *bell, const struct platform *p, int listener)
{
	*bell = (struct doorbell){ .listener = listener, .poll_first = p->receive_outlives_thread };
	return UNLOCKED(first_ring(bell));
}

void doorbell_close(struct doorbell *bell)
{
	if (bell->listener >= 0)
		UNLOCKED(host_close(bell->listener));
}

void doorbell_answer(struct doorbell *bell, int64_t value)
{
	bell->held = false;
	host_ioctl(bell->listener, SECCOMP_IOCTL_NOTIF_SEND,
		   &(struct seccomp_notif_resp){ .id = bell->id, .val = value });
}

void doorbell_answer_elsewhere(struct doorbell *bell, int64_t value)
{
	share_processor(bell, false);
	doorbell_answer(bell, value);
	share_processor(bell, true);
}

/* Waits for a ring or a hang-up, and tells which. */
static bool hung_up(const struct doorbell *bell)
{
	struct pollfd listener = { .fd = bell->listener, .events = POLLIN };
	return host_ppoll(&listener, 1, NULL, NULL) == 1 && listener.revents & (POLLHUP | POLLNVAL);
}

static int receive(struct doorbell *bell)
{
	struct seccomp_notif ring = { 0 };
	int err = host_ioctl(bell->listener, SECCOMP_IOCTL_NOTIF_RECV, &ring);
	if (err) /* the ring was withdrawn, or the thread is dead */
		return err;
	bell->held = true;
	bell->id = ring.id;
	bell->tid = (pid_t)ring.pid;
	bell->args[0] = ring.data.args[0];
	bell->args[1] = ring.data.args[1];
	return 0;
}

int doorbell_wait(struct doorbell *bell)
{
	for (bool poll = bell->poll_first; !poll || !hung_up(bell); poll = true)
		if (!receive(bell))
			return 0;
	return -ESRCH;
}

int doorbell_check(struct doorbell *bell)
{
	struct pollfd listener = { .fd = bell->listener, .events = POLLIN };
	host_ppoll(&listener, 1, &(struct timespec){ 0 }, NULL);
	return listener.revents == POLLIN ? receive(bell) : -EAGAIN;
}
