/* What `sentry-box mcp` parses: the lines of its client, and those of the interpreter in the guest. */
#include "cmd/box/commands.h"
#include "cmd/box/mcp/answer.h"
#include "cmd/box/mcp/request.h"
#include "cmd/box/snapshot.h"
#include "host/error.h"
#include "tests/fuzz/harness/command.h"
#include "tests/fuzz/harness/fuzz.h"

enum { REQUEST_BYTES_MAX = 900, PIECE_BYTES = 97, REPEATS = 100 };

/* The table of tools leads to these two, but no tool is run here. */

const char *box_create(const struct arguments *a)
{
	abort();
}

int snapshot_scratch_open(const struct options *o)
{
	abort();
}

void fuzz_prepare(void)
{
	json_prepare();
}

static void expect_one_line(const json_t *message)
{
	const char *line = json_dumps(message, JSON_COMPACT);
	EXPECT(line && !strchr(line, '\n') && json_loads(line, JSON_ALLOW_NUL, NULL));
}

static void check_request(const struct lines *lines)
{
	struct mcp_request r = mcp_request_parse(lines);
	EXPECT(!r.response == (r.kind != REQUEST_ANSWERED));
	if (r.response) {
		expect_one_line(r.response);
		EXPECT(!json_object_get(r.response, "result") != !json_object_get(r.response, "error"));
		EXPECT(!r.id || json_equal(json_object_get(r.response, "id"), r.id));
	}
	if (r.kind == REQUEST_CALL) {
		EXPECT(r.id && r.tool && tool_timeout_ms(r.arguments) > 0);
		for (const struct parameter *p = r.tool->parameters; p->name; p++)
			EXPECT(!p->required || field(r.arguments, p->name));
	}
	EXPECT(!error_take());
	mcp_request_free(&r);
}

static void read_as_client(struct reader input)
{
	struct lines lines = { .limit = REQUEST_BYTES_MAX };
	for (struct reader piece; input.left && reader_slice(&input, MIN(input.left, PIECE_BYTES), &piece);)
		while (lines_next(&lines, &piece))
			check_request(&lines);
	if (lines_next(&lines, &(struct reader){ (const uint8_t *)"\n", 1 }))
		check_request(&lines);
	buffer_free(&lines.line);
}

/* Now and then many times over, so that a short input makes output long enough to be cut. */
static void read_as_interpreter(struct reader input)
{
	static struct answer answer;
	memset(&answer, 0, sizeof answer);
	struct result result = { 0 };
	int rounds = input.left % 32 ? 1 : REPEATS;
	for (int i = 0; i < rounds; i++) {
		answer_add(&answer, input, &result);
		answer_add(&answer, reader_over("\n", 1), &result);
		excerpt_add(&answer.output.notes, input);
	}
	answer_finish(&answer, &result);
	json_t *finished = result_finish(&result);
	expect_one_line(finished);
	EXPECT(json_is_object(json_array_get(json_object_get(finished, "content"), 0)));
}

void fuzz_one(struct reader input)
{
	EXPECT(!run_as_command(read_as_client, input));
	EXPECT(!run_as_command(read_as_interpreter, input));
}
