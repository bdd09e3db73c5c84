/* Relays HTTP/2 with two sessions of nghttp2. A stream's window opens only as its data is passed on, so a
 * slow reader stalls its own stream and fills no memory. The connection's window opens at once, or streams
 * that nobody reads yet would stall the others. */
#include <nghttp2/nghttp2.h>
#include <stdlib.h>

#include "common/list.h"
#include "host/http/relay.h"

enum {
	CONCURRENT_STREAMS_FIRST = 100,
	CONCURRENT_STREAMS_MAX = 1000,
	STREAMS_MAX = 2 * CONCURRENT_STREAMS_MAX
};
enum { WINDOWS_PER_CONNECTION = 16 };

/* For each stream from that side. The server is far away, and the guest is not. */
static const int32_t window_bytes[SIDE_COUNT] = { [GUEST] = 256 << 10, [SERVER] = 2 << 20 };

/* What one side of a stream has sent, on its way to the other. */
struct flow {
	int32_t id;		   /* of the stream in that side's session, while it is open there; or 0 */
	struct head head, trailer; /* the one that is being read, and the one that is to be sent */
	struct queue body;	   /* as it came */
	bool has_head, ended;
};

struct stream {
	struct list link;
	struct exchange exchange;
	struct flow from[SIDE_COUNT];
	struct queue filtered; /* what the guest is to get next of the response's body */
};

struct http2 {
	struct relay relay;
	nghttp2_session *sessions[SIDE_COUNT]; /* the server's is NULL once it has gone */
	struct list streams;
	size_t stream_count;
	bool winds_down;
};

static enum side side_of(const struct http2 *h, const nghttp2_session *session)
{
	return session == h->sessions[GUEST] ? GUEST : SERVER;
}

/* Takes bytes off what a side has sent, and lets it send as much again. */
static void consume(struct http2 *h, struct stream *s, enum side from, size_t size)
{
	struct flow *flow = &s->from[from];
	if (!size)
		return;
	queue_drop(&flow->body, size);
	h->relay.peers[from].steps++;
	if (flow->id && h->sessions[from])
		nghttp2_session_consume_stream(h->sessions[from], flow->id, size);
}

static void stream_free(struct http2 *h, struct stream *s)
{
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		head_free(&s->from[side].head);
		head_free(&s->from[side].trailer);
		queue_free(&s->from[side].body);
	}
	queue_free(&s->filtered);
	exchange_end(&s->exchange);
	list_remove(&s->link);
	h->stream_count--;
	free(s);
}

static void reset(struct http2 *h, const struct stream *s, enum side side, uint32_t error)
{
	if (s->from[side].id)
		nghttp2_submit_rst_stream(h->sessions[side], NGHTTP2_FLAG_NONE, s->from[side].id, error);
}

/* The fields as nghttp2 takes them, in `list`. Returns how many there are. */
static size_t list_fields(const struct head *head, struct queue *list)
{
	head_for_each(field, head) {
		nghttp2_nv pair = { (uint8_t *)field.name, (uint8_t *)field.value, strlen(field.name),
				    strlen(field.value) };
		queue_append(list, &pair, sizeof pair);
	}
	return list->failed || head->text.failed ? 0 : list->size / sizeof(nghttp2_nv);
}

/* A response is unpacked only as the guest takes it, since that can make it much larger. */
static bool filter_response(struct http2 *h, struct stream *s)
{
	struct flow *flow = &s->from[SERVER];
	while (!s->filtered.size && flow->body.size) {
		size_t size = MIN(flow->body.size, BODY_STEP_BYTES);
		if (!body_filter_feed(&s->exchange.body, flow->body.data, size, &s->filtered))
			return false;
		s->exchange.response_bytes += size;
		consume(h, s, SERVER, size);
	}
	return flow->body.size || !flow->ended || body_filter_end(&s->exchange.body, &s->filtered);
}

/* Returns how much it has put in `out`, or -1 if the body must be cut off. */
static ssize_t take_body(struct http2 *h, struct stream *s, enum side from, uint8_t *out, size_t room)
{
	if (from == SERVER)
		return filter_response(h, s) ? (ssize_t)queue_take(&s->filtered, out, room) : -1;
	size_t size = MIN(room, s->from[GUEST].body.size);
	if (size)
		memcpy(out, s->from[GUEST].body.data, size);
	consume(h, s, GUEST, size);
	return (ssize_t)size;
}

