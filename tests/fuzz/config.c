/* A bundle's config.json, as far as the parcel that the sentry gets. */
#include <sys/stat.h>

#include "cmd/fatal.h"
#include "cmd/oci/bundle.h"
#include "host/cgroup/resources.h"
#include "host/json.h"
#include "host/report/text.h"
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
	const struct container_plan *plan = &bundle.parcel.container;
	for (size_t i = 0; i < plan->entry_count; i++)
		EXPECT(*plan->entries[i].path == '/' && !strstr(plan->entries[i].path, "/../"));

	struct buffer bytes = { 0 };
	parcel_pack(bundle.parcel, &bytes);
	const struct parcel *parcel = parcel_unpack(&bytes);
	EXPECT(parcel && !strcmp(*parcel->process.argv, *bundle.parcel.process.argv));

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
