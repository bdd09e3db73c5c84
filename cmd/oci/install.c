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
#define WITHOUT_CGROUPS "[\"crun\", \"krun\", \"" RUNTIME_NAME "\"]\n"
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

/* Podman and CRI-O read a directory of such files, so this one is the runtime's own. */
static char *as_drop_in(const char *path, const char *old, const char *text)
{
	static const char heading[] = "# Written by sentry-oci install.\n";
	if (old[strspn(old, " \t\r\n")] && strncmp(old, heading, strlen(heading)) != 0)
		fatal("%s has other settings; name a new file in the engine's conf.d directory", path);
	return text_of("%s%s", heading, text);
}

/* Podman allows --cgroups=disabled only with the runtimes that are listed; the others are its defaults. Its
 * manual spells the key with an s, and its parser without. */
static char *for_podman(const char *program, const char *path, const char *old)
{
	static const char lists[] = "runtime_supports_nocgroup = " WITHOUT_CGROUPS
				    "runtime_supports_nocgroups = " WITHOUT_CGROUPS;
	return as_drop_in(path, old,
			  text_of("[engine]\n%s\n[engine.runtimes]\n" RUNTIME_NAME " = [%s]\n", lists,
				  json_line(json_lossy(program))));
}

/* A pod's first container, which CRI-O would leave out, holds the sentry apart from the others' limits. */
static char *for_crio(const char *program, const char *path, const char *old)
{
	return as_drop_in(
		path, old,
		text_of("[crio.runtime]\ndrop_infra_ctr = false\n\n[crio.runtime.runtimes." RUNTIME_NAME
			"]\nruntime_path = %s\n"
			"runtime_type = \"oci\"\nruntime_root = \"/run/sentry-oci\"\n",
			json_line(json_lossy(program))));
}

static const struct engine {
	const char *name;
	char *(*configure)(const char *program, const char *path, const char *old);
} engines[] = { { "docker", for_docker },
		{ "containerd", for_containerd },
		{ "podman", for_podman },
		{ "cri-o", for_crio } };

static const struct engine *engine_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(engines); i++)
		if (!strcmp(engines[i].name, name))
			return &engines[i];
	fatal("cannot install for \"%s\"; name docker, containerd, podman or cri-o", name);
}

int command_install(const struct arguments *a)
{
	const struct engine *engine = engine_named(*a->operands.list);
	const char *path = a->operands.count > 1 ? a->operands.list[1] : NULL;
	const char *program = path_link_target("/proc/self/exe");
	if (!program)
		fatal("cannot find this program's own path: %m");
	const char *old = path ? path_read(path, CONFIG_BYTES_MAX, &(size_t){ 0 }) : "";
	if (!old && errno != ENOENT)
		fatal("cannot read \"%s\": %m", path);
	char *text = engine->configure(program, path, old ?: "");
	if (!path) {
		fputs(text, stdout);
		return 0;
	}
	umask(0);
	host_directories_make(path_parent(path_absolute(path)), 0755);
	if (!host_file_replace(realpath(path, NULL) ?: path, text,
			       old ? path_mode(path, 0) & ACCESSPERMS : 0644))
		fatal("cannot write \"%s\": %m", path);
	printf("%s has the runtime \"" RUNTIME_NAME "\"; restart %s if it is running\n", path, engine->name);
	return 0;
}
