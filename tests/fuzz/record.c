/* The record of a run, which the sentry writes and the launcher turns into a report. */
#include <sys/mman.h>

#include "common/protocol/record.h"
#include "host/json.h"
#include "host/launcher/launcher.h"
#include "host/report/document.h"
#include "host/report/log.h"
#include "tests/fuzz/harness/command.h"
#include "tests/fuzz/harness/fuzz.h"

static struct {
	struct run_record record;
	struct launcher_log log;
} * shared;

void fuzz_prepare(void)
{
	json_prepare();
	shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void forge_item(struct reader *input, struct record_list *list)
{
	struct record_item *item = &list->items[list->count++];
	uint8_t form = TAKE(input, uint8_t);
	struct reader text = take_piece(input);
	*item = (struct record_item){ .text_at = form & 1 ? RECORD_TEXT_BYTES - text.left : list->text_used,
				      .text_size = text.left };
	memcpy(list->text + item->text_at, text.next, text.left);
	list->text_used += text.left;
	list->cut |= form & 2;
	if (form & 4)
		take_bytes(input, item, form & 8 ? sizeof *item : sizeof item->values);
}

static void report(struct reader input)
{
	struct run_record *record = &shared->record;
	struct outcome outcome = { TAKE(&input, uint8_t) % (OUTCOME_FAILED + 1) };
	outcome.wait_status = TAKE(&input, int);
	for (int count = 0; input.left && count < 32; count++) {
		size_t kind = TAKE(&input, uint8_t) % (RECORD_KINDS + 1);
		if (kind < RECORD_KINDS)
			forge_item(&input, &record->lists[kind]);
		else
			take_bytes(&input, &record->syscalls[TAKE(&input, uint16_t) % SYSCALL_COUNT],
				   sizeof *record->syscalls);
	}
	json_t *document =
		document_make(&(struct sandbox){ .record = record, .log = &shared->log }, &outcome, 0);
	const char *text = json_ascii(document);
	EXPECT(json_loads(text, JSON_ALLOW_NUL, NULL) && !strchr(text, '\033'));
	summary_print(document);
}

void fuzz_one(struct reader input)
{
	EXPECT(!run_as_command(report, input));
	madvise(shared, sizeof *shared, MADV_DONTNEED);
}
