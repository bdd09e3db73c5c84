/* Writing to a terminal of the caller's, through the filter of fs/tty/escapes.h. Every process and stream
 * that leads to the terminal shares one screen, so nothing can get into the middle of a sequence. */
#pragma once

#include "fs/host_stream.h"

/* Only the console has these, so no other terminal is asked anything. Each may drop the kernel lock. */
struct screen_ops {
	bool (*expect_answer)(struct host_stream *s); /* false if a query may not be sent now */
	void (*forget_answers)(struct host_stream *s, unsigned count);
	void (*mouse_changed)(struct host_stream *s, bool reports);
};

/* From now on the stream's output is filtered. Closing the stream frees the screen. `ops` may be NULL. */
int screen_attach(struct host_stream *s, const struct screen_ops *ops);
void screen_drop_unsent(struct screen *screen); /* before its descriptor is closed */
void screen_free(struct screen *screen);

/* As host_stream_write. */
ssize_t screen_write(struct screen *screen, const void *buf, size_t size);

/* Whether the terminal has taken only part of the last sequence. The event loop sends the rest, and then
 * wakes the stream's waiters. */
bool screen_is_behind(const struct screen *screen);

/* Sends the queries that were the last output and had to wait, if they may go now. Drops the kernel lock. */
void screen_send_queries(struct screen *screen);

/* Shows it what the guest has read from the terminal. May drop the kernel lock. */
void screen_note_input(struct screen *screen, const void *buf, size_t size);

/* While this is held, no query is between its permission and its write. */
struct mutex *screen_mutex(struct screen *screen);
