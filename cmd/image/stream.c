/* Decompresses with libarchive. The format is told by the bytes, as engines do, since media types are often
 * wrong. */
#include "cmd/image/stream.h"

#include "cmd/image/job.h"
#include "host/error.h"
#include "hostfilter/host.h"

int archive_failed(struct archive *archive)
{
	return error_set("the archive is damaged: %s", archive_error_string(archive) ?: "it ends too soon");
}

int store_failed(int err)
{
	if (err == -ENOSPC || err == -EDQUOT)
		return error_set("cannot write to the image store: %s; free some space, as with sentry-image "
				 "prune, or set XDG_DATA_HOME to another disk",
				 strerror(-err));
	return err < 0 ? error_set("cannot write to the image store: %s", strerror(-err)) : 0;
}

static la_ssize_t read_input(struct archive *decoder, void *stream, const void **bytes)
{
	struct stream *s = stream;
	off_t at = s->input.at < 0 ? -1 : s->input.at + (off_t)s->taken;
	ssize_t got =
		host_pread(s->input.fd, s->block, MIN(sizeof s->block, s->input.size - s->taken), at, 0);
	if (got < 0) {
		archive_set_error(decoder, (int)-got, "%s", strerror((int)-got));
		return ARCHIVE_FATAL;
	}
	s->taken += got;
	job_set_progress(s->taken);
	*bytes = s->block;
	return got;
}

bool stream_open(struct stream *s)
{
	s->decoder = must_have(archive_read_new());
	archive_read_support_filter_gzip(s->decoder);
	archive_read_support_filter_zstd(s->decoder);
	archive_read_support_format_raw(s->decoder);
	archive_read_support_format_empty(s->decoder);
	struct archive_entry *entry;
	if (archive_read_open(s->decoder, s, NULL, read_input, NULL))
		return false;
	int status = archive_read_next_header(s->decoder, &entry);
	s->ended = status == ARCHIVE_EOF;
	return status >= 0;
}

ssize_t stream_read(struct stream *s, void *to, size_t size)
{
	la_ssize_t got = s->ended ? 0 : archive_read_data(s->decoder, to, size);
	s->ended = (size_t)got < size;
	return MAX(got, -1);
}
