/* Lends TCP sockets and epoll instances to the stub, and replays what it has done with them. The guest can
 * forge the log, so each entry is copied once, and one that the stub could not have written is ignored. */
#include "sentry/cache/sockets.h"

#include "common/heap.h"
#include "fs/epoll.h"
#include "net/tcp/tcp.h"
#include "platform/stub/sockets.h"
#include "sentry/cache/internal.h"
#include "sentry/seccomp.h"

#define TICK_NS NS_PER_MS

enum {
	BUSY_CALLS = 16,	   /* in a tick, to start borrowing; it ends at a quarter of that rate */
	RECENT_CALLS_MAX = 256,	   /* so that it ends within a few ticks */
	BORROWERS_MAX = 32,	   /* since every crossing looks at each one's log */
	READ_AHEAD_MAX = 16 << 10, /* a longer read pays for its own crossing */
};

struct socket_loan {
	struct lent_sockets *owner;
	int fd;
	struct file *file;	/* NULL unless it is lent. No reference: a file is recalled before it goes. */
	struct tcp_socket *tcp; /* NULL for an epoll instance */
	struct file_borrower borrower;
	struct wait_entry entry;
	struct list due_link, uncopied_link;
	uint32_t unread, room; /* what the log may still claim */
	bool copy_is_current;
};

struct lent_sockets {
	struct task_cache *cache;
	struct stub_sockets *stub; /* the guest can write to this */
	struct list link;
	struct timer tick;
	unsigned recent_calls; /* halved at each tick */
	size_t replayed, outgoing_replayed;
	size_t incoming_size, unread; /* of the copies in the stub, and of what is left of them */
	bool read_missed;	      /* the latest call was a read, which the stub had no copy for */
	struct list due;	      /* loans to make or to bring up to date */
	struct list uncopied;	      /* those whose bytes wait for space in the stub */
	struct socket_loan loans[LENT_SOCKETS];
};

/* The cache of the task that this thread serves, while that task makes a call. */
static _Thread_local const struct task_cache *calling;

static struct lent_socket *shared_part(const struct socket_loan *loan)
{
	return &loan->owner->stub->lent[loan - loan->owner->loans];
}

static void mark_due(struct socket_loan *loan)
{
	if (!list_linked(&loan->due_link))
		list_append(&loan->owner->due, &loan->due_link);
}

static void replay_read(struct socket_loan *loan, const struct socket_log_entry *entry)
{
	struct lent_sockets *l = loan->owner;
	if (entry->value > loan->unread)
		return;
	loan->unread -= entry->value;
	l->unread -= entry->value;
	if (entry->call == SOCKET_READ)
		task_count_io(l->cache->task, false, entry->value);
	tcp_consume(loan->tcp, entry->value);
}

static void replay_write(struct socket_loan *loan, const struct socket_log_entry *entry)
{
	struct lent_sockets *l = loan->owner;
	if (entry->value > loan->room || entry->value > SOCKET_DATA_BYTES - l->outgoing_replayed)
		return;
	const char *bytes = l->stub->outgoing + l->outgoing_replayed;
	l->outgoing_replayed += entry->value;
	loan->room -= entry->value;
	mark_due(loan);
	if (entry->call == SOCKET_WRITE)
		task_count_io(l->cache->task, true, entry->value);
	tcp_send_promised(loan->tcp, bytes, entry->value, entry->call == SOCKET_SEND_MORE ? MSG_MORE : 0);
}

static void replay_watch(struct socket_loan *loan, const struct socket_log_entry *entry)
{
	struct lent_sockets *l = loan->owner;
	const struct socket_loan *instance = &l->loans[entry->epoll_loan % LENT_SOCKETS];
	const struct epoll_event event = { entry->value, { .u64 = entry->epoll_data } };
	if (instance->file)
		epoll_control(&l->cache->task->caller, instance->file, entry->epoll_op, loan->fd, loan->file,
			      event);
}

static void replay_entry(struct lent_sockets *l, const struct socket_log_entry *entry)
{
	struct socket_loan *loan = &l->loans[entry->loan % LENT_SOCKETS];
	if (!loan->tcp)
		return;
	switch (entry->call) {
	case SOCKET_READ:
	case SOCKET_RECEIVE:
		replay_read(loan, entry);
		break;
	case SOCKET_WRITE:
	case SOCKET_SEND:
	case SOCKET_SEND_MORE:
		replay_write(loan, entry);
		break;
	case SOCKET_WATCH:
		replay_watch(loan, entry);
		break;
	}
}

static void replay(struct lent_sockets *l, uint32_t state)
{
	size_t count = MIN(state % SOCKET_LOG_EPOCH, SOCKET_LOG_ENTRIES);
	if (l->replayed >= count)
		return;
	uint64_t limit = cache_overdraw_heap();
	while (l->replayed < count) {
		struct socket_log_entry entry = l->stub->log[l->replayed++];
		atomic_signal_fence(memory_order_seq_cst); /* the compiler may not go back to the original */
		l->recent_calls++;
		replay_entry(l, &entry);
	}
	heap_quota.limit = limit;
}

