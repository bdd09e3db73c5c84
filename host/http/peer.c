/* Moves bytes between a socket and a peer's queues. OpenSSL works on queues too, so that many records go in
 * one syscall and a write never has to be repeated. */
#include "host/http/peer.h"

#include <openssl/err.h>
#include <sys/epoll.h>

#include "hostfilter/host.h"

enum { RECEIVE_BYTES = 128 << 10 };

int peer_epoll = -1;

void peer_notify(struct peer *peer, uint32_t events)
{
	peer->readable |= !!(events & (EPOLLIN | EPOLLRDHUP | EPOLLHUP | EPOLLERR));
	peer->writable |= !!(events & (EPOLLOUT | EPOLLHUP | EPOLLERR));
	peer->hangs_up |= !!(events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR));
	peer->closed |= !!(events & (EPOLLHUP | EPOLLERR));
}

/* Returns how much it has added, 0 at the end, or a negative errno. */
static ssize_t receive(struct peer *peer, struct queue *into)
{
	if (!peer->readable)
		return -EAGAIN;
	char *room = queue_reserve(into, RECEIVE_BYTES);
	struct msghdr message = { .msg_iov = &(struct iovec){ room, RECEIVE_BYTES }, .msg_iovlen = 1 };
	ssize_t size = room ? host_recvmsg(peer->fd, &message, MSG_DONTWAIT) : -ENOMEM;
	if (size == -EAGAIN || (size > 0 && size < RECEIVE_BYTES && !peer->hangs_up))
		peer->readable = false;
	if (size > 0) {
		into->size += size;
		peer->steps++;
	}
	peer->hangs_up |= !size;
	peer->reset |= size < 0 && size != -EAGAIN;
	return size;
}

static int read_wire(BIO *bio, char *out, int room)
{
	struct peer *peer = BIO_get_data(bio);
	BIO_clear_retry_flags(bio);
	ssize_t size = peer->wire_in.size ? 1 : receive(peer, &peer->wire_in);
	if (size == -EAGAIN)
		BIO_set_retry_read(bio);
	if (size <= 0)
		return size ? -1 : 0;
	return (int)queue_take(&peer->wire_in, out, room);
}

static int write_wire(BIO *bio, const char *data, int size)
{
	struct peer *peer = BIO_get_data(bio);
	queue_append(&peer->wire_out, data, size);
	return size;
}

static long control_wire(BIO *bio, int command, long number, void *pointer)
{
	const struct peer *peer = BIO_get_data(bio);
	if (command == BIO_CTRL_EOF)
		return peer->hangs_up && !peer->reset && !peer->wire_in.size;
	return command == BIO_CTRL_FLUSH;
}

bool peer_start_tls(struct peer *peer, SSL *ssl)
{
	static BIO_METHOD *method;
	if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "peer"))) {
		BIO_meth_set_read(method, read_wire);
		BIO_meth_set_write(method, write_wire);
		BIO_meth_set_ctrl(method, control_wire);
	}
	peer->ssl = ssl;
	BIO *bio = ssl && method ? BIO_new(method) : NULL;
	if (!bio)
		return false;
	BIO_set_data(bio, peer);
	SSL_set_bio(ssl, bio, bio);
	peer->wire_in = peer->in;
	peer->in = (struct queue){ 0 };
	return true;
}

static ssize_t decrypt(struct peer *peer)
{
	if (!peer->readable && !peer->wire_in.size && !SSL_has_pending(peer->ssl))
		return -EAGAIN;
	char *room = queue_reserve(&peer->in, SSL3_RT_MAX_PLAIN_LENGTH);
	int size = room ? SSL_read(peer->ssl, room, SSL3_RT_MAX_PLAIN_LENGTH) : 0;
	if (size > 0) {
		peer->in.size += size;
		peer->steps++;
		return size;
	}
	int error = SSL_get_error(peer->ssl, size);
	ERR_clear_error();
	peer->reset |= error == SSL_ERROR_SSL;
	return error == SSL_ERROR_WANT_READ ? -EAGAIN : 0;
}

bool peer_read(struct peer *peer)
{
	if (peer->ended)
		return false;
	ssize_t size = peer->ssl ? decrypt(peer) : receive(peer, &peer->in);
	if (size > 0) {
		peer->bytes_read += size;
	} else if (size != -EAGAIN) {
		peer->ended = true;
		peer->steps++;
	}
	return size > 0;
}

static void encrypt(struct peer *peer)
{
	if (!peer->out.size || !peer->ssl)
		return;
	queue_reserve(&peer->wire_out, peer->out.size + peer->out.size / 64 + SSL3_RT_MAX_ENCRYPTED_OVERHEAD);
	if (!peer->deaf && SSL_write(peer->ssl, peer->out.data, (int)peer->out.size) <= 0) {
		ERR_clear_error();
		peer->deaf = true;
	}
	queue_drop(&peer->out, peer->out.size);
}

void peer_flush(struct peer *peer)
{
	struct queue *wire = peer->ssl ? &peer->wire_out : &peer->out;
	encrypt(peer);
	if (!wire->size || !(peer->writable || peer->deaf))
		return;
	struct msghdr message = { .msg_iov = &(struct iovec){ wire->data, wire->size }, .msg_iovlen = 1 };
	ssize_t sent = peer->deaf ? -EPIPE : host_sendmsg(peer->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sent == -EAGAIN) {
		peer->writable = false;
		return;
	}
	peer->deaf = sent < 0;
	queue_drop(wire, sent < 0 ? wire->size : (size_t)sent);
	peer->steps++;
}

size_t peer_unsent(const struct peer *peer)
{
	return peer->out.size + peer->wire_out.size;
}

bool peer_failed(const struct peer *peer)
{
	return peer->in.failed || peer->out.failed || peer->wire_in.failed || peer->wire_out.failed;
}

void peer_say_goodbye(struct peer *peer)
{
	encrypt(peer);
	if (peer->ssl && !peer->reset && SSL_shutdown(peer->ssl) < 0)
		ERR_clear_error();
}

void peer_trim(struct peer *peer)
{
	queue_trim(&peer->in);
	queue_trim(&peer->out);
	queue_trim(&peer->wire_in);
	queue_trim(&peer->wire_out);
}

void peer_close(struct peer *peer)
{
	SSL_free(peer->ssl);
	if (peer->fd >= 0) { /* while the launcher has the socket too, epoll would go on reporting it */
		epoll_ctl(peer_epoll, EPOLL_CTL_DEL, peer->fd, NULL);
		host_close(peer->fd);
	}
	queue_free(&peer->in);
	queue_free(&peer->out);
	queue_free(&peer->wire_in);
	queue_free(&peer->wire_out);
	*peer = (struct peer){ -1, .ended = true, .deaf = true, .steps = peer->steps + 1 };
}
