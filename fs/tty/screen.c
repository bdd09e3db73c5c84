/* Writes the guest's output to the caller's terminal through the escape filter. The terminal may take any
 * part of what the filter makes, and the guest is told how much of its own bytes that stands for, so no more
 * than the end of one sequence ever waits here. */
#include "fs/tty/screen.h"

#include "common/heap.h"
#include "fs/tty/escapes.h"

enum { CHUNK_BYTES = 4096, WAITING_QUERIES_MAX = 4 };

struct screen {
	struct host_stream *stream;
	const struct screen_ops *ops;
	struct mutex writing;
	struct escape_filter filter, saved; /* now, and before the write that is under way */
	char output[CHUNK_BYTES + ESCAPE_OUTPUT_MAX];
	const char *unsent; /* the end of a sequence, which goes before anything else */
	size_t unsent_size;
	struct watch room;
	const char *queries[WAITING_QUERIES_MAX];
	size_t query_count;
	bool has_asked;
	enum escape_state input_state;
};

bool screen_is_behind(const struct screen *screen)
{
	return screen->unsent_size;
}

/* Keeps the kernel lock. If the terminal has failed, so will the next write. */
static void catch_up(struct screen *screen)
{
	if (!screen_is_behind(screen))
		return;
	ssize_t written = -EAGAIN;
	if (host_stream_poll(screen->stream) & (POLLOUT | POLLHUP | POLLERR))
		written = host_pwrite(screen->room.fd, screen->unsent, screen->unsent_size, -1, 0);
	if (written >= 0) {
		screen->unsent += written;
		screen->unsent_size -= written;
	} else if (written != -EAGAIN) {
		screen->unsent_size = 0;
	}
	if (screen_is_behind(screen))
		watch_arm(&screen->room, POLLOUT);
	else
		wait_wake(screen->stream->waiters, 0);
}

static void on_room(struct watch *room, uint32_t events)
{
	catch_up(container_of(room, struct screen, room));
}

static void send_later(struct screen *screen, const char *bytes, size_t size)
{
	screen->unsent = bytes;
	screen->unsent_size = size;
	if (screen_is_behind(screen))
		watch_arm(&screen->room, POLLOUT);
}

/* Filters from the saved state, up to a query or until `enough` bytes are made. Returns how many it took. */
static size_t filter(struct screen *screen, const uint8_t *bytes, size_t size, size_t enough, size_t *made)
{
	size_t taken = 0;
	screen->filter = screen->saved;
	screen->filter.query = NULL;
	*made = 0;
	while (taken < size && *made < enough && !screen->filter.query)
		*made += escape_filter_put(&screen->filter, bytes[taken++], screen->output + *made);
	return taken;
}

/* A query goes out whole and at once, or not at all: its permission holds only for the present settings.
 * Returns 0, -EAGAIN, or -EPERM if it has no permission. */
static int send_query(struct screen *screen, const char *query)
{
	if (screen_is_behind(screen))
		return -EAGAIN;
	if (!screen->ops->expect_answer(screen->stream))
		return -EPERM;
	screen->has_asked = true;
	ssize_t written = host_stream_write(screen->stream, query, strlen(query));
	if (written == (ssize_t)strlen(query))
		return 0;
	if (written > 0)
		send_later(screen, "\030", 1); /* CAN */
	screen->ops->forget_answers(screen->stream, 1);
	return written > 0 || written == -EAGAIN ? -EAGAIN : 0;
}

static int send_queries(struct screen *screen)
{
	while (screen->query_count) {
		int err = send_query(screen, screen->queries[0]);
		if (err)
			return err;
		memmove(screen->queries, screen->queries + 1, --screen->query_count * sizeof(const char *));
	}
	return 0;
}

void screen_send_queries(struct screen *screen)
{
	if (!screen->query_count)
		return;
	WITH_MUTEX(&screen->writing);
	send_queries(screen);
}

/* Returns false if the terminal has no room for it, so that the guest must write its last byte again. */
static bool take_query(struct screen *screen, const char *query)
{
	if (!screen->ops || screen->query_count == WAITING_QUERIES_MAX)
		return true;
	screen->queries[screen->query_count++] = query;
	if (send_queries(screen) != -EAGAIN)
		return true;
	screen->query_count--;
	return false;
}

static ssize_t write_chunk(struct screen *screen, const uint8_t *bytes, size_t size)
{
	size_t made, taken = filter(screen, bytes, size, CHUNK_BYTES, &made);
	ssize_t written = made ? host_stream_write(screen->stream, screen->output, made) : 0;
	if (written > 0)
		screen->query_count = 0; /* nobody waits for their answers */
	if (written < (ssize_t)made) {
		size_t sent = MAX(written, 0);
		taken = filter(screen, bytes, size, sent, &made);
		send_later(screen, screen->output + sent, made - sent);
		return written < 0 ? written : (ssize_t)taken;
	}
	if (!screen->filter.query || take_query(screen, screen->filter.query))
		return (ssize_t)taken;
	taken = filter(screen, bytes, taken - 1, CHUNK_BYTES, &made);
	return taken ? (ssize_t)taken : -EAGAIN;
}

ssize_t screen_write(struct screen *screen, const void *buf, size_t size)
{
	WITH_MUTEX(&screen->writing);
	catch_up(screen);
	if (screen_is_behind(screen))
		return -EAGAIN;
	screen->saved = screen->filter;
	ssize_t taken = write_chunk(screen, buf, MIN(size, CHUNK_BYTES));
	bool reports = screen->filter.mouse_modes;
	if (screen->ops && reports != !!screen->saved.mouse_modes)
		screen->ops->mouse_changed(screen->stream, reports);
	return taken;
}

void screen_note_input(struct screen *screen, const void *buf, size_t size)
{
	unsigned count = escape_count_answers(&screen->input_state, buf, size);
	if (count && screen->has_asked)
		screen->ops->forget_answers(screen->stream, count);
}

struct mutex *screen_mutex(struct screen *screen)
{
	return &screen->writing;
}

int screen_attach(struct host_stream *s, const struct screen_ops *ops)
{
	s->screen = kalloc(sizeof *s->screen);
	if (!s->screen)
		return -ENOMEM;
	s->screen->stream = s;
	s->screen->ops = ops;
	s->screen->room = (struct watch){ .fd = s->watch.fd, .ready = on_room };
	return 0;
}

void screen_drop_unsent(struct screen *screen)
{
	screen->unsent_size = 0;
	watch_cancel(&screen->room);
}

void screen_free(struct screen *screen)
{
	if (screen)
		watch_cancel(&screen->room);
	kfree(screen);
}
