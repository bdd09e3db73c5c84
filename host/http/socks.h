/* The client's side of SOCKS 5 (RFC 1928), with passwords (RFC 1929). */
#pragma once

#include "common/buffer.h"
#include "host/http/exchange.h"

/* Which of the proxy's replies is due. */
enum socks_stage { SOCKS_UNUSED, SOCKS_METHOD, SOCKS_LOGIN, SOCKS_CONNECTION };

enum socks_stage socks_start(const struct site *site, struct queue *out);

/* Takes one reply off `in` if it is all there, and appends the next request to `out`. Returns the status that
 * an HTTP proxy would give, 0 if this is not SOCKS, or -EAGAIN if another reply is due. */
int socks_read(enum socks_stage *stage, const struct site *site, struct reader *in, struct queue *out);
