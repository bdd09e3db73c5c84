/* Collects Unix sockets that no process can reach, but that keep each other open by being passed.
 *
 * A socket in flight is alive if it has a reference that does not come from the queue of a socket in
 * flight, or if it is in the queue of one that is alive. The rest are garbage. */
#include "net/unix/unix.h"

/* Collections are amortised: each adds one step to a debt for every object that it visits, and each close
 * takes this many steps off. */
enum { STEPS_PER_CLOSE = 1024 };

typedef void visitor(struct unix_socket *carried);

static void visit_messages(const struct unix_socket *u, visitor *visit)
{
	list_for_each(msg, &u->messages, struct unix_message, link) {
		core.collection_debt++;
		for (size_t i = 0; msg->rights && i < msg->rights->count; i++) {
			struct unix_socket *carried = unix_of_file(msg->rights->files[i]);
			if (carried)
				visit(carried);
		}
	}
}

static void visit_carried(const struct unix_socket *u, visitor *visit)
{
	visit_messages(u, visit);
	list_for_each(unaccepted, &u->accept_queue, struct unix_socket, accept_link)
		visit_messages(unaccepted, visit);
}

static void explain_reference(struct unix_socket *u)
{
	u->outside_count--;
}

static void move_to(struct unix_socket *u, struct list *list)
{
	list_remove(&u->flight_link);
	list_append(list, &u->flight_link);
}

static void mark_reachable(struct unix_socket *u)
{
	if (!u->outside_count++)
		move_to(u, &core.sockets_in_flight);
}

void unix_collect_garbage(void)
{
	struct list *all = &core.sockets_in_flight, candidates = { 0 }, unread = { 0 };
	core.collection_debt = core.files_in_flight;
	list_for_each(u, all, struct unix_socket, flight_link)
		u->outside_count = u->socket.file->refs;
	list_for_each(u, all, struct unix_socket, flight_link)
		visit_carried(u, explain_reference);
	list_for_each_safe(u, all, struct unix_socket, flight_link)
		if (!u->outside_count)
			move_to(u, &candidates);
	list_for_each(u, all, struct unix_socket, flight_link) /* the list grows as this goes along it */
		visit_carried(u, mark_reachable);

	list_for_each_safe(u, &candidates, struct unix_socket, flight_link) {
		move_to(u, all);
		unix_retire(u, &unread);
	}
	unix_messages_discard(&unread);
}

void unix_collect_after_close(void)
{
	if (core.collection_debt > STEPS_PER_CLOSE)
		core.collection_debt -= STEPS_PER_CLOSE;
	else
		unix_collect_garbage();
}
