/* The header of a TCP segment and its options, in host order. */
#pragma once

#include <netinet/tcp.h>

#include "common/buffer.h"
#include "net/link/frame.h"

enum { SEGMENT_OPTIONS_MAX = 40, SACK_BLOCKS_MAX = 4, STAMPS_SIZE = TCPOLEN_TSTAMP_APPA };

struct sack_block {
	uint32_t start, end;
};

struct segment {
	uint16_t from_port, to_port;
	uint32_t seq, ack;
	uint8_t flags; /* TH_ */
	uint16_t window, urgent;

	uint16_t mss; /* or 0 */
	bool has_scale, sack_permitted, has_stamps;
	uint8_t scale;
	uint32_t stamp, echo;
	struct sack_block sacks[SACK_BLOCKS_MAX];
	size_t sack_count; /* one fewer fits beside timestamps */

	struct reader payload; /* of one that has come in */
};

bool segment_parse(struct reader bytes, struct segment *out);
size_t segment_options_size(const struct segment *segment);
void segment_prepend(const struct segment *segment, struct frame *frame);

/* How much of the sequence space it takes. */
static inline uint32_t segment_length(const struct segment *segment)
{
	return segment->payload.left + !!(segment->flags & TH_SYN) + !!(segment->flags & TH_FIN);
}

/* For sequence numbers and timestamps, which wrap. */
static inline bool serial_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}
