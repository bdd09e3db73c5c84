/* Tells TLS from HTTP on a brokered connection, and checks its server name against the rules. */
#include "net/broker/server_name.h"

bool name_check_strict(const struct name_check *check)
{
	return check->port == PORT_HTTP || check->port == PORT_HTTPS;
}

bool name_check_accepts(struct name_check *check, struct reader name)
{
	if (host_name_normalise((const char *)name.next, name.left, check->name))
		return policy_allows_name(check->policy, check->name, check->port) &&
		       !policy_inspects(check->policy, check->name, check->port);
	*check->name = '\0';
	return !name.left && !name_check_strict(check);
}

int64_t name_check_next(struct name_check *check, struct reader next, bool all)
{
	bool greeting = check->state == EXPECT_GREETING;
	if (!next.left)
		return NAME_CHECK_NEEDS_MORE;
	int64_t cleared = !greeting			       ? http_check_next(check, next)
			  : *next.next == TLS_HANDSHAKE_RECORD ? tls_check_greeting(check, next)
							       : http_check_greeting(check, next);
	return cleared == NAME_CHECK_NEEDS_MORE && all ? NAME_CHECK_REFUSED : cleared;
}
