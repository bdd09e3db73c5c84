/* The thread that writes a large snapshot, and the ring of pieces that wait for it. */
#include "base/snapshot/writer.h"

#include <pthread.h>
#include <semaphore.h>

#include "base/snapshot/snapshot.h"
#include "hostfilter/host.h"

enum { PIECE_BYTES = 256 << 10, PIECE_COUNT = 4, THREAD_FROM_BYTES = 4 << 20, STACK_BYTES = 256 << 10 };

struct snapshot_writer {
	int fd;
	_Atomic int error;
	pthread_t thread;
	sem_t full, free;
	size_t next;
	struct piece {
		uint64_t at;
		size_t size; /* 0 ends the thread */
		char bytes[PIECE_BYTES];
	} pieces[PIECE_COUNT];
};

static int write_all(int fd, uint64_t at, const char *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t put = host_pwrite(fd, data + done, size - done, (off_t)(at + done), 0);
		if (put <= 0)
			return (int)put ?: -ENOSPC;
		done += put;
	}
	return 0;
}

static void take(sem_t *semaphore)
{
	while (sem_wait(semaphore))
		continue;
}

static void *write_pieces(void *argument)
{
	struct snapshot_writer *w = argument;
	for (size_t next = 0;; next++) {
		take(&w->full);
		const struct piece *piece = &w->pieces[next % PIECE_COUNT];
		if (!piece->size)
			return NULL;
		w->error = w->error ?: write_all(w->fd, piece->at, piece->bytes, piece->size);
		sem_post(&w->free);
	}
}

/* NULL if the sandbox's limits leave no room for it. */
static struct snapshot_writer *writer_start(int fd)
{
	AUTO_FREE struct snapshot_writer *w = kalloc(sizeof *w);
	if (!w)
		return NULL;
	w->fd = fd;
	sem_init(&w->full, 0, 0);
	sem_init(&w->free, 0, PIECE_COUNT);
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	int err = pthread_create(&w->thread, &attributes, write_pieces, w);
	pthread_attr_destroy(&attributes);
	return err ? NULL : steal(w);
}

static void queue(struct snapshot_writer *w, uint64_t at, const void *data, size_t size)
{
	take(&w->free);
	struct piece *piece = &w->pieces[w->next++ % PIECE_COUNT];
	piece->at = at;
	piece->size = size;
	memcpy(piece->bytes, data, size);
	sem_post(&w->full);
}

void snapshot_write(struct snapshot *s, uint64_t at, const void *data, size_t size)
{
	if (*s->error)
		return;
	bool is_large = size >= PIECE_BYTES / 4;
	if (!s->writer && is_large && at >= THREAD_FROM_BYTES)
		s->writer = writer_start(s->fd);
	if (!s->writer || !is_large) {
		snapshot_try(s, write_all(s->fd, at, data, size), "write the snapshot");
		return;
	}
	for (size_t done = 0; done < size; done += PIECE_BYTES)
		queue(s->writer, at + done, (const char *)data + done, MIN(size - done, PIECE_BYTES));
	snapshot_try(s, s->writer->error, "write the snapshot");
}

void snapshot_flush(struct snapshot *s)
{
	AUTO_FREE struct snapshot_writer *w = steal(s->writer);
	if (!w)
		return;
	queue(w, 0, "", 0);
	pthread_join(w->thread, NULL);
	snapshot_try(s, w->error, "write the snapshot");
}
