/* Answers calls on the sockets that are lent to the stub. */
#include <sys/epoll.h>
#include <sys/syscall.h>

#include "platform/stub/library.h"
#include "platform/stub/sockets.h"

enum { WRITE_DELAY_CYCLES = 1 << 19 }; /* about 0.2 ms: after that, the next call crosses */
enum { PIECES_MAX = 64 };

/* A call that the stub is trying to answer. */
struct attempt {
	struct stub_cache *cache;
	struct stub_sockets *sockets;
	uint32_t state; /* from before anything else was read */
};

static struct lent_socket *find(const struct attempt *a, int fd)
{
	struct lent_socket *lent = &a->sockets->lent[(unsigned)fd % LENT_SOCKETS];
	return lent->fd == fd ? lent : NULL;
}

static bool commit(struct attempt *a, const struct lent_socket *lent, struct socket_log_entry entry)
{
	uint32_t count = a->state % SOCKET_LOG_EPOCH;
	if (count >= SOCKET_LOG_ENTRIES)
		return false;
	entry.loan = lent - a->sockets->lent;
	a->sockets->log[count] = entry;
	return atomic_compare_exchange_strong(&a->sockets->state, &a->state, a->state + 1);
}

static int64_t receive(struct attempt *a, const uint64_t *args, enum socket_call call, uint32_t flags)
{
	struct lent_socket *lent = find(a, (int)args[0]);
	if (!lent || !lent->readable || flags & ~(MSG_DONTWAIT | MSG_NOSIGNAL))
		return UNANSWERED;
	if (!args[2] || !is_guest_range(a->cache, args[1], args[2]))
		return UNANSWERED;
	uint32_t size = MIN(args[2], lent->size);
	if (!size && !lent->nonblocking && !(flags & MSG_DONTWAIT))
		return UNANSWERED;
	if (!stub_copy((void *)args[1], a->sockets->incoming + lent->start, size) ||
	    !commit(a, lent, (struct socket_log_entry){ call, .value = size }))
		return UNANSWERED;
	lent->start += size;
	lent->size -= size;
	return size ? (int64_t)size : -EAGAIN;
}

/* Adds one piece to the `*size` bytes of a write that are in `outgoing` already. */
static bool gather(const struct attempt *a, const struct lent_socket *lent, struct iovec piece, size_t *size)
{
	size_t end = a->sockets->outgoing_size + *size;
	if (piece.iov_len > lent->room - *size || piece.iov_len > SOCKET_DATA_BYTES - end)
		return false;
	*size += piece.iov_len;
	return copy_from_guest(a->cache, a->sockets->outgoing + end, (uintptr_t)piece.iov_base,
			       piece.iov_len);
}

static int64_t commit_write(struct attempt *a, struct lent_socket *lent, enum socket_call call, size_t size)
{
	if (!size || !commit(a, lent, (struct socket_log_entry){ call, .value = size }))
		return UNANSWERED;
	if (!a->sockets->outgoing_size)
		a->sockets->first_write_cycles = cpu_cycles();
	a->sockets->outgoing_size += size;
	lent->room -= size;
	return (int64_t)size;
}

static int64_t write_buffer(struct attempt *a, const uint64_t *args, enum socket_call call)
{
	struct lent_socket *lent = find(a, (int)args[0]);
	size_t size = 0;
	if (!lent || !lent->writable || !gather(a, lent, (struct iovec){ (void *)args[1], args[2] }, &size))
		return UNANSWERED;
	return commit_write(a, lent, call, size);
}

static int64_t write_vector(struct attempt *a, int fd, uint64_t array, uint64_t count, enum socket_call call)
{
	struct lent_socket *lent = find(a, fd);
	if (!lent || !lent->writable || count > PIECES_MAX)
		return UNANSWERED;
	size_t size = 0;
	for (struct iovec piece; count; count--, array += sizeof piece)
		if (!copy_from_guest(a->cache, &piece, array, sizeof piece) || !gather(a, lent, piece, &size))
			return UNANSWERED;
	return commit_write(a, lent, call, size);
}

static bool is_plain_send(uint32_t flags)
{
	return !(flags & ~(MSG_DONTWAIT | MSG_NOSIGNAL | MSG_MORE));
}

static enum socket_call send_call(uint32_t flags)
{
	return flags & MSG_MORE ? SOCKET_SEND_MORE : SOCKET_SEND;
}

static int64_t send_message(struct attempt *a, const uint64_t *args)
{
	struct msghdr header;
	if (!is_plain_send(args[2]) || !copy_from_guest(a->cache, &header, args[1], sizeof header))
		return UNANSWERED;
	if (header.msg_name || header.msg_controllen)
		return UNANSWERED;
	return write_vector(a, (int)args[0], (uintptr_t)header.msg_iov, header.msg_iovlen,
			    send_call(args[2]));
}

/* Only a call that is sure to succeed is answered. */
static int64_t watch(struct attempt *a, const uint64_t *args)
{
	const struct lent_socket *instance = find(a, (int)args[0]);
	struct lent_socket *lent = find(a, (int)args[2]);
	int op = (int)args[1];
	if (!instance || !instance->is_epoll || !lent || !lent->is_socket)
		return UNANSWERED;
	if (op != EPOLL_CTL_ADD && op != EPOLL_CTL_MOD && op != EPOLL_CTL_DEL)
		return UNANSWERED;
	if (lent->epoll != (op == EPOLL_CTL_ADD ? 0 : instance->epoll))
		return UNANSWERED;
	struct epoll_event event = { 0 };
	if (op != EPOLL_CTL_DEL && !copy_from_guest(a->cache, &event, args[3], sizeof event))
		return UNANSWERED;
	const struct socket_log_entry entry = { .call = SOCKET_WATCH,
						.epoll_op = op,
						.epoll_loan = instance - a->sockets->lent,
						.value = event.events,
						.epoll_data = event.data.u64 };
	if (event.events & EPOLLEXCLUSIVE || !commit(a, lent, entry))
		return UNANSWERED;
	lent->epoll = op == EPOLL_CTL_DEL ? 0 : instance->epoll;
	return 0;
}

int64_t stub_answer_socket(struct stub_cache *cache, const struct stub_call *call)
{
	const uint64_t *args = call->args;
	struct stub_sockets *sockets = stub_sockets_of(cache);
	struct attempt a = { cache, sockets, sockets->state };
	if (sockets->outgoing_size && cpu_cycles() - sockets->first_write_cycles > WRITE_DELAY_CYCLES)
		return UNANSWERED;
	switch (call->number) {
	case __NR_read:
		return receive(&a, args, SOCKET_READ, 0);
	case __NR_recvfrom:
		return args[4] ? UNANSWERED : receive(&a, args, SOCKET_RECEIVE, args[3]);
	case __NR_write:
		return write_buffer(&a, args, SOCKET_WRITE);
	case __NR_writev:
		return write_vector(&a, (int)args[0], args[1], args[2], SOCKET_WRITE);
	case __NR_sendto:
		return args[4] || !is_plain_send(args[3]) ? UNANSWERED
							  : write_buffer(&a, args, send_call(args[3]));
	case __NR_sendmsg:
		return send_message(&a, args);
	case __NR_epoll_ctl:
		return watch(&a, args);
	default:
		return UNANSWERED;
	}
}