void lent_sockets_replay_all(struct kernel *k)
{
	list_for_each(l, &k->socket_borrowers, struct lent_sockets, link)
		replay(l, l->stub->state);
}

static void drop_copy(struct socket_loan *loan)
{
	shared_part(loan)->readable = loan->copy_is_current = false;
	loan->owner->unread -= loan->unread;
	loan->unread = 0;
}

/* The stub may be running, and in the middle of a call on it. */
static void end_loan(struct socket_loan *loan)
{
	struct lent_sockets *l = loan->owner;
	if (loan->file) {
		struct lent_socket *lent = shared_part(loan);
		lent->readable = lent->writable = lent->is_socket = lent->is_epoll = false;
		loan->file->borrower = NULL;
		replay(l, atomic_fetch_add(&l->stub->state, SOCKET_LOG_EPOCH));
		drop_copy(loan);
		wait_remove(&loan->entry);
		loan->file = NULL;
		loan->tcp = NULL;
	}
	list_remove(&loan->due_link);
	list_remove(&loan->uncopied_link);
}

/* What the borrower's own call takes back is lent again as that call returns. */
static void on_recall(struct file_borrower *borrower)
{
	struct socket_loan *loan = container_of(borrower, struct socket_loan, borrower);
	end_loan(loan);
	if (calling == loan->owner->cache)
		mark_due(loan);
}

/* A call that the stub makes just too early to see this counts as made before the change. */
static void on_change(struct wait_entry *entry, uint32_t events)
{
	struct socket_loan *loan = container_of(entry, struct socket_loan, entry);
	if (events != POLL_WRITABLE)
		shared_part(loan)->readable = loan->copy_is_current = false;
	if (!events)
		shared_part(loan)->writable = false;
	mark_due(loan);
}

static void expect(struct lent_sockets *l, int fd)
{
	struct socket_loan *loan = &l->loans[(unsigned)fd % LENT_SOCKETS];
	if (loan->file && loan->fd == fd)
		return;
	end_loan(loan);
	*loan = (struct socket_loan){ l, fd, .borrower.recall = on_recall, .entry.wake = on_change };
	mark_due(loan);
}

bool lent_sockets_busy(const struct task *t)
{
	return t->cache && t->cache->sockets;
}

void lent_sockets_expect(struct task *t, int fd)
{
	if (lent_sockets_busy(t))
		expect(t->cache->sockets, fd);
}

/* A file with one reference has no other descriptor, and no call is under way on it. */
static bool begin_loan(struct socket_loan *loan)
{
	struct file *f = fd_table_peek(loan->owner->cache->task->files, loan->fd);
	if (!f || f->refs > 1 || f->owner)
		return false;
	struct tcp_socket *tcp = tcp_of_file(f);
	if (!tcp && !(file_is_epoll(f) && list_empty(&f->epoll_items)))
		return false;
	loan->file = f;
	loan->tcp = tcp;
	loan->room = 0;
	f->borrower = &loan->borrower;
	uint64_t epoll = 0;
	if (tcp)
		wait_add(f->waiters, &loan->entry);
	if (!tcp)
		epoll = f->inode->ino;
	else if (!list_empty(&f->epoll_items))
		epoll = epoll_sole_watcher(f, loan->fd) ?: WATCHERS_UNKNOWN;
	*shared_part(loan) = (struct lent_socket){ loan->fd, .is_socket = tcp, .is_epoll = !tcp,
						   .nonblocking = f->flags & O_NONBLOCK, .epoll = epoll };
	return true;
}

/* Returns false if there is no space for the copy just now. */
static bool copy_received(struct socket_loan *loan)
{
	struct lent_sockets *l = loan->owner;
	const struct stream_buffer *received = &loan->tcp->received;
	if (received->size > READ_AHEAD_MAX || !tcp_reads_plainly(loan->tcp))
		return true;
	if (received->size > SOCKET_DATA_BYTES - l->incoming_size)
		return false;
	struct lent_socket *lent = shared_part(loan);
	loan->unread = stream_buffer_peek(received, 0, l->stub->incoming + l->incoming_size, received->size);
	lent->start = l->incoming_size;
	lent->size = loan->unread;
	lent->readable = loan->copy_is_current = true;
	l->incoming_size += loan->unread;
	l->unread += loan->unread;
	return true;
}

static void update(struct socket_loan *loan)
{
	list_remove(&loan->due_link);
	if ((!loan->file && !begin_loan(loan)) || !loan->tcp)
		return;
	struct lent_socket *lent = shared_part(loan);
	lent->room = loan->room = MIN(tcp_promise_room(loan->tcp), SOCKET_DATA_BYTES);
	lent->writable = true;
	if (loan->copy_is_current || list_linked(&loan->uncopied_link))
		return;
	drop_copy(loan);
	if (loan->tcp->received.size)
		list_append(&loan->owner->uncopied, &loan->uncopied_link);
	else
		copy_received(loan);
}

