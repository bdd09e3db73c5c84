/* Prints a review in git's format for patches. What it has no place for is in comments, which `git apply`
 * passes over. */
#include "host/changes/patch.h"

#include <stdio.h>
#include <strings.h>

#include "host/changes/binary_patch.h"
#include "host/changes/diff.h"
#include "host/error.h"
#include "host/escape.h"
#include "host/path.h"
#include "host/protection/pointers.h"

enum { TEXT_BYTES_MAX = 16 << 20 };

static const struct layer_state no_file;

/* One "diff --git". A change of type takes two. */
struct file_patch {
	const struct review *review;
	const struct step *step;
	const char *name;
	const struct layer_state *old, *new;
	const char *margin; /* "# " if git would refuse the whole patch for it, and otherwise "" */
	bool on_terminal;
};

static char *old_content(const struct step *step, const struct layer_state *old)
{
	if (step->host_as_shown && old->mode)
		return text_of("%s", step->host_as_shown);
	return content_of_host(step->path, old);
}

char *patch_hunks(const struct review *review, const struct step *step, const struct layer_state *old,
		  const struct layer_state *new)
{
	if (old->size == new->size && old->hash == new->hash && (step->keeps_file || !old->size))
		return text_of("%s", "");
	if (old->size > TEXT_BYTES_MAX || new->size > TEXT_BYTES_MAX)
		return NULL;
	char *before = old_content(step, old), *hunks = NULL;
	char *after =
		new->mode ? content_of_change(review_layer(review), &step->change.entry) : text_of("%s", "");
	if (strlen(before) == old->size && strlen(after) == new->size)
		hunks = diff_hunks(reader_over(before, old->size), reader_over(after, new->size));
	free(before);
	free(after);
	return hunks;
}

/* Whether a terminal would act on none of it. Line ends of DOS, and the letters of 8-bit encodings, pass. */
static bool is_harmless(const char *text)
{
	enum { FIRST_8_BIT_LETTER = 0xa0 };
	for (struct reader rest = reader_over(text, strlen(text)); rest.left;) {
		char shown[ESCAPED_BYTES_MAX + 1];
		const uint8_t *first = rest.next;
		escape_next(&rest, "\t\n\f", shown);
		bool escaped = *shown == '\\' && *first != '\\';
		if (escaped && *first < FIRST_8_BIT_LETTER && !(first[0] == '\r' && first[1] == '\n'))
			return false;
	}
	return true;
}

static void print_escaped(const char *margin, const char *text)
{
	for (size_t length; *text; text += length) {
		length = strcspn(text, "\n");
		char *line = printable(reader_over(text, length), "\t");
		printf("%s%s\n", margin, line);
		free(line);
		length += text[length] == '\n';
	}
}

/* In quotes, with C's escapes, unless every character is plain. */
static const char *quote(const char *side, const char *name)
{
	const char *path = text_of("%s%s%s", side, *name == '/' ? "" : "/", name);
	if (!strcmp(printable_text(path), path) && !strpbrk(path, "\"\\ "))
		return path;
	char *quoted = must_have(malloc(strlen(path) * strlen("\\000") + sizeof "\"\"")), *end = quoted;
	*end++ = '"';
	for (const uint8_t *byte = (const uint8_t *)path; *byte; byte++) {
		if (*byte == '"' || *byte == '\\')
			end += sprintf(end, "\\%c", *byte);
		else if (*byte < ' ' || *byte > '~')
			end += sprintf(end, "\\%03o", *byte);
		else
			*end++ = (char)*byte;
	}
	stpcpy(end, "\"");
	return quoted;
}

/* Git knows three modes. */
static mode_t git_mode(mode_t mode)
{
	if (S_ISREG(mode))
		return mode & S_IXUSR ? S_IFREG | 0755 : S_IFREG | 0644;
	return mode & S_IFMT;
}

static void print_binary(const struct file_patch *p)
{
	const struct layer_entry *entry = &p->step->change.entry;
	struct blob before = { p->old->mode, -1, .size = p->old->size };
	const struct blob after = { p->new->mode, review_layer(p->review), entry->content_at, p->new->size };
	if (S_ISREG(p->old->mode) && !p->step->host_as_shown)
		before.fd = open_host_file(p->step->path);
	else
		before.bytes = old_content(p->step, p->old);
	if (!error_status())
		binary_patch_print(&before, &after);
	if (before.fd >= 0)
		close(before.fd);
}

static void print_header(const struct file_patch *p, const char *a, const char *b)
{
	mode_t old = git_mode(p->old->mode), new = git_mode(p->new->mode);
	printf("%sdiff --git %s %s\n", p->margin, a, b);
	if (!old)
		printf("%snew file mode %06o\n", p->margin, new);
	else if (!new)
		printf("%sdeleted file mode %06o\n", p->margin, old);
	else if (old != new)
		printf("%sold mode %06o\n%snew mode %06o\n", p->margin, old, p->margin, new);
}

