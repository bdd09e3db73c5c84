/* Published ports: the launcher listens on the host, and hands each connection to the sentry. */
#pragma once

#include "host/launcher/launcher.h"

enum { PUBLISHED_PORTS_MAX = 1024 };

/* Listens on each, and prints the ports that the host picked. */
int publish_listen(struct network_grants *grants);

/* For a TCP socket that listens already, and does not block. */
struct published_port publish_inherited(int fd, uint16_t guest_port);

/* Starts accepting, or goes on with it. */
void publish_resume(struct launcher *l);
void publish_stop(struct launcher *l);

/* Listens for one more, and fills in a host port of 0. Returns 0 or a negative errno. */
int publish_open(struct published_port *published);
