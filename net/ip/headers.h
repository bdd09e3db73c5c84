/* The headers of a packet that never had any, as on loopback. Filters and timestamps of sends show them. */
#pragma once

#include "base/bpf.h"
#include "net/interface.h"
#include "net/link/frame.h"

/* Gives the view that a filter has of `datagram`, with `transport` as the header before its payload. The IP
 * header is built in `storage`, which must be zeroed. */
struct bpf_packet headers_make_up(const struct ip_datagram *datagram, struct reader transport,
				  struct frame *storage);

/* Appends the whole packet, after an Ethernet header with no addresses. */
void headers_append_frame(const struct bpf_packet *packet, struct buffer *out);
