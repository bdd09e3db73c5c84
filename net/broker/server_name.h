/* Checks which server a connection asks for. Many sites share an address, so one that was opened for a name
 * must be used for an allowed name: in TLS's first message, and in each request of plain HTTP.
 *
 * A name whose requests the HTTP helper must read is not allowed here. On ports 80 and 443 nothing else may
 * be spoken. On others, what is neither passes unchecked. */
#pragma once

#include "common/buffer.h"
#include "common/policy/network.h"

enum { NAME_CHECK_WINDOW = 32 * 1024 }; /* no longer greeting or request head is waited for */

/* Zeroed but for the first two fields, it is at the start of a connection. */
struct name_check {
	const struct net_policy *policy;
	uint16_t port;
	enum {
		EXPECT_GREETING,
		EXPECT_REQUEST,
		EXPECT_CHUNK,
		EXPECT_CHUNK_END,
		EXPECT_TRAILER,
		EXPECT_UPGRADE
	} state;
	char name[HOST_NAME_SIZE]; /* the last one that was asked for, or empty */
};

enum { NAME_CHECK_REFUSED = -1, NAME_CHECK_NEEDS_MORE = 0 };
#define NAME_CHECK_DONE INT64_MAX

/* `next` is what the guest wants to send, from the first byte that is not yet cleared; with `all`, no more
 * will be shown. Returns one of the three above, or how many more bytes are cleared, which may be more
 * than it was shown. */
int64_t name_check_next(struct name_check *check, struct reader next, bool all);

/* Between the files of the check. */
enum { TLS_HANDSHAKE_RECORD = 22 };
/* Each returns as name_check_next does. */
int64_t tls_check_greeting(struct name_check *check, struct reader next);
int64_t http_check_greeting(struct name_check *check, struct reader next);
int64_t http_check_next(struct name_check *check, struct reader next);

bool name_check_strict(const struct name_check *check);
/* Notes the name that was asked for, and says whether it is allowed. An empty one means that none was. */
bool name_check_accepts(struct name_check *check, struct reader name);