static ssize_t supply_body(nghttp2_session *session, int32_t id, uint8_t *out, size_t room, uint32_t *flags,
			   nghttp2_data_source *source, void *context)
{
	struct stream *s = source->ptr;
	enum side from = !side_of(context, session);
	struct flow *flow = &s->from[from];
	ssize_t size = take_body(context, s, from, out, room);
	if (size < 0)
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	if (!flow->ended || flow->body.size || (from == SERVER && s->filtered.size))
		return size ?: NGHTTP2_ERR_DEFERRED;
	*flags |= NGHTTP2_DATA_FLAG_EOF;
	if (flow->trailer.text.size) {
		AUTO_QUEUE list = { 0 };
		size_t count = list_fields(&flow->trailer, &list);
		if (!count || nghttp2_submit_trailer(session, id, (nghttp2_nv *)list.data, count))
			return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
		*flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
	}
	return size;
}

/* Sends a side the head from the other, and the body as that comes. */
static bool submit(struct http2 *h, struct stream *s, enum side to, const struct head *head, bool has_body)
{
	AUTO_QUEUE list = { 0 };
	size_t count = list_fields(head, &list);
	const nghttp2_nv *fields = (nghttp2_nv *)list.data;
	nghttp2_data_provider provider = { { .ptr = s }, supply_body }, *body = has_body ? &provider : NULL;
	if (!count || !h->sessions[to])
		return false;
	if (to == GUEST)
		return !nghttp2_submit_response(h->sessions[GUEST], s->from[GUEST].id, fields, count, body);
	int32_t id = nghttp2_submit_request(h->sessions[SERVER], NULL, fields, count, body, s);
	s->from[SERVER].id = MAX(id, 0);
	return id > 0;
}

/* Sends the guest the exchange's refusal. */
static bool answer(struct http2 *h, struct stream *s)
{
	AUTO_HEAD head = { 0 };
	struct flow *response = &s->from[SERVER];
	exchange_answer(&s->exchange, &head, &s->filtered);
	response->has_head = response->ended = true;
	reset(h, s, SERVER, NGHTTP2_CANCEL);
	return submit(h, s, GUEST, &head, s->filtered.size);
}

static bool pass_request(struct http2 *h, struct stream *s, bool has_body)
{
	AUTO_HEAD head = { 0 };
	s->from[GUEST].has_head = true;
	if (exchange_request(&s->exchange, &s->from[GUEST].head, &head))
		return answer(h, s);
	if (!submit(h, s, SERVER, &head, has_body))
		reset(h, s, GUEST, NGHTTP2_REFUSED_STREAM);
	return true;
}

static bool pass_response(struct http2 *h, struct stream *s, bool has_body)
{
	AUTO_HEAD head = { 0 };
	AUTO_QUEUE list = { 0 };
	bool is_interim = *(head_get(&s->from[SERVER].head, ":status") ?: "") == '1';
	if (exchange_response(&s->exchange, &s->from[SERVER].head, has_body && !is_interim, &head))
		return answer(h, s);
	s->from[SERVER].has_head = !is_interim;
	if (!is_interim)
		return submit(h, s, GUEST, &head, has_body);
	size_t count = list_fields(&head, &list);
	return count && !nghttp2_submit_headers(h->sessions[GUEST], NGHTTP2_FLAG_NONE, s->from[GUEST].id,
						NULL, (nghttp2_nv *)list.data, count, NULL);
}

static bool pass_head(struct http2 *h, struct stream *s, enum side from, bool has_body)
{
	struct flow *flow = &s->from[from];
	if (!flow->has_head)
		return from == GUEST ? pass_request(h, s, has_body) : pass_response(h, s, has_body);
	if (from == GUEST)
		exchange_request_trailer(&flow->head, &flow->trailer);
	else
		exchange_response_trailer(&s->exchange, &flow->head, &flow->trailer);
	return true;
}

/* Whether what a side sends still has anywhere to go. */
static bool is_wanted(const struct stream *s, enum side from)
{
	const struct flow *flow = &s->from[from];
	return !flow->ended && (s->from[!from].id || (from == GUEST && !flow->has_head));
}

static void abandon(struct http2 *h, struct stream *s)
{
	reset(h, s, GUEST, NGHTTP2_INTERNAL_ERROR);
	reset(h, s, SERVER, NGHTTP2_CANCEL);
}

