/* `install`: an engine's configuration for this program, printed or added to a file. */
#include <stdio.h>
#include <sys/stat.h>

#include "cmd/fatal.h"
#include "cmd/oci/commands.h"
#include "host/file.h"
#include "host/json.h"
#include "host/path.h"

#define RUNTIME_NAME "sentry"
#define SHIM_TYPE "runtime_type = \"io.containerd.runc.v2\"\n"
enum { CONFIG_BYTES_MAX = 1 << 20 };

static json_t *object_at(json_t *parent, const char *key)
{
	if (!field_object(parent, key))
		json_object_set_new(parent, key, json_object());
	return field(parent, key);
}

static char *for_docker(const char *program, const char *path, const char *old)
{
	json_t *config = old[strspn(old, " \t\r\n")] ? json_read(path) : json_object();
	json_object_set_new(object_at(object_at(config, "runtimes"), RUNTIME_NAME), "path",
			    json_lossy(program));
	exit_on_error();
	return text_of("%s\n", json_page(config));
}

/* The lines of a TOML file, without comments, blanks or quotes: enough to recognise a table or a setting. */
static char *bare(const char *toml)
{
	char *text = text_of("\n%s\n", toml), *to = text;
	for (const char *from = text; *from; from++) {
		if (*from == '#')
			from = strchr(from, '\n');
		if (!strchr(" \t\r\"'", *from))
			*to++ = *from;
	}
	*to = '\0';
	return text;
}

/* The file is only ever added to, so nothing in it is lost, down to its comments. */
static char *for_containerd(const char *program, const char *path, const char *old)
{
	const char *lines = bare(old), *quoted = json_line(json_lossy(program));
	bool empty = !lines[strspn(lines, "\n")];
	bool split_cri = strstr(lines, "\nversion=3\n") || strstr(lines, "\nversion=4\n");
	if (!empty && !split_cri && !strstr(lines, "\nversion=2\n"))
		fatal("%s has no \"version = 2\", 3 or 4; \"containerd config dump\" gives it in that form",
		      path);
	if (strstr(lines, ".runtimes." RUNTIME_NAME "]") || strstr(lines, ".runtimes." RUNTIME_NAME "=")) {
		if (!strstr(lines, bare(text_of("BinaryName=%s", quoted))))
			fatal("%s has another runtime named " RUNTIME_NAME "; remove that first", path);
		return text_of("%s", old);
	}
	const char *runtimes = text_of("plugins.\"io.containerd.%s\".containerd.runtimes",
				       split_cri ? "cri.v1.runtime" : "grpc.v1.cri");
	char *text = text_of("%s%s\n", old, empty ? "version = 2\n" : "");
	if (!strstr(lines, "runtimes")) /* naming one runtime drops containerd's default */
		text = text_of("%s[%s.runc]\n" SHIM_TYPE "\n", text, runtimes);
	return text_of("%s[%s." RUNTIME_NAME "]\n" SHIM_TYPE "\n[%s." RUNTIME_NAME
		       ".options]\nBinaryName = %s\n%s",
		       text, runtimes, runtimes, quoted,
		       strstr(lines, "\nSystemdCgroup=true\n") ? "SystemdCgroup = true\n" : "");
}

int command_install(const struct arguments *a)
{
	const char *engine = *a->operands.list, *path = a->operands.count > 1 ? a->operands.list[1] : NULL;
	bool docker = !strcmp(engine, "docker");
	if (!docker && strcmp(engine, "containerd") != 0)
		fatal("cannot install for \"%s\"; name docker or containerd", engine);
	const char *program = path_link_target("/proc/self/exe");
	if (!program)
		fatal("cannot find this program's own path: %m");
	const char *old = path ? path_read(path, CONFIG_BYTES_MAX, &(size_t){ 0 }) : "";
	if (!old && errno != ENOENT)
		fatal("cannot read \"%s\": %m", path);
	char *text = (docker ? for_docker : for_containerd)(program, path, old ?: "");
	if (!path) {
		fputs(text, stdout);
		return 0;
	}
	umask(0);
	if (!host_file_replace(realpath(path, NULL) ?: path, text,
			       old ? path_mode(path, 0) & ACCESSPERMS : 0644))
		fatal("cannot write \"%s\": %m", path);
	printf("%s has the runtime \"" RUNTIME_NAME "\"; restart %s to use it\n", path, engine);
	return 0;
}
