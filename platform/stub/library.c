/* Where a call enters the stub's library: it is answered from the cache if it can be, and otherwise is put in
 * the mailbox with the memory that it points to. */
#include "platform/stub/library.h"

#include "platform/stub/fast_path.h"

enum { UNREPORTED_SIGNALS_MAX = 127 };

/* Returns how many bytes it has put in the payload. */
static size_t pack(struct fast_call kind, const struct stub_call *call, struct mailbox *mailbox)
{
	uint64_t addr = call->args[kind.argument];
	if (!kind.pointing || !addr)
		return 0;
	size_t size = MIN(PAYLOAD_POINTED_BYTES, PAGE_BYTES - addr % PAGE_BYTES);
	if (kind.sized)
		size = call->args[kind.argument + 1];
	return size <= PAYLOAD_BYTES && stub_copy(mailbox->payload, (const void *)addr, size) ? size : 0;
}

static int64_t answer(struct fast_call kind, struct stub_cache *cache, const struct stub_call *call,
		      const char *payload, size_t size)
{
	if (!kind.cached || !(cache->log_state & LOG_OPEN_BIT))
		return UNANSWERED;
	if (kind.lookup)
		return stub_answer_lookup(cache, call, payload, size);
	int64_t result = stub_answer_file(cache, call);
	return result == UNANSWERED ? stub_answer_task(cache, call) : result;
}

int stub_enter(struct stub_call *call, struct mailbox *mailbox, struct stub_cache *cache)
{
	struct fast_call kind = fast_calls[call->number];
	/* The sentry must see a site now and then, if it is ever to rewrite it. */
	bool by_signal = call->ip == (uintptr_t)stub_trap_return;
	bool reports = by_signal && ++mailbox->unreported_signals >= UNREPORTED_SIGNALS_MAX;
	bool tries_socket = !reports && kind.socket && cache->log_state & LOG_OPEN_BIT && cache->has_sockets;
	int64_t result = tries_socket ? stub_answer_socket(cache, call) : UNANSWERED;
	size_t size = result == UNANSWERED ? pack(kind, call, mailbox) : 0;
	if (!reports && result == UNANSWERED)
		result = answer(kind, cache, call, mailbox->payload, size);
	if (result != UNANSWERED) {
		call->number = result;
		return STUB_ANSWERED;
	}
	if (!kind.posted)
		return STUB_DECLINED;
	mailbox->number = call->number;
	mailbox->payload_size = kind.lookup ? size : pack(kind, call, mailbox);
	for (size_t i = 0; i < ARRAY_SIZE(call->args); i++)
		mailbox->args[i] = call->args[i];
	mailbox->signals = by_signal ? mailbox->unreported_signals : 0;
	if (by_signal)
		mailbox->unreported_signals = 0;
	mailbox->ip = by_signal ? mailbox->trap_return.ip : call->ip;
	mailbox->framed = false;
	return STUB_POSTED;
}
