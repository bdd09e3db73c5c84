/* Copies bytes between a guest's socket and a host's. Each direction holds at most one read that the other
 * side has yet to take. */
#include "boot/socket_proxy.h"

#include "base/launcher.h"
#include "common/heap.h"
#include "hostfilter/host.h"

enum {
	PROXIES_MAX = 1024,
	STREAM_STEP_BYTES = 64 << 10,
	DATAGRAM_BYTES_MAX = 256 << 10,
	TURN_STEPS_MAX = 16
};
#define FLUSH_STALL_NS NS_PER_SEC

enum side { GUEST, HOST, SIDE_COUNT };

struct direction {
	struct buffer held;
	size_t given;
	bool ended;
};

struct socket_proxy {
	struct socket_proxies *owner;
	struct list link;
	struct deferred_work work;
	struct file *guest;
	struct wait_entry guest_changed;
	struct watch host;
	struct sender sender; /* of what comes from the host */
	struct direction from[SIDE_COUNT];
	uint64_t steps; /* from the guest */
};

static ssize_t take(struct socket_proxy *proxy, enum side from, size_t size)
{
	struct msghdr message = { .msg_iov = &(struct iovec){ proxy->owner->scratch, size },
				  .msg_iovlen = 1 };
	ssize_t got =
		from == HOST ? host_recvmsg(proxy->host.fd, &message, MSG_DONTWAIT)
			     : file_read(proxy->owner->caller, proxy->guest, proxy->owner->scratch, size, -1);
	if (from == HOST && got == -EAGAIN)
		watch_arm(&proxy->host, POLLIN);
	return got;
}

static ssize_t give(struct socket_proxy *proxy, enum side to, void *bytes, size_t size)
{
	const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
	struct msghdr message = { .msg_iov = &(struct iovec){ bytes, size }, .msg_iovlen = 1 };
	ssize_t sent = to == HOST ? host_sendmsg(proxy->host.fd, &message, flags)
				  : socket_send(proxy->owner->caller, socket_of(proxy->guest),
						&(struct socket_message){ bytes, size, flags,
									  .sender = proxy->sender });
	if (to == HOST && sent == -EAGAIN)
		watch_arm(&proxy->host, POLLOUT);
	else if (sent == -EAGAIN) /* only a poll has a datagram socket hear of room at its peer */
		file_poll(proxy->owner->caller, proxy->guest);
	return sent;
}

static void end_direction(struct socket_proxy *proxy, enum side from)
{
	proxy->from[from].ended = true;
	buffer_free(&proxy->from[from].held);
	socket_shutdown(socket_of(proxy->guest), from == GUEST ? SHUT_RD : SHUT_WR);
	if (from == GUEST)
		host_shutdown_sending(proxy->host.fd);
}

/* Returns whether there may be more to do. */
static bool step(struct socket_proxy *proxy, enum side from)
{
	struct direction *direction = &proxy->from[from];
	int type = socket_of(proxy->guest)->type;
	if (direction->ended)
		return false;
	ssize_t size = 0;
	if (!direction->held.size) {
		size = take(proxy, from, type == SOCK_STREAM ? STREAM_STEP_BYTES : DATAGRAM_BYTES_MAX);
		if (size == -EAGAIN || (!size && type == SOCK_DGRAM && from == GUEST))
			return !size;
		buffer_append(&direction->held, proxy->owner->scratch, MAX(size, 0));
		direction->given = 0;
	}
	if (direction->held.size)
		size = give(proxy, !from, direction->held.data + direction->given,
			    direction->held.size - direction->given);
	if (size == -EAGAIN)
		return false;
	proxy->steps += from == GUEST;
	if (size <= 0 || direction->held.failed)
		end_direction(proxy, from);
	else if ((direction->given += size) == direction->held.size)
		buffer_free(&direction->held);
	return true;
}

static void watch_guest(struct socket_proxy *proxy, struct file *guest)
{
	proxy->guest = guest;
	wait_add(guest->waiters, &proxy->guest_changed);
}

static void proxy_close(struct socket_proxy *proxy)
{
	AUTO(file) guest = proxy->guest;
	wait_remove(&proxy->guest_changed);
	deferred_cancel(&proxy->work);
	watch_cancel(&proxy->host);
	host_close(proxy->host.fd);
	list_remove(&proxy->link);
	proxy->owner->count--;
	buffer_free(&proxy->from[GUEST].held);
	buffer_free(&proxy->from[HOST].held);
	kfree(proxy);
}