static void on_stream_frame(struct http2 *h, struct stream *s, enum side from, const nghttp2_frame *frame)
{
	struct flow *flow = &s->from[from];
	bool ends = frame->hd.flags & NGHTTP2_FLAG_END_STREAM, good = true;
	if (frame->hd.type == NGHTTP2_HEADERS && is_wanted(s, from))
		good = pass_head(h, s, from, !ends);
	head_free(&flow->head);
	if (!good) {
		abandon(h, s);
		return;
	}
	flow->ended |= ends;
	if (ends && s->from[!from].id)
		nghttp2_session_resume_data(h->sessions[!from], s->from[!from].id);
}

/* The guest takes no new streams from now on, and opens another connection for them. */
static void wind_down(struct http2 *h)
{
	nghttp2_session *guest = h->sessions[GUEST];
	if (h->winds_down)
		return;
	h->winds_down = true;
	nghttp2_submit_goaway(guest, NGHTTP2_FLAG_NONE, nghttp2_session_get_last_proc_stream_id(guest),
			      NGHTTP2_NO_ERROR, NULL, 0);
}

static void mirror_stream_limit(struct http2 *h)
{
	uint32_t limit = nghttp2_session_get_remote_settings(h->sessions[SERVER],
							     NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
	nghttp2_settings_entry setting = { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
					   MIN(limit, CONCURRENT_STREAMS_MAX) };
	nghttp2_submit_settings(h->sessions[GUEST], NGHTTP2_FLAG_NONE, &setting, 1);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
	struct http2 *h = context;
	enum side from = side_of(h, session);
	uint8_t type = frame->hd.type;
	struct stream *s = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
	if (s && (type == NGHTTP2_HEADERS || type == NGHTTP2_DATA))
		on_stream_frame(h, s, from, frame);
	else if (from == SERVER && type == NGHTTP2_GOAWAY)
		wind_down(h);
	else if (from == SERVER && type == NGHTTP2_SETTINGS && !(frame->hd.flags & NGHTTP2_FLAG_ACK))
		mirror_stream_limit(h);
	return 0;
}

static int on_begin_head(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
	struct http2 *h = context;
	if (side_of(h, session) == SERVER || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
		return 0;
	struct stream *s = h->stream_count < STREAMS_MAX ? calloc(1, sizeof *s) : NULL;
	if (!s)
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	s->exchange.site = h->relay.site;
	s->from[GUEST].id = frame->hd.stream_id;
	list_append(&h->streams, &s->link);
	h->stream_count++;
	return nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, s);
}

/* nghttp2 has checked the name and the value, and ended each with a NUL. */
static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
		    size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags, void *context)
{
	struct stream *s = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
	if (!s)
		return 0;
	struct head *head = &s->from[side_of(context, session)].head;
	head_add(head, (const char *)name, (const char *)value);
	return head->text.failed || head->text.size > HEAD_BYTES_MAX ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE
								     : 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data, size_t size,
		   void *context)
{
	struct http2 *h = context;
	enum side from = side_of(h, session);
	struct stream *s = nghttp2_session_get_stream_user_data(session, id);
	if (s && from == GUEST)
		s->exchange.request_bytes += size;
	if (!s || !is_wanted(s, from))
		return nghttp2_session_consume(session, id, size);
	struct flow *flow = &s->from[from];
	queue_append(&flow->body, data, size);
	if (flow->body.failed)
		abandon(h, s);
	if (nghttp2_session_resume_data(h->sessions[!from], s->from[!from].id) == NGHTTP2_ERR_NOMEM)
		return NGHTTP2_ERR_CALLBACK_FAILURE;
	return nghttp2_session_consume_connection(session, size);
}

/* A response that is complete is still delivered, and the rest of its request is dropped. */
static void close_side(struct http2 *h, struct stream *s, enum side side, uint32_t error)
{
	s->from[side].id = 0;
	consume(h, s, !side, s->from[!side].body.size);
	if (!s->from[!side].id)
		stream_free(h, s);
	else if (side == GUEST && (error || !s->from[GUEST].ended || !s->from[SERVER].ended))
		reset(h, s, SERVER, NGHTTP2_CANCEL);
	else if (side == SERVER && !s->from[SERVER].ended)
		reset(h, s, GUEST, error ?: NGHTTP2_INTERNAL_ERROR);
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t error, void *context)
{
	struct stream *s = nghttp2_session_get_stream_user_data(session, id);
	if (s)
		close_side(context, s, side_of(context, session), error);
	return 0;
}

