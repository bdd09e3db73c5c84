/* Decompresses straight into the caller's buffer. The format is told by the bytes, as engines do, since media
 * types are often wrong. The formats' own checksums are skipped: an image's digests cover the same bytes. */
#include "cmd/image/stream.h"

#define ZSTD_STATIC_LINKING_ONLY /* for the name of one parameter */
#include <zlib.h>
#include <zstd.h>

#include "cmd/image/job.h"
#include "host/error.h"
#include "hostfilter/host.h"

#define CUT_SHORT "it ends too soon"

enum { MAGIC_BYTES = 4, GZIP_WINDOW_BITS = MAX_WBITS + 16 };

static const unsigned char gzip_magic[] = { 0x1f, 0x8b, Z_DEFLATED };

static int damaged(const char *why)
{
	return error_set("the archive is damaged: %s", why);
}

int archive_failed(struct archive *archive)
{
	return damaged(archive_error_string(archive) ?: CUT_SHORT);
}

int stream_failed(const struct stream *s)
{
	return damaged(s->failure ?: CUT_SHORT);
}

int store_failed(int err)
{
	if (err == -ENOSPC || err == -EDQUOT)
		return error_set("cannot write to the image store: %s; free some space, as with sentry-image "
				 "prune, or set XDG_DATA_HOME to another disk",
				 strerror(-err));
	return err < 0 ? error_set("cannot write to the image store: %s", strerror(-err)) : 0;
}

static int fail(struct stream *s, const char *why)
{
	s->failure = why;
	return -1;
}

static ssize_t read_input(struct stream *s, void *to, size_t size)
{
	off_t at = s->input.at < 0 ? -1 : s->input.at + (off_t)s->taken;
	ssize_t got = host_pread(s->input.fd, to, MIN(size, s->input.size - s->taken), at, 0);
	if (got < 0)
		return fail(s, strerrordesc_np((int)-got));
	s->taken += got;
	job_set_progress(s->taken);
	return got;
}

/* Makes the block hold `wanted` unused bytes, unless the input ends first. Returns how many it has, or -1. */
static ssize_t fill_block(struct stream *s, size_t wanted)
{
	while (s->block_size - s->block_used < wanted) {
		s->block_size -= s->block_used;
		memmove(s->block, s->block + s->block_used, s->block_size);
		s->block_used = 0;
		ssize_t got = read_input(s, s->block + s->block_size, sizeof s->block - s->block_size);
		if (got < 0)
			return -1;
		if (!got)
			break;
		s->block_size += got;
	}
	return (ssize_t)(s->block_size - s->block_used);
}

static bool gzip_is_next(const struct stream *s)
{
	return s->block_size - s->block_used >= sizeof gzip_magic &&
	       !memcmp(s->block + s->block_used, gzip_magic, sizeof gzip_magic);
}

static int choose_format(struct stream *s)
{
	uint32_t magic = 0;
	if (fill_block(s, MAGIC_BYTES) < 0)
		return -1;
	memcpy(&magic, s->block, MIN(sizeof magic, s->block_size));
	s->format = STREAM_PLAIN;
	if (magic == ZSTD_MAGICNUMBER || (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START) {
		s->format = STREAM_ZSTD;
		s->zstd = must_have(ZSTD_createDCtx());
		ZSTD_DCtx_setParameter(s->zstd, ZSTD_d_forceIgnoreChecksum, ZSTD_d_ignoreChecksum);
	} else if (gzip_is_next(s)) {
		s->format = STREAM_GZIP;
		s->gzip = must_have(calloc(1, sizeof *s->gzip));
		must_have(inflateInit2(s->gzip, GZIP_WINDOW_BITS) == Z_OK ? s->gzip : NULL);
		inflateValidate(s->gzip, false);
	}
	return 0;
}

/* Each of the next three gives some bytes, or none if it has only used up input; or -1. */

static ssize_t read_plain(struct stream *s, void *to, size_t size)
{
	size_t kept = MIN(size, s->block_size - s->block_used);
	memcpy(to, s->block + s->block_used, kept);
	s->block_used += kept;
	ssize_t got = kept ? (ssize_t)kept : read_input(s, to, size);
	s->ended = !got;
	return got;
}

/* As gzip does, it goes on to a further member, and ignores anything else after one. */
static ssize_t read_gzip(struct stream *s, void *to, size_t size)
{
	ssize_t unused = fill_block(s, s->in_frame ? 1 : sizeof gzip_magic);
	if (unused < 0)
		return -1;
	s->ended = !s->in_frame && !gzip_is_next(s);
	if (s->ended)
		return 0;
	if (!s->in_frame)
		inflateReset(s->gzip);
	z_stream *z = s->gzip;
	z->next_in = s->block + s->block_used;
	z->avail_in = unused;
	z->next_out = to;
	z->avail_out = size;
	int status = inflate(z, Z_NO_FLUSH);
	if (status != Z_OK && status != Z_STREAM_END)
		return fail(s, z->msg);
	s->in_frame = status == Z_OK;
	s->block_used += unused - z->avail_in;
	return (ssize_t)(size - z->avail_out);
}

static ssize_t read_zstd(struct stream *s, void *to, size_t size)
{
	ssize_t unused = fill_block(s, 1);
	if (unused < 0)
		return -1;
	s->ended = !unused && !s->in_frame;
	if (s->ended)
		return 0;
	ZSTD_inBuffer in = { s->block, s->block_size, s->block_used };
	ZSTD_outBuffer out = { to, size };
	size_t status = ZSTD_decompressStream(s->zstd, &out, &in);
	if (ZSTD_isError(status))
		return fail(s, ZSTD_getErrorName(status));
	s->in_frame = status;
	s->block_used = in.pos;
	return !unused && !out.pos && s->in_frame ? fail(s, CUT_SHORT) : (ssize_t)out.pos;
}

ssize_t stream_read(struct stream *s, void *to, size_t size)
{
	static ssize_t (*const readers[])(struct stream *, void *, size_t) = {
		[STREAM_PLAIN] = read_plain, [STREAM_GZIP] = read_gzip, [STREAM_ZSTD] = read_zstd
	};
	if (!s->format && choose_format(s))
		return -1;
	size_t done = 0;
	while (done < size && !s->ended) {
		ssize_t got = readers[s->format](s, (char *)to + done, size - done);
		if (got < 0)
			return -1;
		done += got;
	}
	return (ssize_t)done;
}

void stream_close(struct stream *s)
{
	ZSTD_freeDCtx(s->zstd);
	if (s->gzip)
		inflateEnd(s->gzip);
	free(s->gzip);
}
