/* Explains to the user of sentry-run why a command did not work as on the host, and which option would
 * help. It follows PATH, symlinks, #! lines and ELF interpreters as the guest would see them. */
#include "cmd/run/diagnose.h"

#include <elf.h>

#include "common/buffer.h"
#include "common/x86_64.h"
#include "host/config/repository.h"
#include "host/escape.h"
#include "host/path.h"
#include "host/say.h"

enum { PROGRAM_HEAD_BYTES = 4096, STEPS_MAX = 16, SOCKET_TABLE_BYTES_MAX = 1 << 20 };

/* The first program called `name` along `list`, in the sandbox or (with no layout) on the host. */
static char *search(const struct layout *layout, const char *list, const char *cwd, const char *name)
{
	char *rest = text_of("%s", list ?: "");
	for (char *directory; (directory = strsep(&rest, ":"));) {
		char *path = path_join(path_join(cwd ?: "/", directory), name);
		struct layout_lookup found = { LOOKUP_FOUND, .source = path };
		if (layout)
			found = layout_look_up(layout, path);
		mode_t mode = found.state == LOOKUP_FOUND && found.source ? path_mode(found.source, 0)
									  : found.in_image.mode;
		if (S_ISREG(mode) && mode & 0111)
			return path;
	}
	return NULL;
}

static char *search_guest(const struct options *o, const struct plan *plan, const char *name)
{
	return search(&plan->layout, environment_get(&o->environment, "PATH"), plan->workdir, name);
}

static char *search_host(const struct plan *plan, const char *name)
{
	return search(NULL, getenv("PATH"), plan->host_cwd, name);
}

