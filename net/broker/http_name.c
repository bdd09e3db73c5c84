/* Finds the host of each HTTP/1 request on a connection, for server_name.c. That takes following the bodies
 * between them; whatever two servers might frame differently (RFC 9112, section 11.2) is refused. */
#include "net/broker/server_name.h"

#include <ctype.h>

#define BODY_MAX (1LL << 56)

static const char *const common_methods[] = { "GET ",	  "HEAD ",    "POST ",	"PUT ",	 "DELETE ",
					      "CONNECT ", "OPTIONS ", "PATCH ", "TRACE " };

struct head {
	struct reader host;
	int64_t length; /* -1 if it gives none */
	bool chunked, upgrade;
};

/* Takes the bytes before the next `separator`, and that too. */
static bool read_until(struct reader *r, char separator, struct reader *out)
{
	const uint8_t *found = r->left ? memchr(r->next, separator, r->left) : NULL;
	return found && reader_slice(r, found - r->next, out) && reader_skip(r, 1);
}

/* Returns 1, 0 if the line is not whole yet, or -1 if CR and LF do not come only as its end. */
static int read_line(struct reader *r, struct reader *line)
{
	struct reader whole;
	if (!read_until(r, '\n', &whole))
		return NAME_CHECK_NEEDS_MORE;
	return read_until(&whole, '\r', line) && !whole.left ? 1 : NAME_CHECK_REFUSED;
}

static bool take_prefix(struct reader *r, const char *prefix)
{
	size_t size = strlen(prefix);
	return r->left >= size && !strncasecmp((const char *)r->next, prefix, size) && reader_skip(r, size);
}

static bool is_word(struct reader r, const char *word)
{
	return take_prefix(&r, word) && !r.left;
}

static struct reader trimmed(struct reader r)
{
	while (r.left && isblank(*r.next))
		reader_skip(&r, 1);
	while (r.left && isblank(r.next[r.left - 1]))
		r.left--;
	return r;
}

/* Returns the number, or -1. */
static int64_t parse_number(struct reader digits, int base)
{
	int64_t number = digits.left ? 0 : -1;
	for (uint8_t c; reader_copy(&digits, &c, 1);) {
		if (!(base == 16 ? isxdigit(c) : isdigit(c)) || number > BODY_MAX)
			return -1;
		number = number * base + (isdigit(c) ? c - '0' : tolower(c) - 'a' + 10);
	}
	return number;
}

static bool accepts_authority(struct name_check *check, struct reader authority)
{
	struct reader name = authority;
	if (read_until(&authority, ':', &name) && parse_number(authority, 10) < 0)
		return false;
	return name_check_accepts(check, name);
}

static bool read_request_line(struct reader line, struct reader *target)
{
	struct reader method;
	return read_until(&line, ' ', &method) && read_until(&line, ' ', target) &&
	       take_prefix(&line, "HTTP/1.") && line.left == 1;
}

/* A target that is a whole URL outranks the Host header. */
static bool accepts_target(struct name_check *check, struct reader target)
{
	struct reader authority;
	if (take_prefix(&target, "/") || is_word(target, "*"))
		return true;
	take_prefix(&target, "http://");
	return accepts_authority(check, read_until(&target, '/', &authority) ? authority : target);
}

static bool read_field(struct reader line, struct head *head)
{
	struct reader name;
	if (!read_until(&line, ':', &name) || !name.left)
		return false;
	for (size_t i = 0; i < name.left; i++)
		if (!isgraph(name.next[i]))
			return false;
	struct reader value = trimmed(line);
	bool framed = head->chunked || head->length >= 0;
	if (is_word(name, "host")) {
		bool first = !head->host.next;
		head->host = value;
		return first;
	}
	if (is_word(name, "content-length"))
		return !framed && (head->length = parse_number(value, 10)) >= 0;
	if (is_word(name, "transfer-encoding"))
		return !framed && (head->chunked = is_word(value, "chunked"));
	head->upgrade |= is_word(name, "upgrade");
	return true;
}

static int64_t check_request(struct name_check *check, struct reader next)
{
	struct reader rest = next, line, target;
	struct head head = { .length = -1 };
	int status = read_line(&rest, &line);
	if (status <= 0 || !line.left) /* an empty line between requests is allowed */
		return status <= 0 ? status : (int64_t)(next.left - rest.left);
	if (!read_request_line(line, &target) || !accepts_target(check, target))
		return NAME_CHECK_REFUSED;
	while ((status = read_line(&rest, &line)) > 0 && line.left)
		if (!read_field(line, &head))
			return NAME_CHECK_REFUSED;
	if (status <= 0 || !accepts_authority(check, head.host))
		return status <= 0 ? status : NAME_CHECK_REFUSED;
	check->state = head.chunked ? EXPECT_CHUNK : head.upgrade ? EXPECT_UPGRADE : EXPECT_REQUEST;
	return next.left - rest.left + MAX(head.length, 0);
}

static int64_t check_chunk(struct name_check *check, struct reader next)
{
	struct reader rest = next, line, digits;
	int status = read_line(&rest, &line);
	if (status <= 0)
		return status;
	int64_t line_size = next.left - rest.left;
	if (check->state == EXPECT_CHUNK_END) {
		check->state = EXPECT_CHUNK;
		return line.left ? NAME_CHECK_REFUSED : line_size;
	}
	if (check->state == EXPECT_TRAILER) {
		check->state = line.left ? EXPECT_TRAILER : EXPECT_REQUEST;
		return line_size;
	}
	int64_t size = parse_number(read_until(&line, ';', &digits) ? digits : line, 16);
	check->state = size ? EXPECT_CHUNK_END : EXPECT_TRAILER;
	return size < 0 ? NAME_CHECK_REFUSED : line_size + size;
}

int64_t http_check_next(struct name_check *check, struct reader next)
{
	if (check->state == EXPECT_CHUNK || check->state == EXPECT_CHUNK_END ||
	    check->state == EXPECT_TRAILER)
		return check_chunk(check, next);
	/* A server that declined the upgrade takes no WebSocket frame for a request. */
	bool frame = !isprint(*next.next) && !isspace(*next.next);
	return check->state == EXPECT_UPGRADE && frame ? NAME_CHECK_DONE : check_request(check, next);
}

static bool may_start_with_method(struct reader next)
{
	for (size_t i = 0; i < ARRAY_SIZE(common_methods); i++)
		if (!memcmp(next.next, common_methods[i], MIN(next.left, strlen(common_methods[i]))))
			return true;
	return false;
}

int64_t http_check_greeting(struct name_check *check, struct reader next)
{
	struct reader rest = next, line, target;
	if (name_check_strict(check))
		return isalpha(*next.next) ? check_request(check, next) : NAME_CHECK_REFUSED;
	if (!may_start_with_method(next))
		return NAME_CHECK_DONE;
	if (!read_until(&rest, '\n', &line))
		return NAME_CHECK_NEEDS_MORE;
	line.left -= line.left && line.next[line.left - 1] == '\r';
	return read_request_line(line, &target) ? check_request(check, next) : NAME_CHECK_DONE;
}
