/* Reassembles IP fragments, for IP input. Each is copied straight to its place in the whole payload, and an
 * overlap drops the packet (RFC 5722). */
#include "net/ip/reassembly.h"

#include "common/heap.h"
#include "net/ip/packet.h"

#define REASSEMBLY_TIMEOUT_NS (30 * NS_PER_SEC)
enum { PAYLOAD_MAX = UINT16_MAX, UNITS_MAX = howmany(PAYLOAD_MAX, FRAGMENT_UNIT) };

struct partial {
	struct wire *wire;
	struct list link;
	struct timer timer;
	ip_t from, to;
	uint32_t id;
	uint8_t protocol;
	bool end_known;
	size_t end, filled;
	uint8_t present[UNITS_MAX / NBBY];
	uint8_t payload[];
};

static struct partial *unlist(struct partial *partial)
{
	timer_stop(&partial->timer);
	list_remove(&partial->link);
	partial->wire->reassembly.count--;
	return partial;
}

static void abandon(struct timer *timer)
{
	struct partial *partial = container_of(timer, struct partial, timer);
	partial->wire->interface->received.drops++;
	kfree(unlist(partial));
}

static struct partial *find_or_start(const struct ip_packet *packet)
{
	struct reassembly *all = &packet->wire->reassembly;
	list_for_each(partial, &all->partials, struct partial, link)
		if (partial->id == packet->fragment.id && ip_equal(partial->from, packet->from) &&
		    ip_equal(partial->to, packet->to) &&
		    (!ip_is_v4(packet->to) || partial->protocol == packet->protocol))
			return partial;
	if (all->count == REASSEMBLIES_MAX)
		abandon(&list_first(&all->partials, struct partial, link)->timer);
	struct partial *partial = kalloc_raw(sizeof *partial + PAYLOAD_MAX);
	if (!partial)
		return NULL;
	*partial = (struct partial){ .wire = packet->wire,
				     .timer.fire = abandon,
				     .from = packet->from,
				     .to = packet->to,
				     .id = packet->fragment.id,
				     .protocol = packet->protocol };
	timer_start(&partial->timer, wire_now(packet->wire) + REASSEMBLY_TIMEOUT_NS);
	list_append(&all->partials, &partial->link);
	all->count++;
	return partial;
}

/* Returns 0, -EALREADY for a repeat, or -EBADMSG if it contradicts the others. */
static int place(struct partial *partial, const struct ip_packet *packet)
{
	size_t start = packet->fragment.offset, end = start + packet->payload.left;
	if ((partial->end_known && end > partial->end) || (!packet->fragment.more && end < partial->end))
		return -EBADMSG;
	size_t first = start / FRAGMENT_UNIT, past = howmany(end, FRAGMENT_UNIT), repeated = 0;
	for (size_t unit = first; unit < past; unit++) {
		repeated += !!isset(partial->present, unit);
		setbit(partial->present, unit);
	}
	if (repeated)
		return repeated == past - first ? -EALREADY : -EBADMSG;
	memcpy(partial->payload + start, packet->payload.next, packet->payload.left);
	partial->filled += packet->payload.left;
	partial->end = MAX(partial->end, end);
	partial->end_known |= !packet->fragment.more;
	if (!start)
		partial->protocol = packet->protocol;
	return 0;
}

int reassembly_add(struct ip_packet *packet, void **storage)
{
	size_t size = packet->payload.left;
	if (!size || packet->fragment.offset + size > PAYLOAD_MAX ||
	    (packet->fragment.more && size % FRAGMENT_UNIT))
		return -EBADMSG;
	struct partial *partial = find_or_start(packet);
	int err = partial ? place(partial, packet) : -ENOMEM;
	if (err == -EBADMSG)
		kfree(unlist(partial));
	if (err || !partial->end_known || partial->filled < partial->end)
		return err;
	*storage = unlist(partial);
	packet->protocol = partial->protocol;
	packet->payload = reader_over(partial->payload, partial->end);
	packet->whole = reader_over(NULL, 0);
	packet->checksum_trusted = false;
	packet->segment_size = 0;
	return 0;
}