static void print_file(const struct file_patch *p)
{
	bool same_content = p->old->size == p->new->size && p->old->hash == p->new->hash;
	if (same_content && git_mode(p->old->mode) == git_mode(p->new->mode))
		return;
	const char *a = quote("a", p->name), *b = quote("b", p->name);
	char *hunks = same_content ? NULL : patch_hunks(p->review, p->step, p->old, p->new);
	if (error_status())
		return;
	bool for_git = !p->on_terminal && !*p->margin;
	if (hunks && for_git && !is_harmless(hunks)) {
		printf("# %s has control characters, so its patch is binary; as text:\n",
		       printable_text(p->name));
		print_escaped("# ", hunks);
		free(steal(hunks));
	}
	print_header(p, a, b);
	if (same_content)
		return;
	a = p->old->mode ? a : "/dev/null";
	b = p->new->mode ? b : "/dev/null";
	if (hunks)
		printf("%s--- %s\n%s+++ %s\n", p->margin, a, p->margin, b);
	if (hunks && for_git)
		fputs(hunks, stdout);
	else if (hunks)
		print_escaped(p->margin, hunks);
	else if (for_git)
		print_binary(p);
	else
		printf("%sBinary files %s and %s differ (%lu bytes, then %lu)\n", p->margin, a, b,
		       p->old->size, p->new->size);
	free(hunks);
}

/* Git takes no path through a .git, under any of the names that some file system gives it. */
static bool git_refuses(const char *path, mode_t mode)
{
	for (size_t length; *path; path += length + (path[length] != '\0')) {
		length = strcspn(path, "/\\");
		size_t stem = strcspn(path, "/\\:");
		while (stem && strchr(". ", path[stem - 1]))
			stem--;
		if ((stem == strlen(".git") && !strncasecmp(path, ".git", stem)) ||
		    (stem == strlen("git~1") && !strncasecmp(path, "git~1", stem)) ||
		    (S_ISLNK(mode) && stem == strlen(".gitmodules") &&
		     !strncasecmp(path, ".gitmodules", stem)))
			return true;
	}
	return false;
}

static void print_notes(const struct step *step, const char *name)
{
	mode_t old = step->host.mode, new = step->wanted.mode;
	bool same_type = !((old ^ new) & S_IFMT);
	if (step->verdict == STEP_PROTECTED)
		printf("# skipped by apply, since the host may run it unasked: %s\n", name);
	if (step->verdict == STEP_CONFLICT)
		printf("# conflict, since it has changed on the host: %s\n", name);
	if (step->host_as_shown)
		printf("# shown without what the guest did not see of the host's file: %s\n", name);
	if (step->sets_owner)
		printf("# owner %u:%u: %s\n", step->change.entry.uid, step->change.entry.gid, name);
	if (old && !has_content(old) && !same_type)
		printf("# deleted %s: %s\n", S_ISDIR(old) ? "directory" : "special file", name);
	if (new && !has_content(new) && !same_type)
		printf("# new %s, mode %03o: %s\n", S_ISDIR(new) ? "directory" : "FIFO",
		       new &APPLIED_MODE_BITS, name);
	else if (new && !S_ISLNK(new) && (old ^ new) & (S_IFMT | APPLIED_MODE_BITS) &&
		 ((new &(S_IFMT | APPLIED_MODE_BITS)) != git_mode(new) || git_mode(old) == git_mode(new)))
		printf("# mode %03o: %s\n", new &APPLIED_MODE_BITS, name);
	if (step->link_to && !step->keeps_file)
		printf("# hard link to %s: %s\n", printable_text(step->link_to->path), name);
}

static void print_step(struct file_patch p)
{
	const struct layer_state *old = has_content(p.step->host.mode) ? &p.step->host : &no_file;
	const struct layer_state *new = has_content(p.step->wanted.mode) ? &p.step->wanted : &no_file;
	print_notes(p.step, printable_text(p.name));
	bool refused = git_refuses(p.name, new->mode) || strlen(p.name) >= PATH_MAX;
	if (*p.name == '/' || p.step->host_as_shown) /* it is outside the checkout, or would not match */
		refused = true;
	p.margin = refused && !p.on_terminal ? "# " : "";
	if (old->mode && new->mode && (old->mode ^ new->mode) & S_IFMT) {
		p.old = old;
		p.new = &no_file;
		print_file(&p);
		old = &no_file;
	}
	p.old = old;
	p.new = new;
	print_file(&p);
}

void patch_print(const struct review *review)
{
	/* Git reads a patch's paths from the top of the checkout, wherever in it it is run. */
	const char *top = checkout_around(review->cwd);
	if (!top || !top[1])
		top = review->cwd;
	bool on_terminal = isatty(STDOUT_FILENO);
	for (size_t i = 0; i < review->count && !error_status(); i++) {
		const struct step *step = review->by_path[i];
		if (step->verdict != STEP_DONE)
			print_step((struct file_patch){ review, step, path_relative(step->path, top),
							.on_terminal = on_terminal });
	}
}
