/* Conduits. Each way holds at most one read that the other side has yet to take. */
#include "boot/socket_proxy.h"

#include "base/launcher.h"
#include "common/heap.h"
#include "hostfilter/host.h"

enum {
	CONDUITS_MAX = 1024,
	STREAM_STEP_BYTES = 64 << 10,
	DATAGRAM_BYTES_MAX = 256 << 10,
	TURN_STEPS_MAX = 16
};
#define FLUSH_STALL_NS NS_PER_SEC

enum side { GUEST, HOST, SIDE_COUNT };

struct flow {
	struct buffer held;
	size_t given;
	bool ended;
};

struct conduit {
	struct conduits *owner;
	struct list link;
	struct chore chore;
	struct file *guest;
	struct wait_entry guest_changed;
	struct watch host;
	struct flow from[SIDE_COUNT];
	uint64_t steps; /* from the guest */
};

static ssize_t take(struct conduit *c, enum side from, size_t size)
{
	struct msghdr message = { .msg_iov = &(struct iovec){ c->owner->scratch, size }, .msg_iovlen = 1 };
	ssize_t got = from == HOST ? host_recvmsg(c->host.fd, &message, MSG_DONTWAIT)
				   : file_read(c->owner->caller, c->guest, c->owner->scratch, size, -1);
	if (from == HOST && got == -EAGAIN)
		watch_arm(&c->host, POLLIN);
	return got;
}

static ssize_t give(struct conduit *c, enum side to, void *bytes, size_t size)
{
	const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
	struct msghdr message = { .msg_iov = &(struct iovec){ bytes, size }, .msg_iovlen = 1 };
	ssize_t sent = to == HOST ? host_sendmsg(c->host.fd, &message, flags)
				  : socket_send(c->owner->caller, socket_of(c->guest),
						&(struct socket_message){ bytes, size, flags });
	if (to == HOST && sent == -EAGAIN)
		watch_arm(&c->host, POLLOUT);
	return sent;
}

static void end_flow(struct conduit *c, enum side from)
{
	c->from[from].ended = true;
	buffer_free(&c->from[from].held);
	socket_shutdown(socket_of(c->guest), from == GUEST ? SHUT_RD : SHUT_WR);
	if (from == GUEST)
		host_shutdown_sending(c->host.fd);
}

/* Returns whether there may be more to do. */
static bool step(struct conduit *c, enum side from)
{
	struct flow *flow = &c->from[from];
	int type = socket_of(c->guest)->type;
	if (flow->ended)
		return false;
	ssize_t size = 0;
	if (!flow->held.size) {
		size = take(c, from, type == SOCK_STREAM ? STREAM_STEP_BYTES : DATAGRAM_BYTES_MAX);
		if (size == -EAGAIN || (!size && type == SOCK_DGRAM))
			return !size;
		buffer_append(&flow->held, c->owner->scratch, MAX(size, 0));
		flow->given = 0;
	}
	if (flow->held.size)
		size = give(c, !from, flow->held.data + flow->given, flow->held.size - flow->given);
	if (size == -EAGAIN)
		return false;
	c->steps += from == GUEST;
	if (size <= 0 || flow->held.failed)
		end_flow(c, from);
	else if ((flow->given += size) == flow->held.size)
		buffer_free(&flow->held);
	return true;
}

static void attend(struct conduit *c, struct file *guest)
{
	c->guest = guest;
	wait_add(guest->waiters, &c->guest_changed);
}

static void conduit_close(struct conduit *c)
{
	AUTO(file) guest = c->guest;
	wait_remove(&c->guest_changed);
	chore_cancel(&c->chore);
	watch_cancel(&c->host);
	host_close(c->host.fd);
	list_remove(&c->link);
	c->owner->count--;
	buffer_free(&c->from[HOST].held);
	kfree(c);
}

static bool accept_in_place(struct conduit *c)
{
	struct file *accepted;
	if (socket_accept(c->owner->caller, socket_of(c->guest), O_NONBLOCK, &accepted))
		return false;
	AUTO(file) listener = c->guest;
	wait_remove(&c->guest_changed);
	attend(c, accepted);
	return true;
}

static void pump(struct chore *chore)
{
	struct conduit *c = container_of(chore, struct conduit, chore);
	if (socket_of(c->guest)->state == TCP_LISTEN && !accept_in_place(c)) {
		conduit_close(c);
		return;
	}
	int left = TURN_STEPS_MAX;
	while (left && (step(c, GUEST) + step(c, HOST)))
		left--;
	if (c->from[GUEST].ended && (c->from[HOST].ended || file_poll(c->owner->caller, c->guest) & POLLHUP))
		conduit_close(c);
	else if (!left)
		chore_schedule(chore);
}

static void on_guest_changed(struct wait_entry *entry, uint32_t events)
{
	chore_schedule(&container_of(entry, struct conduit, guest_changed)->chore);
}

static void on_host_ready(struct watch *watch, uint32_t events)
{
	chore_schedule(&container_of(watch, struct conduit, host)->chore);
}

int conduit_open(struct conduits *conduits, struct file *guest, int path_fd)
{
	int type = socket_of(guest)->type;
	struct message m = { MESSAGE_DIAL, .has_fd = path_fd >= 0, .fd = path_fd, .socket_type = type };
	long err = launcher_ask(&m);
	if (err || !m.has_fd)
		return (int)err ?: -ENFILE;
	conduits->scratch = conduits->scratch ?: kalloc_raw(DATAGRAM_BYTES_MAX);
	struct conduit *c = conduits->scratch && conduits->count < CONDUITS_MAX ? kalloc(sizeof *c) : NULL;
	if (!c) {
		host_close(m.fd);
		return -ENOBUFS;
	}
	*c = (struct conduit){ conduits, .chore = { conduits->agenda, pump },
			       .guest_changed.wake = on_guest_changed, .host = { m.fd, on_host_ready } };
	c->from[HOST].ended = type == SOCK_DGRAM; /* the host's end has no name to be answered at */
	attend(c, file_get(guest));
	list_append(&conduits->all, &c->link);
	conduits->count++;
	chore_schedule(&c->chore);
	return 0;
}

/* Returns whether any has more for the host, and adds up how far they have got. */
static bool any_unsent(struct conduits *conduits, uint64_t *steps)
{
	bool unsent = false;
	list_for_each(c, &conduits->all, struct conduit, link) {
		*steps += c->steps;
		unsent |= c->from[GUEST].held.size || (!c->from[GUEST].ended && list_linked(&c->chore.link));
	}
	return unsent;
}

static void on_stalled(struct timer *timer)
{
}

void conduits_flush(struct conduits *conduits)
{
	struct timer patience = { .fire = on_stalled };
	for (uint64_t before = UINT64_MAX, steps = 0; any_unsent(conduits, &steps);
	     before = steps, steps = 0) {
		if (steps != before)
			timer_start(&patience, deadline_after(FLUSH_STALL_NS));
		if (!timer_running(&patience))
			break;
		agenda_turn(conduits->agenda);
	}
	timer_stop(&patience);
}