static bool start_session(struct http2 *h, enum side side)
{
	static nghttp2_session_callbacks *callbacks;
	static nghttp2_option *options;
	if ((!callbacks && nghttp2_session_callbacks_new(&callbacks)) ||
	    (!options && nghttp2_option_new(&options)))
		return false;
	nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_head);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
	nghttp2_option_set_no_auto_window_update(options, true);
	nghttp2_option_set_no_closed_streams(options, true);
	nghttp2_option_set_max_send_header_block_length(options, 2 * (size_t)HEAD_BYTES_MAX);
	nghttp2_session **session = &h->sessions[side];
	nghttp2_settings_entry first[] = { { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, window_bytes[side] },
					   { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
					     CONCURRENT_STREAMS_FIRST },
					   { NGHTTP2_SETTINGS_ENABLE_PUSH, false } };
	int err = side == GUEST ? nghttp2_session_server_new2(session, callbacks, h, options)
				: nghttp2_session_client_new2(session, callbacks, h, options);
	return !err && !nghttp2_submit_settings(*session, NGHTTP2_FLAG_NONE, first, ARRAY_SIZE(first)) &&
	       !nghttp2_session_set_local_window_size(*session, NGHTTP2_FLAG_NONE, 0,
						      WINDOWS_PER_CONNECTION * window_bytes[side]);
}

/* Each returns false if the session has failed. Reading stops now and then, so that its results are sent. */
static bool receive_frames(struct http2 *h, enum side from)
{
	struct peer *peer = &h->relay.peers[from];
	for (size_t total = 0; total < PEER_BACKLOG_BYTES && (peer->in.size || peer_read(peer));) {
		if (nghttp2_session_mem_recv(h->sessions[from], (uint8_t *)peer->in.data, peer->in.size) < 0)
			return false;
		total += peer->in.size;
		queue_drop(&peer->in, peer->in.size);
	}
	return true;
}

static bool send_frames(struct http2 *h, enum side to)
{
	struct peer *peer = &h->relay.peers[to];
	ssize_t size = 1;
	for (const uint8_t *data; size > 0 && peer_has_room(peer);) {
		size = nghttp2_session_mem_send(h->sessions[to], &data);
		queue_append(&peer->out, data, MAX(size, 0));
		peer->steps += size > 0;
	}
	return size >= 0;
}

static bool is_over(nghttp2_session *session)
{
	return !nghttp2_session_want_read(session) && !nghttp2_session_want_write(session);
}

static void lose_server(struct http2 *h)
{
	nghttp2_session_del(steal(h->sessions[SERVER]));
	list_for_each_safe(s, &h->streams, struct stream, link)
		if (s->from[SERVER].id)
			close_side(h, s, SERVER, NGHTTP2_INTERNAL_ERROR);
	wind_down(h);
}

static enum relay_state http2_step(struct relay *relay)
{
	struct http2 *h = container_of(relay, struct http2, relay);
	if (!receive_frames(h, GUEST))
		return RELAY_BROKEN;
	if (h->sessions[SERVER] && (!receive_frames(h, SERVER) || !send_frames(h, SERVER) ||
				    relay->peers[SERVER].ended || is_over(h->sessions[SERVER])))
		lose_server(h);
	if (*relay->site->failure && h->stream_count) /* the server may be there for the next connection */
		wind_down(h);
	if (!send_frames(h, GUEST))
		return RELAY_BROKEN;
	list_for_each(s, &h->streams, struct stream, link) {
		queue_trim(&s->from[GUEST].body);
		queue_trim(&s->from[SERVER].body);
		queue_trim(&s->filtered);
	}
	bool abandoned =
		relay->peers[GUEST].ended && peer_has_room(&relay->peers[SERVER]) && !h->stream_count;
	return abandoned || is_over(h->sessions[GUEST]) ? RELAY_DONE : RELAY_GOING;
}

static void http2_free(struct relay *relay)
{
	struct http2 *h = container_of(relay, struct http2, relay);
	for (enum side side = 0; side < SIDE_COUNT; side++)
		nghttp2_session_del(steal(h->sessions[side]));
	list_for_each_safe(s, &h->streams, struct stream, link)
		stream_free(h, s);
	free(h);
}

struct relay *http2_new(struct peer peers[SIDE_COUNT], const struct site *site)
{
	static const struct relay_ops ops = { http2_step, http2_free };
	struct http2 *h = calloc(1, sizeof *h);
	if (!h)
		return NULL;
	h->relay = (struct relay){ &ops, peers, site };
	if (start_session(h, GUEST) && (*site->failure || start_session(h, SERVER)))
		return &h->relay;
	http2_free(&h->relay);
	return NULL;
}
