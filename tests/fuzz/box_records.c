/* The records of files and processes that a box's sentry writes, and the protocol's encoding of bytes. */
#include "cmd/box/server/server.h"
#include "tests/fuzz/harness/fuzz.h"

void fuzz_prepare(void)
{
	json_prepare();
}

/* Takes the reference. */
static void check_is_json(json_t *value)
{
	AUTO_BUFFER line = { 0 };
	if (value)
		message_append(&line, value);
	AUTO_JSON again = value ? json_loadb(line.data, line.size, 0, NULL) : NULL;
	EXPECT(!value || json_equal(value, again));
	json_decref(value);
}

static void check_round_trip(struct reader bytes)
{
	bool has_nul = bytes.left && memchr(bytes.next, '\0', bytes.left);
	AUTO_JSON as_data = data_encode(bytes);
	AUTO_JSON as_text = text_encode(bytes);
	AUTO_BUFFER data = { 0 };
	AUTO_BUFFER text = { 0 };
	EXPECT(data_decode(as_data, &data) && text_decode(as_text, &text) == !has_nul);
	EXPECT(data.size == bytes.left && text.size == bytes.left);
	EXPECT(!bytes.left ||
	       (!memcmp(data.data, bytes.next, bytes.left) && !memcmp(text.data, bytes.next, bytes.left)));
}

void fuzz_one(struct reader input)
{
	json_t *entries = entries_decode(input);
	for (size_t i = 0; i < json_array_size(entries); i++) {
		AUTO_BUFFER name = { 0 };
		EXPECT(text_decode(json_object_get(json_array_get(entries, i), "name"), &name));
		EXPECT(name.size && !strchr(name.data, '/') && strcmp(name.data, ".") &&
		       strcmp(name.data, ".."));
	}
	check_is_json(entries);
	check_is_json(entry_decode(input));
	check_is_json(processes_decode(input));
	check_round_trip(input);
}
