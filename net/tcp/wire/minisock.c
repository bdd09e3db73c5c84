/* The bounded tables of half-open and TIME-WAIT connections, for listen.c and time_wait.c. */
#include "net/tcp/wire/minisock.h"

#include "common/heap.h"

struct minisock *minisock_new(struct minisocks *table, size_t limit, const struct tcp_negotiated *negotiated,
			      void (*fire)(struct timer *timer), uint64_t delay_ns)
{
	while (table->count && table->count >= limit)
		minisock_free(list_first(&table->by_age, struct minisock, link));
	struct minisock *mini = kalloc(sizeof *mini);
	if (!mini)
		return NULL;
	struct wire *wire = negotiated->path.wire;
	*mini = (struct minisock){ table, .timer.fire = fire, .negotiated = *negotiated,
				   .sent_at = wire_now(wire) };
	struct endpoint local = { negotiated->path.from, negotiated->local_port },
			remote = { negotiated->path.to, negotiated->remote_port };
	tree_insert(&table->by_endpoints, &mini->node, endpoints_hash(wire, local, remote));
	list_append(&table->by_age, &mini->link);
	table->count++;
	timer_start(&mini->timer, mini->sent_at + delay_ns);
	return mini;
}

void minisock_free(struct minisock *mini)
{
	if (!mini)
		return;
	timer_stop(&mini->timer);
	tree_remove(&mini->table->by_endpoints, &mini->node);
	list_remove(&mini->link);
	mini->table->count--;
	kfree(mini);
}

/* The hash has 64 bits and a secret key, so it stands for the endpoints. */
struct minisock *minisock_find(const struct minisocks *table, const struct wire *wire, struct endpoint local,
			       struct endpoint remote)
{
	return tree_entry(tree_find(&table->by_endpoints, endpoints_hash(wire, local, remote)),
			  struct minisock, node);
}
