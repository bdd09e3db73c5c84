/* Files of settings, as people save them: with comments, `export`, quotes, a byte-order mark and any
 * kind of line ending. Nothing in them is expanded. */
#include "host/config/settings.h"

#include <ctype.h>

#include "host/error.h"
#include "host/path.h"

#define BLANKS " \t"
#define NO_BREAK_SPACE "\xc2\xa0" /* in what was copied from a web page */

enum { FILE_BYTES_MAX = 2 << 20 };

struct cursor {
	const char *path;
	char *next;
	int line;
	bool blank_separates;
	bool after_blank; /* as skip_blanks left it */
};

/* Returns an empty text, with which the parser can finish the line. */
static char *refuse(const struct cursor *at, const char *mistake)
{
	error_set("%s:%d: %s", at->path, at->line, mistake);
	return "";
}

static void skip_blanks(struct cursor *at)
{
	const char *start = at->next;
	while (at->next += strspn(at->next, BLANKS),
	       !strncmp(at->next, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)))
		at->next += strlen(NO_BREAK_SPACE);
	at->after_blank = at->next > start;
}

static bool at_line_end(const struct cursor *at)
{
	return !*at->next || *at->next == '\n' || *at->next == '#';
}

static char *take_name(struct cursor *at)
{
	size_t length = 0;
	while (isalnum((unsigned char)at->next[length]) ||
	       (at->next[length] && strchr("_.-", at->next[length])))
		length++;
	if (!length || isdigit((unsigned char)*at->next))
		return refuse(
			at,
			"expected NAME=VALUE, where NAME starts with a letter or _; a comment starts with #");
	char *name = text_of("%.*s", (int)length, at->next);
	at->next += length;
	skip_blanks(at);
	return name;
}

/* What a backslash and `c` stand for between double quotes, or 0 if they stand for themselves. */
static char unescape(char c)
{
	static const char written[] = "nrt\"\\$", meant[] = "\n\r\t\"\\$";
	return meant[strchrnul(written, c) - written];
}

static char *take_quoted(struct cursor *at)
{
	struct cursor start = *at;
	char quote = *at->next++, *end = start.next;
	for (; *at->next != quote; at->next++) {
		if (!*at->next)
			return refuse(&start, text_of("the value's opening %c is never closed", quote));
		at->line += *at->next == '\n';
		if (quote == '"' && *at->next == '\\' && unescape(at->next[1]))
			*end++ = unescape(*++at->next);
		else
			*end++ = *at->next;
	}
	at->next++;
	skip_blanks(at);
	if (!at_line_end(at))
		return refuse(&start,
			      "text follows the closing quote; put the whole value in one pair of quotes");
	return text_of("%.*s", (int)(end - start.next), start.next);
}

/* It ends with its line, or at a # that follows a blank. */
static char *take_plain(struct cursor *at)
{
	char *start = at->next, *end = start;
	for (; *at->next && *at->next != '\n' && !(*at->next == '#' && at->after_blank); skip_blanks(at))
		end = ++at->next;
	return text_of("%.*s", (int)(end - start), start);
}

static char *take_setting(struct cursor *at)
{
	char *name = take_name(at);
	if (!strcmp(name, "export") && *at->next != '=' && !at_line_end(at))
		name = take_name(at);
	if (at_line_end(at))
		return name;
	if (*at->next == '=')
		at->next++;
	else if (!at->blank_separates || !at->after_blank)
		return refuse(at, text_of("expected = after \"%s\"", name));
	skip_blanks(at);
	return text_of("%s=%s", name,
		       *at->next == '"' || *at->next == '\'' ? take_quoted(at) : take_plain(at));
}

static void unify_line_endings(char *text)
{
	char *end = text;
	for (; *text; text++) {
		if (*text != '\r')
			*end++ = *text;
		else if (text[strspn(text, "\r")] != '\n')
			*end++ = '\n';
	}
	*end = '\0';
}

int settings_read(const struct settings_reader *reader, const char *path)
{
	size_t size;
	char *text = path_read(path, FILE_BYTES_MAX + 1, &size);
	if (!text)
		return error_set("cannot read %s \"%s\": %m", reader->option, path);
	if (size > FILE_BYTES_MAX)
		return error_set("%s: larger than the %d MiB that settings may take", path,
				 FILE_BYTES_MAX >> 20);
	if (strlen(text) != size)
		return error_set("%s: holds NUL bytes, as UTF-16 text does; save it as UTF-8", path);
	unify_line_endings(text);

	for (struct cursor at = { path, text, 1, reader->blank_separates }; *at.next && !error_status();
	     at.line++) {
		if (!strncmp(at.next, UTF8_MARK, strlen(UTF8_MARK)))
			at.next += strlen(UTF8_MARK);
		skip_blanks(&at);
		if (!at_line_end(&at)) {
			const char *place = text_of("%s:%d: ", path, at.line), *setting = take_setting(&at);
			const char *outer = say_from(place);
			if (!error_status())
				reader->take(reader->context, setting);
			say_from(outer);
		}
		at.next = strchrnul(at.next, '\n');
		at.next += *at.next == '\n';
	}
	free(text);
	return error_status();
}
