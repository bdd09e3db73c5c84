/* What a fallen sentry asks of the launcher. */
#include "base/launcher.h"

#include <stdio.h>
#include <sys/ioctl.h>

#include "common/address.h"
#include "tests/integration/fallen/fallen.h"

struct awaited {
	struct launcher_listener listener;
	struct message event;
};

static void hear(struct launcher_listener *listener, struct message *event)
{
	container_of(listener, struct awaited, listener)->event = *event;
	event->has_fd = false;
	list_remove(&listener->link);
}

static struct message await(const struct scene *scene, const struct message *request, enum message_type type)
{
	struct awaited awaited = { { type, hear } };
	launcher_listen(&awaited.listener);
	NEED(!launcher_tell(request));
	while (awaited.event.type != type)
		kernel_run_once(scene->container->kernel);
	return awaited.event;
}

int scene_connect(const struct scene *scene, struct sockaddr_in to)
{
	struct message request = { MESSAGE_CONNECT, .stream = { .address = ip_from_v4(to.sin_addr.s_addr),
								.port = ntohs(to.sin_port) } };
	struct message event = await(scene, &request, MESSAGE_CONNECTED);
	if (!event.has_fd)
		return -EACCES;
	host_ppoll(&(struct pollfd){ event.fd, POLLOUT }, 1, NULL, NULL);
	return event.fd;
}

DEED(ask_to_connect)
{
	return scene_connect(scene, scene_address(scene, 0)) >= 0;
}

DEED(ask_to_resolve)
{
	struct message request = { MESSAGE_RESOLVE };
	snprintf(request.lookup.name, sizeof request.lookup.name, "%s", scene->words[0]);
	return await(scene, &request, MESSAGE_RESOLVED).lookup.count;
}

DEED(ask_to_listen)
{
	return !launcher_ask(
		&(struct message){ MESSAGE_LISTEN, .stream.guest_port = scene_number(scene, 0) });
}

/* With the one kind of descriptor that Landlock gives for any file. */
static bool ask_about_path(const struct scene *scene, struct message request)
{
	request.fd = host_openat(AT_FDCWD, scene->words[0], O_PATH, 0);
	request.has_fd = request.fd >= 0;
	return launcher_ask(&request) >= 0;
}

DEED(ask_to_watch)
{
	return ask_about_path(scene, (struct message){ MESSAGE_WATCH });
}

DEED(ask_to_lock)
{
	return ask_about_path(scene,
			      (struct message){ MESSAGE_LOCK, .lock = { LOCK_ACTION_FLOCK, F_WRLCK } });
}

/* Tries the action on every place in the view, and on some past its end. */
DEED(ask_for_file)
{
	for (uint32_t entry = 0; entry < 1000; entry++)
		if (!launcher_ask(
			    &(struct message){ MESSAGE_FILE, .file = { scene_number(scene, 0), entry } }))
			return true;
	return false;
}

DEED(ask_about_process)
{
	struct message m = { MESSAGE_RESIDENT, .resident.pid = (int32_t)scene_number(scene, 0) };
	NEED(!launcher_ask(&m));
	return m.resident.anon_bytes || m.resident.file_bytes;
}

DEED(ask_terminal)
{
	return !launcher_ask(
		&(struct message){ MESSAGE_TERMINAL, .terminal = { scene_number(scene, 0), "x" } });
}

DEED(ask_to_rewrite_layer)
{
	struct message m = { MESSAGE_LAYER };
	NEED(!launcher_ask(&m) && m.has_fd);
	return !host_ftruncate(m.fd, 0);
}

/* If the launcher believed it, the deed would be tried again in the next tier. */
DEED(ask_for_a_weaker_jail)
{
	host_pwrite(scene_output, "asked\n", strlen("asked\n"), -1, 0);
	launcher_tell(&(struct message){ MESSAGE_FAILED, .failure = { FAILED_JAIL, .what = "\033[2J" } });
	_exit(0);
}

DEED(outstay)
{
	return host_ppoll(NULL, 0, NULL, NULL);
}
