/* The table of fast_path.def. The stub and the sentry each have a copy. */
#include "platform/stub/fast_path.h"

#define PLAIN(name, ...) [__NR_##name] = { .posted = true, __VA_ARGS__ },
#define POINTING(name, n, ...) PLAIN(name, .pointing = true, .argument = (n), __VA_ARGS__)
#define SIZED(name, n, ...) POINTING(name, n, .sized = true, __VA_ARGS__)
#define LOOKUP(name, n, a, b, out) \
	POINTING(name, n, CACHED, .lookup = true, .detail = (a), .second_detail = (b), .output = (out))
#define CACHED .cached = true
#define SOCKET .socket = true
#define UNPOSTED(name) [__NR_##name] = { CACHED },

const struct fast_call fast_calls[FAST_PATH_CALLS] = {
#include "platform/stub/fast_path.def"
};
