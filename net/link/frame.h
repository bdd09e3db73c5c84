/* An Ethernet frame that is being built for sending. Each layer puts its header in front, and the payload is
 * borrowed. */
#pragma once

#include <linux/virtio_net.h>
#include <sys/uio.h>

#include "common/types.h"

enum { FRAME_HEAD_MAX = 128, FRAME_PIECES_MAX = 8 };

/* Zeroed, it is empty. */
struct frame {
	struct virtio_net_hdr
		offload;	      /* what is left for the device: a checksum, or cutting it in segments */
	uint8_t head[FRAME_HEAD_MAX]; /* filled from the end */
	size_t head_size;
	struct iovec pieces[FRAME_PIECES_MAX];
	size_t piece_count;
	size_t size; /* of all of it */
};

static inline uint8_t *frame_head(struct frame *frame)
{
	return frame->head + FRAME_HEAD_MAX - frame->head_size;
}

static inline void frame_prepend(struct frame *frame, const void *header, size_t size)
{
	assert(size <= FRAME_HEAD_MAX - frame->head_size);
	frame->head_size += size;
	frame->size += size;
	memcpy(frame_head(frame), header, size);
	if (frame->offload.flags & VIRTIO_NET_HDR_F_NEEDS_CSUM) {
		frame->offload.csum_start += size;
		frame->offload.hdr_len += size;
	}
}

static inline void frame_borrow(struct frame *frame, const void *data, size_t size)
{
	assert(frame->piece_count < FRAME_PIECES_MAX);
	if (size)
		frame->pieces[frame->piece_count++] = (struct iovec){ (void *)data, size };
	frame->size += size;
}

/* Copies its frame->size bytes. */
static inline void frame_flatten(struct frame *frame, void *out)
{
	out = mempcpy(out, frame_head(frame), frame->head_size);
	for (size_t i = 0; i < frame->piece_count; i++)
		out = mempcpy(out, frame->pieces[i].iov_base, frame->pieces[i].iov_len);
}
