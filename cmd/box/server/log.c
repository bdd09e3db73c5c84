/* Keeps output as a list of pieces, each from one stream, and drops the oldest. */
#include "cmd/box/server/log.h"

#include "common/protocol/box.h"
#include "host/alloc.h"

/* A command that changes streams with every byte keeps less, and so cannot take much more memory. */
enum { MERGED_BYTES_MAX = 16 << 10, PIECES_MAX = 16384 };

struct piece {
	struct list link;
	int stream;
	uint64_t start, end;
	char bytes[];
};

static struct piece *oldest(const struct log *log)
{
	return list_first(&log->pieces, struct piece, link);
}

static void drop_oldest(struct log *log)
{
	struct piece *piece = oldest(log);
	log->start = MAX(log->start, piece->end);
	log->piece_count--;
	list_remove(&piece->link);
	free(piece);
}

void log_append(struct log *log, int stream, struct reader bytes)
{
	struct piece *last = list_last(&log->pieces, struct piece, link);
	bool merges = last && last->stream == stream && last->end - last->start < MERGED_BYTES_MAX;
	size_t held = merges ? last->end - last->start : 0;
	if (merges)
		list_remove(&last->link);
	struct piece *piece = must_have(realloc(merges ? last : NULL, sizeof *piece + held + bytes.left));
	*piece = (struct piece){ .stream = stream, .start = log->end - held, .end = log->end + bytes.left };
	memcpy(piece->bytes + held, bytes.next, bytes.left);
	list_append(&log->pieces, &piece->link);
	log->piece_count += !merges;
	log->end = piece->end;
	log->start = MAX(log->start, log->end - MIN(log->end, LOG_BYTES_MAX));
	while (log->piece_count > PIECES_MAX || (log->piece_count && oldest(log)->end <= log->start))
		drop_oldest(log);
}

void log_clear(struct log *log)
{
	while (log->piece_count)
		drop_oldest(log);
}

void log_export(const struct log *log, struct buffer *out)
{
	list_for_each(piece, &log->pieces, struct piece, link) {
		uint64_t from = MAX(log->start, piece->start);
		struct saved_output output = { piece->stream, piece->end - from };
		buffer_append(out, &output, sizeof output);
		buffer_append(out, piece->bytes + (from - piece->start), output.size);
	}
}

json_t *log_read(const struct log *log, uint64_t cursor)
{
	json_t *output = json_array();
	list_for_each(piece, &log->pieces, struct piece, link) {
		uint64_t from = MAX(MAX(cursor, log->start), piece->start);
		if (from >= piece->end)
			continue;
		struct reader bytes = reader_over(piece->bytes + (from - piece->start), piece->end - from);
		json_array_append_new(output, json_pack("{ss so}", "stream", stream_name(piece->stream),
							"data", data_encode(bytes)));
	}
	return json_pack("{so sI sI}", "output", output, "cursor", (json_int_t)log->end, "dropped",
			 (json_int_t)(log->start - MIN(log->start, cursor)));
}
