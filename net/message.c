/* Builds and frees the control messages, passed files and credentials of sendmsg and recvmsg. */
#include "net/message.h"

#include "common/heap.h"

struct rights *rights_new(size_t capacity)
{
	return kalloc(sizeof(struct rights) + capacity * sizeof(struct file *));
}

struct rights *rights_copy(const struct rights *from)
{
	struct rights *copy = rights_new(from->count);
	for (; copy && copy->count < from->count; copy->count++)
		copy->files[copy->count] = file_get(from->files[copy->count]);
	return copy;
}

/* Accepts NULL. May drop the kernel lock. */
static void rights_free(struct rights *rights)
{
	for (size_t i = 0; rights && i < rights->count; i++)
		file_put(rights->files[i]);
	kfree(rights);
}

struct ucred sender_to_guest(const struct caller *viewer, const struct sender *sender)
{
	return (struct ucred){ caller_pid_nr(viewer, sender->pid), uid_to_guest(viewer->cred, sender->uid),
			       gid_to_guest(viewer->cred, sender->gid) };
}

void socket_message_release(struct socket_message *m)
{
	rights_free(steal(m->rights));
	pid_put(steal(m->sender.pid));
	buffer_free(&m->annotations);
}

ssize_t socket_message_fill(struct socket_message *m, const void *datagram, size_t size)
{
	size_t copied = MIN(size, m->size);
	if (copied)
		memcpy(m->data, datagram, copied);
	if (copied < size)
		m->result_flags |= MSG_TRUNC;
	return m->flags & MSG_TRUNC ? size : copied;
}

int control_next(struct reader *r, struct control *out)
{
	struct cmsghdr header;
	if (!reader_copy(r, &header, sizeof header))
		return 0;
	if (header.cmsg_len < sizeof header || !reader_slice(r, header.cmsg_len - sizeof header, &out->data))
		return -EINVAL;
	reader_skip(r, MIN(r->left, CMSG_ALIGN(header.cmsg_len) - header.cmsg_len));
	out->level = header.cmsg_level;
	out->type = header.cmsg_type;
	return 1;
}

void control_append(struct buffer *b, int level, int type, const void *data, size_t size)
{
	struct cmsghdr header = { .cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type };
	buffer_append(b, &header, sizeof header);
	buffer_append(b, data, size);
	buffer_extend(b, CMSG_ALIGN(size) - size);
}
