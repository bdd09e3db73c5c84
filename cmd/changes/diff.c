/* Myers's shortest edit script, and hunks with three lines of context. */
#include "cmd/changes/diff.h"

#include "cmd/report/text.h"
#include "cmd/say.h"

enum { CONTEXT_LINES = 3, EDITS_MAX = 2048 }; /* past that many, the differing part is shown as replaced */

struct line {
	struct reader text; /* with its newline */
	bool changed;
};

struct lines {
	struct line *at;
	long count;
};

static struct lines split(const char *text)
{
	struct lines lines = { 0 };
	for (size_t size; *text; text += size) {
		size = strcspn(text, "\n");
		size += text[size] == '\n';
		APPEND(lines.at, lines.count)->text = reader_over(text, size);
	}
	return lines;
}

static bool same(const struct line *a, const struct line *b)
{
	return a->text.left == b->text.left && !memcmp(a->text.next, b->text.next, a->text.left);
}

/* How far into `a` each diagonal, from -edits to edits, gets with that many edits. */
static int *row_of(int *reach, long edits)
{
	return reach + edits * edits + edits;
}

static bool comes_by_insertion(int *reach, long edits, long diagonal)
{
	const int *previous = row_of(reach, edits - 1);
	return diagonal == -edits || (diagonal != edits && previous[diagonal - 1] < previous[diagonal + 1]);
}

/* Returns the least number of edits, or -1 if there are too many. */
static long search(struct lines a, struct lines b, int *reach)
{
	for (long edits = 0; edits < EDITS_MAX; edits++) {
		for (long diagonal = -edits; diagonal <= edits; diagonal += 2) {
			long x = 0;
			if (edits)
				x = comes_by_insertion(reach, edits, diagonal)
					    ? row_of(reach, edits - 1)[diagonal + 1]
					    : row_of(reach, edits - 1)[diagonal - 1] + 1;
			while (x < a.count && x - diagonal < b.count && same(&a.at[x], &b.at[x - diagonal]))
				x++;
			row_of(reach, edits)[diagonal] = (int)x;
			if (x == a.count && x - diagonal == b.count)
				return edits;
		}
	}
	return -1;
}

static void mark_changes(struct lines a, struct lines b)
{
	for (; a.count && b.count && same(a.at, b.at); a.count--, b.count--)
		a.at++, b.at++;
	for (; a.count && b.count && same(&a.at[a.count - 1], &b.at[b.count - 1]); a.count--)
		b.count--;
	int *reach = must_have(malloc(sizeof *reach * EDITS_MAX * EDITS_MAX));
	long edits = a.count && b.count ? search(a, b, reach) : -1;
	for (long i = 0; edits < 0 && i < a.count + b.count; i++)
		(i < a.count ? &a.at[i] : &b.at[i - a.count])->changed = true;
	for (long diagonal = a.count - b.count; edits > 0; edits--) {
		bool inserted = comes_by_insertion(reach, edits, diagonal);
		diagonal += inserted ? 1 : -1;
		long x = row_of(reach, edits - 1)[diagonal];
		(inserted ? &b.at[x - diagonal] : &a.at[x])->changed = true;
	}
	free(reach);
}

/* A carriage return is harmless only before the newline. */
static void print_line(FILE *out, char sign, struct reader text)
{
	bool ended = text.next[text.left - 1] == '\n';
	bool returns = ended && text.left > 1 && text.next[text.left - 2] == '\r';
	char *shown = printable(reader_over(text.next, text.left - ended - returns), "\t");
	fprintf(out, "%c%s%s\n%s", sign, shown, returns ? "\r" : "",
		ended ? "" : "\\ No newline at end of file\n");
	free(shown);
}

/* A place in both texts. */
struct cursor {
	long x, y;
};

/* Moves past one line, and returns its sign; or 0 at the end. */
static char advance(struct lines a, struct lines b, struct cursor *at)
{
	bool removed = at->x < a.count && a.at[at->x].changed;
	bool added = !removed && at->y < b.count && b.at[at->y].changed;
	if (!removed && !added && at->x == a.count)
		return 0;
	at->x += !added;
	at->y += !removed;
	return removed ? '-' : added ? '+' : ' ';
}

static void print_hunk(FILE *out, struct lines a, struct lines b, struct cursor from, struct cursor to)
{
	fprintf(out, "@@ -%ld,%ld +%ld,%ld @@\n", from.x + (to.x > from.x), to.x - from.x,
		from.y + (to.y > from.y), to.y - from.y);
	while (from.x < to.x || from.y < to.y) {
		char sign = advance(a, b, &from);
		print_line(out, sign, sign == '+' ? b.at[from.y - 1].text : a.at[from.x - 1].text);
	}
}

void diff_print(FILE *out, const char *before, const char *after)
{
	struct lines a = split(before), b = split(after);
	mark_changes(a, b);
	struct cursor at = { 0 }, start = { 0 }, end = { 0 };
	bool open = false;
	for (long unchanged = 0;;) {
		struct cursor line = at;
		char sign = advance(a, b, &at);
		if (open && (!sign || (sign == ' ' && unchanged == 2 * CONTEXT_LINES))) {
			print_hunk(out, a, b, start, end);
			open = false;
		}
		if (!sign)
			break;
		if (sign != ' ' && !open) {
			start = (struct cursor){ line.x - MIN(unchanged, CONTEXT_LINES),
						 line.y - MIN(unchanged, CONTEXT_LINES) };
			open = true;
		}
		unchanged = sign == ' ' ? unchanged + 1 : 0;
		if (unchanged <= CONTEXT_LINES)
			end = at;
	}
	free(a.at);
	free(b.at);
}