static bool accept_in_place(struct socket_proxy *proxy)
{
	struct file *accepted;
	if (socket_accept(proxy->owner->caller, socket_of(proxy->guest), O_NONBLOCK, &accepted))
		return false;
	AUTO(file) listener = proxy->guest;
	wait_remove(&proxy->guest_changed);
	watch_guest(proxy, accepted);
	return true;
}

/* Datagrams go only one way. */
static bool is_over(struct socket_proxy *proxy)
{
	bool guest_ended = proxy->from[GUEST].ended, host_ended = proxy->from[HOST].ended;
	if (socket_of(proxy->guest)->type == SOCK_DGRAM)
		return guest_ended || host_ended;
	return guest_ended && (host_ended || file_poll(proxy->owner->caller, proxy->guest) & POLLHUP);
}

static void pump(struct deferred_work *work)
{
	struct socket_proxy *proxy = container_of(work, struct socket_proxy, work);
	if (socket_of(proxy->guest)->state == TCP_LISTEN && !accept_in_place(proxy)) {
		proxy_close(proxy);
		return;
	}
	int left = TURN_STEPS_MAX;
	while (left && (step(proxy, GUEST) + step(proxy, HOST)))
		left--;
	if (is_over(proxy))
		proxy_close(proxy);
	else if (!left)
		deferred_schedule(work);
}

static void on_guest_changed(struct wait_entry *entry, uint32_t events)
{
	deferred_schedule(&container_of(entry, struct socket_proxy, guest_changed)->work);
}

static void on_host_ready(struct watch *watch, uint32_t events)
{
	deferred_schedule(&container_of(watch, struct socket_proxy, host)->work);
}

int socket_proxy_open(struct socket_proxies *proxies, struct file *guest, struct proxy_target target)
{
	struct message m = { MESSAGE_DIAL, .has_fd = target.has_file, .fd = target.path_fd };
	m.dial = (struct message_dial){ socket_of(guest)->type, target.number, target.client_uid,
					target.client_gid };
	long err = launcher_ask(&m);
	if (err || !m.has_fd)
		return (int)err ?: -ENFILE;
	return socket_proxy_start(proxies, guest, m.fd, target.server_uid, target.server_gid);
}

int socket_proxy_start(struct socket_proxies *proxies, struct file *guest, int host, uid_t uid, gid_t gid)
{
	proxies->scratch = proxies->scratch ?: kalloc_raw(DATAGRAM_BYTES_MAX);
	struct socket_proxy *proxy =
		proxies->scratch && proxies->count < PROXIES_MAX ? kalloc(sizeof *proxy) : NULL;
	if (!proxy) {
		host_close(host);
		return -ENOBUFS;
	}
	*proxy = (struct socket_proxy){ proxies, .work = { proxies->queue, pump },
					.guest_changed.wake = on_guest_changed,
					.host = { host, on_host_ready },
					.sender = { proxies->caller->pid, uid, gid } };
	watch_guest(proxy, file_get(guest));
	list_append(&proxies->all, &proxy->link);
	proxies->count++;
	deferred_schedule(&proxy->work);
	return 0;
}

/* Returns whether any has more for the host, and adds up how far they have got. */
static bool any_unsent(struct socket_proxies *proxies, uint64_t *steps)
{
	bool unsent = false;
	list_for_each(proxy, &proxies->all, struct socket_proxy, link) {
		*steps += proxy->steps;
		unsent |= proxy->from[GUEST].held.size ||
			  (!proxy->from[GUEST].ended && list_linked(&proxy->work.link));
	}
	return unsent;
}

void socket_proxies_flush(struct socket_proxies *proxies)
{
	struct timer timeout = { 0 };
	for (uint64_t before = UINT64_MAX, steps = 0; any_unsent(proxies, &steps);
	     before = steps, steps = 0) {
		if (steps != before)
			timer_start(&timeout, deadline_after(FLUSH_STALL_NS));
		if (!timer_running(&timeout))
			break;
		deferred_run_once(proxies->queue);
	}
	timer_stop(&timeout);
}
