/* Parses and writes TCP headers and their options, for TCP input and output. */
#include "net/tcp/wire/segment.h"

#include <endian.h>

enum { WORD = 4, OPTION_HEAD = 2 };

static uint32_t take_word(struct reader *r)
{
	uint32_t word = 0;
	reader_copy(r, &word, sizeof word);
	return be32toh(word);
}

/* As in Linux, an option of the wrong size is passed over like an unknown one. */
static void take_option(uint8_t kind, struct reader value, struct segment *out)
{
	size_t size = OPTION_HEAD + value.left;
	if (kind == TCPOPT_MAXSEG && size == TCPOLEN_MAXSEG) {
		reader_copy(&value, &out->mss, sizeof out->mss);
		out->mss = be16toh(out->mss);
	} else if (kind == TCPOPT_WINDOW && size == TCPOLEN_WINDOW) {
		out->has_scale = reader_copy(&value, &out->scale, sizeof out->scale);
	} else if (kind == TCPOPT_SACK_PERMITTED && size == TCPOLEN_SACK_PERMITTED) {
		out->sack_permitted = true;
	} else if (kind == TCPOPT_TIMESTAMP && size == TCPOLEN_TIMESTAMP) {
		out->has_stamps = true;
		out->stamp = take_word(&value);
		out->echo = take_word(&value);
	} else if (kind == TCPOPT_SACK && value.left % sizeof(struct sack_block) == 0) {
		for (; value.left && out->sack_count < SACK_BLOCKS_MAX; out->sack_count++) {
			out->sacks[out->sack_count].start = take_word(&value);
			out->sacks[out->sack_count].end = take_word(&value);
		}
	}
}

bool segment_parse(struct reader bytes, struct segment *out)
{
	struct tcphdr header;
	struct reader options, value;
	if (!reader_copy(&bytes, &header, sizeof header) || header.th_off < sizeof header / WORD ||
	    !reader_slice(&bytes, header.th_off * WORD - sizeof header, &options))
		return false;
	*out = (struct segment){
		.from_port = be16toh(header.th_sport),
		.to_port = be16toh(header.th_dport),
		.seq = be32toh(header.th_seq),
		.ack = be32toh(header.th_ack),
		.flags = header.th_flags,
		.window = be16toh(header.th_win),
		.urgent = be16toh(header.th_urp),
		.payload = bytes,
	};
	for (uint8_t kind, size; reader_copy(&options, &kind, sizeof kind) && kind != TCPOPT_EOL;) {
		if (kind == TCPOPT_NOP)
			continue;
		if (!reader_copy(&options, &size, sizeof size) || size < OPTION_HEAD ||
		    !reader_slice(&options, size - OPTION_HEAD, &value))
			return false;
		take_option(kind, value, out);
	}
	return out->from_port && out->to_port;
}

/* Each option is padded in front to whole words. */
struct options {
	uint32_t words[SEGMENT_OPTIONS_MAX / WORD];
	size_t count;
};

static void put_word(struct options *options, uint32_t word)
{
	assert(options->count < ARRAY_SIZE(options->words));
	options->words[options->count++] = htobe32(word);
}

static void put_head(struct options *options, uint8_t kind, uint8_t size)
{
	put_word(options, TCPOPT_NOP << 24 | TCPOPT_NOP << 16 | kind << 8 | size);
}

static struct options options_of(const struct segment *segment)
{
	struct options options = { 0 };
	if (segment->mss)
		put_word(&options, TCPOPT_MAXSEG << 24 | TCPOLEN_MAXSEG << 16 | segment->mss);
	if (segment->has_scale)
		put_word(&options,
			 TCPOPT_NOP << 24 | TCPOPT_WINDOW << 16 | TCPOLEN_WINDOW << 8 | segment->scale);
	if (segment->sack_permitted)
		put_head(&options, TCPOPT_SACK_PERMITTED, TCPOLEN_SACK_PERMITTED);
	if (segment->has_stamps) {
		put_head(&options, TCPOPT_TIMESTAMP, TCPOLEN_TIMESTAMP);
		put_word(&options, segment->stamp);
		put_word(&options, segment->echo);
	}
	if (segment->sack_count)
		put_head(&options, TCPOPT_SACK,
			 OPTION_HEAD + segment->sack_count * sizeof(struct sack_block));
	for (size_t i = 0; i < segment->sack_count; i++) {
		put_word(&options, segment->sacks[i].start);
		put_word(&options, segment->sacks[i].end);
	}
	return options;
}

size_t segment_options_size(const struct segment *segment)
{
	return options_of(segment).count * WORD;
}

void segment_prepend(const struct segment *segment, struct frame *frame)
{
	struct options options = options_of(segment);
	struct tcphdr header = {
		.th_sport = htobe16(segment->from_port),
		.th_dport = htobe16(segment->to_port),
		.th_seq = htobe32(segment->seq),
		.th_ack = htobe32(segment->ack),
		.th_off = sizeof header / WORD + options.count,
		.th_flags = segment->flags,
		.th_win = htobe16(segment->window),
		.th_urp = htobe16(segment->urgent),
	};
	frame_prepend(frame, options.words, options.count * WORD);
	frame_prepend(frame, &header, sizeof header);
}
