/* Letters in the queues of Unix sockets: what they cost their senders, and the files that they carry. */
#include "net/unix/unix.h"

#include "common/heap.h"

enum { LETTER_OVERHEAD = 767 }; /* as many one-byte writes fit as in Linux */

struct unix_socket *unix_of_file(const struct file *f)
{
	struct socket *s = socket_of(f);
	return s && s->family == AF_UNIX ? unix_of(s) : NULL;
}

bool unix_writable(const struct unix_socket *u)
{
	return u->socket.state != TCP_LISTEN && u->sent_cost * 4 <= (size_t)u->socket.options.send_buffer;
}

static void take_off(const struct rights *rights)
{
	for (size_t i = 0; rights && i < rights->count; i++) {
		struct unix_socket *u = unix_of_file(rights->files[i]);
		core.files_in_flight++;
		if (u && !u->in_flight++)
			list_append(&core.sockets_in_flight, &u->flight_link);
	}
}

struct rights *letter_take_rights(struct letter *letter)
{
	for (size_t i = 0; letter->rights && i < letter->rights->count; i++) {
		struct unix_socket *u = unix_of_file(letter->rights->files[i]);
		core.files_in_flight--;
		if (u && !--u->in_flight)
			list_remove(&u->flight_link);
	}
	return steal(letter->rights);
}

/* Credentials go along only if either side may turn out to want them. */
static struct sender sender_for(struct caller *c, const struct socket *from, const struct socket *to,
				const struct socket_message *m)
{
	if (m->sender.pid)
		return (struct sender){ pid_get(m->sender.pid), m->sender.uid, m->sender.gid };
	if (from->options.pass_credentials || to->options.pass_credentials || !to->file)
		return (struct sender){ pid_get(c->pid), c->cred->uid.real, c->cred->gid.real };
	return (struct sender){ NULL, ID_NONE, ID_NONE };
}

struct letter *letter_post(struct caller *c, struct unix_socket *from, struct unix_socket *to,
			   struct socket_message *m, struct reader data)
{
	struct letter *letter = kalloc_raw(sizeof *letter + data.left);
	if (!letter)
		return NULL;
	*letter = (struct letter){
		.from = unix_of(socket_get(&from->socket)),
		.sender = sender_for(c, &from->socket, &to->socket, m),
		.rights = steal(m->rights),
		.realtime_ns = to->socket.options.timestamp ? clock_now(CLOCK_REALTIME) : 0,
		.size = data.left,
	};
	reader_copy(&data, letter->bytes, letter->size);
	take_off(letter->rights);
	from->sent_cost += letter->size + LETTER_OVERHEAD;
	list_append(&to->letters, &letter->link);
	to->socket.queued++;
	socket_wake(&to->socket, POLL_READABLE);
	return letter;
}

static void letter_free(struct letter *letter)
{
	struct unix_socket *from = letter->from;
	from->sent_cost -= letter->size + LETTER_OVERHEAD;
	if (unix_writable(from))
		socket_wake(&from->socket, POLL_WRITABLE);
	socket_put(&from->socket);
	pid_put(letter->sender.pid);
	list_remove(&letter->link);
	kfree(letter);
}

void letter_remove(struct unix_socket *owner, struct letter *letter)
{
	assert(!letter->rights);
	if (owner->urgent == letter)
		owner->urgent = NULL;
	letter_free(letter);
	owner->socket.queued--;
	wait_wake(&owner->room_waiters, 0);
}

void letters_take_all(struct unix_socket *owner, struct list *out)
{
	list_for_each_safe(letter, &owner->letters, struct letter, link) {
		list_remove(&letter->link);
		list_append(out, &letter->link);
	}
	owner->socket.queued = 0;
	owner->urgent = NULL;
	wait_wake(&owner->room_waiters, 0);
}

/* A socket that is about to lose its last reference is retired first: its letters join this list, and so
 * its close has nothing to recurse into. */
void letters_discard(struct list *letters)
{
	for (struct letter *letter; (letter = list_first(letters, struct letter, link));) {
		AUTO_FREE struct rights *rights = letter_take_rights(letter);
		letter_free(letter);
		for (size_t i = 0; rights && i < rights->count; i++) {
			struct unix_socket *u = unix_of_file(rights->files[i]);
			if (u && rights->files[i]->refs == 1 && !u->closed)
				unix_retire(u, letters);
			file_put(rights->files[i]);
		}
	}
}
