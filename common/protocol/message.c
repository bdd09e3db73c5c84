/* Sends and receives messages. A packet is a header and the body's fields. A body that is too large for a
 * packet goes in a memory file, whose descriptor follows the message's own. */
#include "common/protocol/message.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/heap.h"
#include "common/protocol/fields.h"
#include "common/protocol/rights.h"
#include "hostfilter/host.h"

enum { MAGIC = 0x5953, FDS_MAX = 2, INLINE_BYTES_MAX = MESSAGE_BODY_MAX + 64, BODY_BYTES_MAX = 64 << 20 };

struct packet {
	struct header {
		uint16_t magic, version, type, wants_reply;
		int64_t result;
		uint64_t file_size; /* of a body that is in a memory file */
	} header;
	char body[INLINE_BYTES_MAX];
};

union rights {
	struct cmsghdr header;
	char space[CMSG_SPACE(FDS_MAX * sizeof(int))];
};

static int send_packet(int socket, struct packet *packet, size_t body_size, const int *fds, size_t fd_count,
		       int flags)
{
	size_t fd_bytes = fd_count * sizeof *fds;
	union rights rights = { .header = { CMSG_LEN(fd_bytes), SOL_SOCKET, SCM_RIGHTS } };
	memcpy(CMSG_DATA(&rights.header), fds, fd_bytes);
	struct msghdr parts = { .msg_iov = &(struct iovec){ packet, sizeof packet->header + body_size },
				.msg_iovlen = 1,
				.msg_control = &rights,
				.msg_controllen = fd_count ? CMSG_SPACE(fd_bytes) : 0 };
	ssize_t sent;
	do
		sent = host_sendmsg(socket, &parts, flags | MSG_NOSIGNAL);
	while (sent == -EINTR);
	return (int)MIN(sent, 0);
}

/* Returns a memory file that holds the body, or a negative errno. */
static int encode_to_file(const struct message *m, size_t size)
{
	if (size > BODY_BYTES_MAX)
		return -E2BIG;
	AUTO_FREE char *bytes = kalloc_raw(size);
	if (!bytes)
		return -ENOMEM;
	message_fields(&(struct codec){ bytes, size }, (struct message *)m);
	int file = host_memfd_create("message");
	ssize_t written = file < 0 ? file : host_pwrite(file, bytes, size, 0, 0);
	if (written == (ssize_t)size)
		return file;
	host_close(file);
	return written < 0 ? (int)written : -EFBIG;
}

int message_send(int socket, const struct message *m, int flags)
{
	struct packet packet = { { MAGIC, PROTOCOL_VERSION, m->type, m->wants_reply, m->result } };
	struct codec encoder = { packet.body, sizeof packet.body };
	int fds[FDS_MAX] = { m->fd };
	message_fields(&encoder, (struct message *)m);
	if (encoder.size <= encoder.room)
		return send_packet(socket, &packet, encoder.size, fds, m->has_fd, flags);

	int file = fds[m->has_fd] = encode_to_file(m, encoder.size);
	if (file < 0)
		return file;
	packet.header.file_size = encoder.size;
	int err = send_packet(socket, &packet, 0, fds, m->has_fd + 1, flags);
	host_close(file);
	return err;
}

/* Returns the packet's size, and has as many descriptors as *fd_count says, also if it is too large. */
static ssize_t receive_packet(int socket, struct packet *packet, int fds[FDS_MAX], size_t *fd_count,
			      int flags)
{
	union rights rights;
	struct msghdr parts = { .msg_iov = &(struct iovec){ packet, sizeof *packet },
				.msg_iovlen = 1,
				.msg_control = &rights,
				.msg_controllen = sizeof rights };
	ssize_t size = receive_with_rights(socket, &parts, fds, fd_count, flags);
	return size >= 0 && parts.msg_flags & MSG_TRUNC ? -EBADMSG : size;
}

static int check_header(const struct header *header, ssize_t packet_size)
{
	if (packet_size <= 0)
		return (int)packet_size ?: -EPIPE;
	if ((size_t)packet_size < sizeof *header || header->magic != MAGIC)
		return -EBADMSG;
	if (header->version != PROTOCOL_VERSION)
		return -EPROTO;
	return header->type < MESSAGE_TYPE_COUNT ? 0 : -EBADMSG;
}

/* Puts the body where decoded strings can point into it. `file` holds it, unless that is -1. */
static int store_body(struct codec *decoder, int file, size_t file_size)
{
	size_t size = file_size ?: decoder->in.left;
	if (file_size && file < 0) /* the descriptor has been dropped */
		return -EMFILE;
	void *bytes = size <= BODY_BYTES_MAX ? codec_storage_add(decoder->storage, size) : NULL;
	if (!bytes)
		return -ENOMEM;
	if (!file_size)
		memcpy(bytes, decoder->in.next, size);
	else if (host_pread(file, bytes, size, 0, 0) != (ssize_t)size)
		return -EBADMSG;
	decoder->in = reader_over(bytes, size);
	return 0;
}

static int decode(const struct packet *packet, size_t size, int file, struct list *storage, struct message *m)
{
	const struct header *header = &packet->header;
	struct codec decoder = { .in = reader_over(packet->body, size - sizeof *header), .storage = storage };
	*m = (struct message){ header->type, header->wants_reply, .fd = -1, .result = header->result };
	if (!storage && header->file_size)
		return -EBADMSG;
	int err = storage ? store_body(&decoder, file, header->file_size) : 0;
	if (err)
		return err;
	message_fields(&decoder, m);
	return decoder.failed || decoder.in.left ? -EBADMSG : 0;
}

static int receive(int socket, struct message *m, int flags, struct list *storage)
{
	struct packet packet;
	int fds[FDS_MAX];
	size_t count = 0;
	ssize_t size = receive_packet(socket, &packet, fds, &count, flags);
	int err = check_header(&packet.header, size);
	bool has_file = !err && count && packet.header.file_size;
	if (!err)
		err = decode(&packet, size, has_file ? fds[count - 1] : -1, storage, m);
	m->has_fd = !err && count > has_file;
	if (m->has_fd)
		m->fd = fds[0];
	for (size_t i = m->has_fd; i < count; i++)
		host_close(fds[i]);
	return err;
}

int message_receive(int socket, struct message *m, int flags)
{
	return receive(socket, m, flags, NULL);
}

int message_receive_request(int socket, struct message *m, struct list *storage)
{
	return receive(socket, m, MSG_DONTWAIT, storage);
}

void message_close(struct message *m)
{
	if (m->has_fd)
		host_close(m->fd);
	m->has_fd = false;
}

struct message message_of_failure(enum failure_stage stage, int err, const char *what)
{
	struct message m = { MESSAGE_FAILED, .failure = { stage, .error = abs(err) } };
	snprintf(m.failure.what, sizeof m.failure.what, "%s", what);
	return m;
}
