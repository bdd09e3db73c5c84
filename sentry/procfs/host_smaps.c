/* Reads and parses the smaps file of a stub, which the launcher opens. */
#include "sentry/procfs/host_smaps.h"

#include <stdlib.h>

#include "base/launcher.h"
#include "common/heap.h"
#include "platform/platform.h"

enum { CHUNK_BYTES = 32 << 10 }; /* several times the longest line */

const char *const page_figure_names[PAGE_FIGURE_COUNT] = {
	"Rss:",
	"Pss:",
	"Pss_Dirty:",
	"Shared_Clean:",
	"Shared_Dirty:",
	"Private_Clean:",
	"Private_Dirty:",
	"Referenced:",
	"Anonymous:",
	"KSM:",
	"LazyFree:",
	"AnonHugePages:",
	"ShmemPmdMapped:",
	"FilePmdMapped:",
	"Shared_Hugetlb:",
	"Private_Hugetlb:",
	"Swap:",
	"SwapPss:",
	[PAGES_LOCKED] = "Locked:",
};

static void parse_line(const char *line, struct buffer *ranges)
{
	char *rest;
	struct host_range range = { strtoul(line, &rest, 16) };
	if (*rest == '-') {
		range.end = strtoul(rest + 1, NULL, 16);
		buffer_append(ranges, &range, sizeof range);
		return;
	}
	if (!ranges->size || ranges->failed)
		return;
	struct host_range *last = (struct host_range *)(ranges->data + ranges->size) - 1;
	for (size_t i = 0; i < PAGE_FIGURE_COUNT; i++) {
		size_t length = strlen(page_figure_names[i]);
		if (!strncmp(line, page_figure_names[i], length))
			last->kib[i] = strtoul(line + length, NULL, 10);
	}
}

static void parse_file(int fd, char *chunk, struct buffer *ranges)
{
	size_t kept = 0;
	for (ssize_t got; (got = UNLOCKED(host_pread(fd, chunk + kept, CHUNK_BYTES - kept, -1, 0))) > 0;) {
		char *line = chunk, *end = chunk + kept + got;
		for (char *newline; (newline = memchr(line, '\n', end - line)); line = newline + 1) {
			*newline = '\0';
			parse_line(line, ranges);
		}
		kept = end - line;
		memmove(chunk, line, kept);
	}
}

void host_smaps_read(struct mm *mm, struct buffer *ranges)
{
	struct message m = { MESSAGE_MAPPINGS, .resident.pid = space_host_pid(mm->space) };
	AUTO_FREE char *chunk = kalloc_raw(CHUNK_BYTES);
	ranges->failed |= !chunk;
	if (!chunk || launcher_ask(&m) < 0 || !m.has_fd)
		return;
	parse_file(m.fd, chunk, ranges);
	message_close(&m);
}