static char *elf_interpreter(struct reader file)
{
	Elf64_Ehdr header;
	struct reader start = file, table = file, name;
	if (!reader_copy(&start, &header, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    !reader_skip(&table, header.e_phoff))
		return NULL;
	for (Elf64_Phdr segment; header.e_phnum-- && reader_copy(&table, &segment, sizeof segment);)
		if (segment.p_type == PT_INTERP && reader_skip(&file, segment.p_offset) &&
		    reader_slice(&file, segment.p_filesz, &name))
			return text_of("%.*s", (int)name.left, name.next);
	return NULL;
}

/* What runs the program in a host file, or NULL. After a #! line, *argument is its second word. */
static char *interpreter_of(const char *source, char **argument)
{
	size_t size;
	char *head =
		source && S_ISREG(path_mode(source, 0)) ? path_read(source, PROGRAM_HEAD_BYTES, &size) : NULL;
	*argument = NULL;
	if (!head || strncmp(head, "#!", 2) != 0)
		return head ? elf_interpreter(reader_over(head, size)) : NULL;
	char *rest, *interpreter = strtok_r(strsep(&head, "\n") + 2, " \t", &rest);
	*argument = strtok_r(NULL, " \t", &rest);
	return interpreter;
}

/* What to grant for a program: its installation, or its directory, but never more than is plainly its own. */
static const char *grant_for(const struct options *o, const char *path)
{
	const char *directory = path_parent(path), *prefix = path_parent(directory);
	if (!strcmp(strrchr(directory, '/'), "/bin") && S_ISDIR(path_mode(path_join(prefix, "lib"), 0)) &&
	    !account_home_is_within(&o->caller, prefix) && strcmp(basename(prefix), ".local") != 0)
		return prefix;
	if (!strcmp(strrchr(directory, '/'), "/shims") && !account_home_is_within(&o->caller, prefix))
		return prefix; /* of pyenv and its kin */
	bool shared = account_home_is_within(&o->caller, directory) || path_mode(directory, 0) & S_ISVTX;
	return shared ? path : directory;
}

struct need {
	const char *path;    /* the first that the guest lacks, or NULL if it lacks nothing */
	const char *grants;  /* " --ro ..." for everything that it lacks */
	const char *trouble; /* or else why no grant would help */
};

static struct need find_need(const struct options *o, const struct plan *plan, const char *path)
{
	struct need need = { .grants = "" };
	struct layout trial = { 0 };
	for (size_t i = 0; i < plan->layout.count; i++)
		*APPEND(trial.parts, trial.count) = plan->layout.parts[i];
	for (int step = 0; path && step < STEPS_MAX; step++) {
		struct layout_lookup at =
			layout_look_up(&trial, *path == '/' ? path : path_join(plan->workdir, path));
		char *argument;
		if (at.state == LOOKUP_FOUND) {
			path = interpreter_of(at.source, &argument);
			continue;
		}
		if (at.state == LOOKUP_HIDDEN)
			return (struct need){ at.path,
					      .trouble = "is hidden; remove the --hide that covers it" };
		if (strchr(at.path, '\r'))
			return (struct need){
				at.path,
				.trouble = "ends in a carriage return; save the script with Unix line endings"
			};
		if (layout_owner(&trial, at.path)->entry.image)
			return (struct need){ at.path, .trouble = "is not in the image" };
		if (plan->has_root_tree && at.source)
			return (struct need){ at.path, .trouble = "is not in the --rootfs" };
		if (!path_mode(at.path, 0))
			return (struct need){ at.path, .trouble = "does not exist, on the host either" };
		need.path = need.path ?: at.path;
		if (tool_is_managed(at.path)) {
			need.grants = text_of("%s --tool %s", need.grants, for_shell(at.path));
			break;
		}
		const char *grant = grant_for(o, at.path);
		need.grants = text_of("%s --ro %s", need.grants, for_shell(grant));
		layout_add(&trial,
			   (struct layout_part){ { VIEW_RO, grant }, layout_look_up(NULL, grant).path });
	}
	free(trial.parts);
	return need;
}

/* The options that would make `name` mean the host's program at `path`. NULL if there are none. */
static const char *remedy_for_name(const struct options *o, const struct plan *plan, const char *path)
{
	struct need need = find_need(o, plan, path);
	if (need.trouble)
		return NULL;
	if (tool_is_managed(path))
		return text_of(" --tool %s", for_shell(basename(path)));
	const char *list = environment_get(&o->environment, "PATH"), *directory = path_parent(path);
	if (need.path && strstr(text_of(":%s:", list), text_of(":%s:", directory)))
		return need.grants;
	return text_of("%s -e %s", need.grants, for_shell(text_of("PATH=%s:%s", directory, list)));
}

static bool explain_name(const struct options *o, const struct plan *plan, const char *name)
{
	const char *on_host = search_host(plan, name);
	const char *remedy = on_host ? remedy_for_name(o, plan, on_host) : NULL;
	if (remedy)
		say("%s: command not found in the sandbox; on the host it is %s, so add%s", name, on_host,
		    remedy);
	else if (on_host)
		say("%s: command not found in the sandbox: %s %s", name, find_need(o, plan, on_host).path,
		    find_need(o, plan, on_host).trouble);
	return on_host;
}

static void explain_missing(const struct options *o, const struct plan *plan, const char *name)
{
	const char *path = strchr(name, '/') ? name : search_guest(o, plan, name);
	if (!path && o->image) {
		say("%s: command not found in the image %s; check the name, or give its path", name,
		    o->image_name);
		return;
	}
	if (!path) {
		if (!*name || !explain_name(o, plan, name))
			say("%s: command not found, in the sandbox or on the host; check the name, or give "
			    "its path",
			    name);
		return;
	}
	struct need need = find_need(o, plan, path);
	const char *from_host_cwd = path_join(plan->host_cwd ?: "/", path);
	if (need.trouble && *path != '/' && !o->workdir && strcmp(plan->workdir, plan->host_cwd ?: "") != 0 &&
	    path_mode(from_host_cwd, 0))
		say("%s: not found, because the current directory is not in the sandbox; add --ro %s -w %s",
		    name, for_shell(from_host_cwd), for_shell(plan->host_cwd));
	else if (need.trouble)
		say("%s: not found: %s %s", name, need.path, need.trouble);
	else if (need.path)
		say("%s: not found: %s is on the host but not in the sandbox; add%s", name, need.path,
		    need.grants);
	else
		say("%s: %s", name, strerror(ENOENT));
}

/* The host's program that `name` means, if it is in a system directory and not every user may run it. */
static const char *private_system_program(const struct options *o, const struct plan *plan, const char *name)
{
	const char *path = strchr(name, '/') ? path_join(plan->workdir, name) : search_guest(o, plan, name);
	struct layout_lookup at = layout_look_up(&plan->layout, path ?: "/");
	if (!at.source || layout_owner(&plan->layout, at.path)->entry.kind != VIEW_SYSTEM)
		return NULL;
	mode_t mode = path_mode(at.source, 0), public = S_IROTH | S_IXOTH;
	return mode & S_IXUSR && (mode & public) != public ? at.source : NULL;
}

void diagnose_exec(const struct options *o, const struct plan *plan, int err)
{
	const char *name = o->command[0];
	const char *source = layout_look_up(&plan->layout, path_join(plan->workdir, name)).source;
	const char *private = err == EACCES ? private_system_program(o, plan, name) : NULL;
	if (err == ENOENT)
		explain_missing(o, plan, name);
	else if (err == EACCES && source && S_ISDIR(path_mode(source, 0)))
		say("%s: is a directory; name a program", name);
	else if (private)
		say("%s: Permission denied: system directories show only what every user may read; add --ro "
		    "%s",
		    name, for_shell(private));
	else if (err == EACCES)
		say("%s: Permission denied; make it executable with chmod +x, or name its interpreter first",
		    name);
	else if (err == ENOEXEC)
		say("%s: Exec format error: it is neither an " ARCH_SHOWN_NAME
		    " program nor a script with a #! line",
		    name);
	else
		say("%s: %s", name, strerror(err));
}

void diagnose_other_program(const struct options *o, const struct plan *plan)
{
	const char *name = o->command[0];
	if (strchr(name, '/') || plan->has_root_tree)
		return;
	const char *on_host = search_host(plan, name),
		   *in_guest = on_host ? search_guest(o, plan, name) : NULL;
	if (!in_guest || tools_provide(&o->tools, path_parent(in_guest)) ||
	    !strcmp(layout_look_up(NULL, on_host).path, layout_look_up(&plan->layout, in_guest).source))
		return;
	const char *remedy = strcmp(on_host, in_guest) ? remedy_for_name(o, plan, on_host) : NULL;
	if (remedy)
		say("note: %s is %s in the sandbox, but %s on the host; for the host's, add%s", name,
		    in_guest, on_host, remedy);
}

/* `#!/usr/bin/env NAME` starts well enough, and then env cannot find NAME. */
static void note_env_script(const struct options *o, const struct plan *plan)
{
	const char *name = o->command[0];
	const char *path = strchr(name, '/') ? path_join(plan->workdir, name) : search_guest(o, plan, name);
	char *wanted,
		*interpreter =
			path ? interpreter_of(layout_look_up(&plan->layout, path).source, &wanted) : NULL;
	if (interpreter && wanted && !strcmp(basename(interpreter), "env") && !search_guest(o, plan, wanted))
		explain_name(o, plan, wanted);
}

static void note_withheld_cwd(const struct options *o, const struct plan *plan)
{
	for (char **argument = o->command + 1; *argument; argument++) {
		const char *path = path_join(plan->host_cwd, *argument);
		if (**argument != '/' && path_mode(path, 0) &&
		    layout_look_up(&plan->layout, path).state == LOOKUP_MISSING) {
			say("note: the current directory is not in the sandbox, since it holds your home; "
			    "for \"%s\", add --ro %s -w %s",
			    *argument, for_shell(path), for_shell(plan->host_cwd));
			return;
		}
	}
}

void diagnose_discarded(const struct plan *plan, uint32_t written)
{
	const char *places = "", *remedy = "";
	bool cwd_named = false;
	unsigned bit = 0;
	for (size_t i = 0; i < plan->layout.count; i++) {
		const struct layout_part *part = &plan->layout.parts[i];
		bit += part->implicit;
		if (!part->implicit || !(written & 1U << (MIN(bit, 32) - 1)))
			continue;
		bool is_tool = tool_is_virtualenv(part->source);
		if (cwd_named && (!is_tool || path_below(part->source, plan->host_cwd)))
			continue;
		cwd_named |= !is_tool; /* what --repo grants follows the current directory */
		places = text_of("%s%s%s", places, *places ? " and " : "",
				 is_tool ? part->source : plan->host_cwd);
		remedy = text_of("%s --rw %s", remedy, is_tool ? for_shell(part->entry.path) : ".");
	}
	if (*remedy)
		say("changes to %s were discarded; to keep them, add%s", places, remedy);
}

void diagnose_git(const struct options *o, const struct plan *plan)
{
	const char *hint = repository_hint(o, plan);
	if (*hint)
		say("note: git cannot reach all of this checkout's repository from the sandbox; add%s", hint);
}

/* In /proc/net/tcp a listener's line has its own port, a peer of all zeroes, and the state 0A. */
static bool host_listens(const char *table, int address_digits, uint16_t port)
{
	char *text = path_read(table, SOCKET_TABLE_BYTES_MAX, &(size_t){ 0 });
	bool found = text && strstr(text, text_of(":%04X %0*d:0000 0A ", port, address_digits, 0));
	free(text);
	return found;
}

void diagnose_loopback(const struct options *o, uint16_t port)
{
	const struct net_policy *policy = &o->network.policy;
	if (policy_allows_name(policy, HOST_ALIAS, port) ||
	    policy_allows_address(policy, (struct endpoint){ ip_loopback(AF_INET), port }))
		return;
	if (host_listens("/proc/net/tcp", 8, port) || host_listens("/proc/net/tcp6", 32, port))
		say("note: the sandbox has a localhost of its own; to reach the host's server, connect to "
		    "%s:%u and add --allow-net %s:%u",
		    HOST_ALIAS, port, HOST_ALIAS, port);
}

void diagnose_exit(const struct options *o, const struct plan *plan, int code)
{
	if (code == EXIT_NOT_FOUND)
		note_env_script(o, plan);
	if (code && plan->cwd_withheld)
		note_withheld_cwd(o, plan);
}
