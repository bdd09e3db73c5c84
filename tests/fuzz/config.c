/* A bundle's config.json, as far as the request that the sentry gets. */
#include <sys/socket.h>
#include <sys/stat.h>

#include "cmd/fatal.h"
#include "cmd/oci/bundle.h"
#include "common/protocol/codec.h"
#include "host/cgroup/resources.h"
#include "host/json.h"
#include "tests/fuzz/harness/command.h"
#include "tests/fuzz/harness/fuzz.h"
#include "tests/wrap.h"

/* Whatever host path a mount names, it is not looked at. */
WRAP(int, stat, (const char *path, struct stat *status))
{
	return real_stat(strcmp(path, "/dev/null") ? "." : path, status);
}

void fuzz_prepare(void)
{
	json_prepare();
}

static void read_bundle(struct reader input)
{
	struct bundle bundle;
	bundle_read(".", &bundle);
	const struct container_config *container = &bundle.container;
	for (size_t i = 0; i < container->entry_count; i++)
		EXPECT(*container->entries[i].path == '/' && !strstr(container->entries[i].path, "/../"));

	struct message sent = { MESSAGE_CREATE, .control = { "id", bundle.container, bundle.process } }, got;
	struct list storage = { 0 };
	int pair[2];
	EXPECT(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) && !message_send(pair[0], &sent, 0));
	EXPECT(!message_receive_request(pair[1], &got, &storage));
	EXPECT(!strcmp(*got.control.process.argv, *bundle.process.argv));
	codec_storage_free(&storage);
	close(pair[0]);
	close(pair[1]);

	for (int unified = 1; unified >= 0; unified--)
		for (const struct setting *s =
			     resources_settings(field_object(bundle.config, "linux.resources"), unified);
		     s && s->file; s++)
			EXPECT(s->value && !strchr(s->file, '/'));
	exit_on_error();
}

void fuzz_one(struct reader input)
{
	scratch_write("config.json", input);
	run_as_command(read_bundle, input);
}
