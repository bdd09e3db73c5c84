/* The receive queues of Unix sockets: charges each message to its sender, and counts passed files. */
#include "net/unix/unix.h"

#include "common/heap.h"

enum { MESSAGE_OVERHEAD = 767 }; /* as many one-byte writes fit as in Linux */

struct unix_socket *unix_of_file(const struct file *f)
{
	struct socket *s = socket_of(f);
	return s && s->family == AF_UNIX ? unix_of(s) : NULL;
}

bool unix_writable(const struct unix_socket *u)
{
	return u->socket.state != TCP_LISTEN && u->sent_cost * 4 <= (size_t)u->socket.options.send_buffer;
}

static void count_in_flight(const struct rights *rights)
{
	for (size_t i = 0; rights && i < rights->count; i++) {
		struct unix_socket *u = unix_of_file(rights->files[i]);
		core.files_in_flight++;
		if (u && !u->in_flight++)
			list_append(&core.sockets_in_flight, &u->flight_link);
	}
}

struct rights *unix_message_take_rights(struct unix_message *msg)
{
	for (size_t i = 0; msg->rights && i < msg->rights->count; i++) {
		struct unix_socket *u = unix_of_file(msg->rights->files[i]);
		core.files_in_flight--;
		if (u && !--u->in_flight)
			list_remove(&u->flight_link);
	}
	return steal(msg->rights);
}

/* Credentials go along only if either side may turn out to want them. */
static struct sender sender_for(struct caller *c, const struct socket *from, const struct socket *to,
				const struct socket_message *m)
{
	if (m->sender.pid)
		return (struct sender){ pid_get(m->sender.pid), m->sender.uid, m->sender.gid };
	if (socket_wants_sender(from) || socket_wants_sender(to) || !to->file)
		return (struct sender){ pid_get(c->pid), c->cred->uid.real, c->cred->gid.real };
	return (struct sender){ NULL, ID_NONE, ID_NONE };
}

struct unix_message *unix_message_enqueue(struct caller *c, struct unix_socket *from, struct unix_socket *to,
					  struct socket_message *m, struct reader data)
{
	struct unix_message *msg = kalloc_raw(sizeof *msg + data.left);
	if (!msg)
		return NULL;
	*msg = (struct unix_message){
		.from = unix_of(socket_get(&from->socket)),
		.sender = sender_for(c, &from->socket, &to->socket, m),
		.rights = steal(m->rights),
		.realtime_ns = to->socket.options.timestamp ? clock_now(CLOCK_REALTIME) : 0,
		.size = data.left,
	};
	reader_copy(&data, msg->bytes, msg->size);
	count_in_flight(msg->rights);
	from->sent_cost += msg->size + MESSAGE_OVERHEAD;
	list_append(&to->messages, &msg->link);
	to->socket.queued++;
	socket_wake(&to->socket, POLL_READABLE);
	return msg;
}

static void unix_message_free(struct unix_message *msg)
{
	struct unix_socket *from = msg->from;
	from->sent_cost -= msg->size + MESSAGE_OVERHEAD;
	if (unix_writable(from))
		socket_wake(&from->socket, POLL_WRITABLE);
	socket_put(&from->socket);
	pid_put(msg->sender.pid);
	list_remove(&msg->link);
	kfree(msg);
}

void unix_message_remove(struct unix_socket *owner, struct unix_message *msg)
{
	assert(!msg->rights);
	if (owner->urgent == msg)
		owner->urgent = NULL;
	unix_message_free(msg);
	owner->socket.queued--;
	wait_wake(&owner->room_waiters, 0);
}

void unix_messages_take_all(struct unix_socket *owner, struct list *out)
{
	list_for_each_safe(msg, &owner->messages, struct unix_message, link) {
		list_remove(&msg->link);
		list_append(out, &msg->link);
	}
	owner->socket.queued = 0;
	owner->urgent = NULL;
	wait_wake(&owner->room_waiters, 0);
}

/* A socket that is about to lose its last reference is retired first: its messages join this list, and so
 * its close has nothing to recurse into. */
void unix_messages_discard(struct list *messages)
{
	for (struct unix_message *msg; (msg = list_first(messages, struct unix_message, link));) {
		AUTO_FREE struct rights *rights = unix_message_take_rights(msg);
		unix_message_free(msg);
		for (size_t i = 0; rights && i < rights->count; i++) {
			struct unix_socket *u = unix_of_file(rights->files[i]);
			if (u && rights->files[i]->refs == 1 && !u->closed)
				unix_retire(u, messages);
			file_put(rights->files[i]);
		}
	}
}