/* Copies that the guest does not read must not keep out those that it would. */
static void reclaim_copies(struct lent_sockets *l)
{
	bool crowded = l->read_missed && SOCKET_DATA_BYTES - l->incoming_size < READ_AHEAD_MAX;
	for (struct socket_loan *loan = l->loans; crowded && l->unread; loan++)
		if (loan->unread)
			drop_copy(loan);
	if (!l->unread)
		l->incoming_size = 0;
	l->read_missed = false;
}

void lent_sockets_publish(struct task_cache *cache)
{
	struct lent_sockets *l = cache->sockets;
	calling = NULL;
	if (l && (heap_is_tight() || !seccomp_allows_socket_calls(cache->task)))
		lent_sockets_end(cache);
	if (!cache->sockets)
		return;
	l->replayed = l->outgoing_replayed = 0;
	l->stub->state = 0;
	l->stub->outgoing_size = 0;
	for (struct socket_loan *loan; (loan = list_first(&l->due, struct socket_loan, due_link));)
		update(loan);
	reclaim_copies(l);
	list_for_each_safe(loan, &l->uncopied, struct socket_loan, uncopied_link) {
		if (!copy_received(loan))
			break;
		list_remove(&loan->uncopied_link);
	}
}

void lent_sockets_end(struct task_cache *cache)
{
	AUTO_FREE struct lent_sockets *l = steal(cache->sockets);
	if (!l)
		return;
	cache->stub->has_sockets = false;
	for (size_t i = 0; i < LENT_SOCKETS; i++)
		end_loan(&l->loans[i]);
	timer_stop(&l->tick);
	list_remove(&l->link);
}

/* All borrowers tick together, so that the event loop wakes once for them. */
static void start_tick(struct lent_sockets *l)
{
	timer_start(&l->tick, (monotonic_now() / TICK_NS + 1) * TICK_NS);
}

static void on_tick(struct timer *tick)
{
	struct lent_sockets *l = container_of(tick, struct lent_sockets, tick);
	uint32_t state = l->stub->state;
	if (l->replayed <
	    state % SOCKET_LOG_EPOCH) /* a peer must find done what the task did before it wrote */
		cache_recall(l->cache->task);
	replay(l, state);
	l->recent_calls = MIN(l->recent_calls, RECENT_CALLS_MAX) / 2;
	if (l->recent_calls < BUSY_CALLS / 4 || heap_is_tight())
		lent_sockets_end(l->cache);
	else
		start_tick(l);
}

static void begin(struct task_cache *cache)
{
	struct kernel *k = cache->task->kernel;
	size_t borrowers = 0;
	list_for_each(other, &k->socket_borrowers, struct lent_sockets, link)
		borrowers++;
	if (borrowers == BORROWERS_MAX || heap_is_tight() || !seccomp_allows_socket_calls(cache->task))
		return;
	struct lent_sockets *l = cache->sockets = kalloc(sizeof *l);
	if (!l)
		return;
	l->cache = cache;
	l->stub = stub_sockets_of(cache->stub);
	l->tick.fire = on_tick;
	l->recent_calls = BUSY_CALLS;
	memset(l->stub, 0, offsetof(struct stub_sockets, log));
	cache->stub->has_sockets = true;
	list_append(&k->socket_borrowers, &l->link);
	start_tick(l);
}

/* A vfork child runs in its parent's slot. */
void lent_sockets_before_call(struct task_cache *cache, uint64_t number)
{
	calling = cache;
	if (number == __NR_vfork || number == __NR_clone || number == __NR_clone3)
		lent_sockets_end(cache);
}

static bool is_read(uint64_t number)
{
	return number == __NR_read || number == __NR_recvfrom;
}

static bool is_write(uint64_t number)
{
	return number == __NR_write || number == __NR_writev || number == __NR_sendto ||
	       number == __NR_sendmsg;
}

static void count_call(struct task_cache *cache)
{
	if (cache->sockets) {
		cache->sockets->recent_calls++;
		return;
	}
	if (++cache->socket_calls % BUSY_CALLS)
		return;
	uint64_t now = monotonic_now();
	if (now - cache->socket_calls_ns < TICK_NS)
		begin(cache);
	cache->socket_calls_ns = now;
}

void lent_sockets_after_call(struct task_cache *cache, uint64_t number, const struct sysargs *a)
{
	bool watches = number == __NR_epoll_ctl;
	if (!watches && !is_read(number) && !is_write(number))
		return;
	int fd = (int)a->raw[watches ? 2 : 0];
	const struct file *f = fd_table_peek(cache->task->files, fd);
	if (!f || !tcp_of_file(f))
		return;
	count_call(cache);
	if (!cache->sockets)
		return;
	cache->sockets->read_missed = is_read(number);
	expect(cache->sockets, fd);
	if (watches)
		expect(cache->sockets, (int)a->raw[0]);
}
