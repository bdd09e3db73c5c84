/* The command `ps`. Its own table has the guest's names and pids. With options, the host's ps describes the
 * host's processes, as under runc. */
#include "cmd/oci/ps.h"

#include <ctype.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "cmd/fatal.h"
#include "cmd/oci/commands.h"
#include "cmd/oci/request.h"
#include "common/clock.h"
#include "host/file.h"

enum { PS_TIMEOUT_SECONDS = 60, SECONDS_PER_DAY = 24 * 60 * 60, NAME_WIDTH = 8 };

/* As under runc, the names are the host's. */
static const char *user_name(uid_t uid)
{
	FILE *file = fopen("/etc/passwd", "re");
	const struct passwd *user = NULL;
	while (file && (user = fgetpwent(file)) && user->pw_uid != uid)
		continue;
	if (file)
		fclose(file);
	return user && strlen(user->pw_name) <= NAME_WIDTH ? text_of("%s", user->pw_name)
							   : text_of("%u", uid);
}

static void print_row(int64_t host_pid, const struct message_listed *p)
{
	uint64_t age_s = p->age_ns / NS_PER_SEC, cpu_s = p->cpu_ns / NS_PER_SEC;
	time_t start = time(NULL) - (time_t)age_s;
	char started[sizeof "Dec31"] = "?";
	strftime(started, sizeof started, age_s < SECONDS_PER_DAY ? "%H:%M" : "%b%d", localtime(&start));
	char *row = text_of("%-8ld %c %-8s %-7d %-7d %-2lu %-5s %-8s %02lu:%02lu:%02lu %s", host_pid,
			    p->state, user_name(p->uid), p->pid, p->parent, p->cpu_ns / (p->age_ns / 100 + 1),
			    started, p->terminal ? text_of("pts/%u", minor(p->terminal)) : "?", cpu_s / 3600,
			    cpu_s / 60 % 60, cpu_s % 60, p->name);
	for (char *byte = row; *byte; byte++) /* the guest chose its name */
		*byte = isprint((unsigned char)*byte) ? *byte : '?';
	puts(row);
}

/* Adds the host's pids to `pids`, and returns the count of tasks. */
static int64_t list_processes(const struct record *r, json_t *pids, bool print)
{
	AUTO_FD connection = container_connect(r);
	struct message answer =
		client_exchange(connection, (struct message){ MESSAGE_LIST, .control.id = r->id });
	json_t *stubs = pids ? container_stubs(r) : NULL;
	for (size_t rows = 0; answer.type == MESSAGE_PROCESS && rows < PID_LIMIT; rows++) {
		json_t *host_pid = stubs ? field(stubs, text_of("%d", answer.listed.stub)) : NULL;
		json_array_append(pids, host_pid);
		if (print)
			print_row(json_integer_value(host_pid), &answer.listed);
		answer = client_receive(connection);
	}
	if (answer.type == MESSAGE_REPLY)
		return answer.result;
	if (!client_heard_status(&answer))
		fatal("cannot list the processes of %s: %s", r->id, client_explain(&answer, NULL));
	return 0;
}

int64_t container_count_tasks(const struct record *r)
{
	return list_processes(r, NULL, false);
}

/* The start of a line's word, counted from 0; or the line's end. */
static const char *word_of(const char *line, size_t number)
{
	line += strspn(line, " ");
	for (; number && *line; number--) {
		line += strcspn(line, " ");
		line += strspn(line, " ");
	}
	return line;
}

static size_t find_pid_column(const char *heading)
{
	const char *word;
	for (size_t column = 0; *(word = word_of(heading, column)); column++)
		if (strcspn(word, " \n") == strlen("PID") && !memcmp(word, "PID", strlen("PID")))
			return column;
	fatal("the output of ps has no PID column; add one to its options");
}

static bool is_among(const json_t *pids, int64_t pid)
{
	field_for_each(each, pids, "")
		if (json_integer_value(each) == pid)
			return true;
	return false;
}

static void print_host_rows(struct words options, const json_t *pids)
{
	json_t *command = json_pack("[s]", "ps");
	json_array_extend(command, json_strings(options.list, options.count));
	int output = memory_file("", 0);
	const char *fault = host_program_run_into(output, "ps", field_strings(command, ""),
						  (const char **)environ, "", PS_TIMEOUT_SECONDS);
	if (fault)
		fatal("ps failed: %s", fault);
	FILE *table = must_have(fdopen(output, "r"));
	char *line = NULL;
	size_t size, column = 0;
	rewind(table);
	for (bool heading = true; getline(&line, &size, table) > 0; heading = false) {
		if (heading)
			column = find_pid_column(line);
		if (heading || is_among(pids, strtol(word_of(line, column), NULL, 10)))
			fputs(line, stdout);
	}
	free(line);
	fclose(table);
}

int command_ps(const struct arguments *a)
{
	struct record r = record_load(a->root, *a->operands.list);
	struct words options = { a->operands.list + 1, a->operands.count - 1 };
	bool as_json = arguments_want_json(a), own_table = !as_json && !options.count;
	json_t *pids = json_array();
	if (own_table)
		puts("HOSTPID  S UID      PID     PPID    C  STIME TTY      TIME     CMD");
	list_processes(&r, pids, own_table);
	if (as_json)
		puts(json_line(pids));
	else if (!own_table)
		print_host_rows(options, pids);
	return 0;
}
