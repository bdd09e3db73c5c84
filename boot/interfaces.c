/* Interfaces, as they come and go. */
#include "boot/interfaces.h"

#include "boot/boot.h"
#include "common/heap.h"
#include "net/link/packet_socket.h"

struct cord {
	struct list link;
	uint32_t index;
	struct wire *wire;
};

void wiring_start(struct wiring *wiring, struct net_ns *ns, bool mirrored)
{
	wiring->ns = net_ns_get(ns);
	if (!mirrored)
		return;
	ns->mirrored = true;
	wiring->forwarded = (struct broker){ ns, .interface = ns->loopback,
					     .accepted = { MESSAGE_ACCEPTED, broker_hear_accepted } };
	launcher_listen(&wiring->forwarded.accepted);
}

static struct cord *find_cord(const struct wiring *wiring, uint32_t index)
{
	list_for_each(cord, &wiring->cords, struct cord, link)
		if (cord->index == index)
			return cord;
	return NULL;
}

int wiring_attach(struct wiring *wiring, uint32_t index, const struct wire_config *config, int *packets)
{
	if (find_cord(wiring, index))
		return -EEXIST;
	AUTO_FREE struct cord *cord = kalloc(sizeof *cord);
	struct wire *wire = cord ? packet_socket_open(*packets, false) : NULL;
	if (!wire)
		return -ENOMEM;
	*packets = -1;
	int err = packet_socket_start(wire, wiring->ns, config);
	if (err) {
		packet_socket_stop(wire);
		return err;
	}
	*cord = (struct cord){ .index = index, .wire = wire };
	list_append(&wiring->cords, &steal(cord)->link);
	return 0;
}

int wiring_configure(struct wiring *wiring, uint32_t index, const struct wire_config *config)
{
	const struct cord *cord = find_cord(wiring, index);
	return cord ? wire_configure(cord->wire, config) : -ENODEV;
}

int wiring_detach(struct wiring *wiring, uint32_t index)
{
	AUTO_FREE struct cord *cord = find_cord(wiring, index);
	if (!cord)
		return -ENODEV;
	list_remove(&cord->link);
	packet_socket_stop(cord->wire);
	return 0;
}

void wiring_flush(struct wiring *wiring, struct kernel *k)
{
	list_for_each(cord, &wiring->cords, struct cord, link)
		boot_flush_network(k, NULL, cord->wire);
}
