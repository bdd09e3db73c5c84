/* Outgoing connections. The launcher resolves names and makes connections, and only those that the rules
 * allow: a sentry that was taken over gets no further than they do. */
#pragma once

#include "host/launcher/launcher.h"

/* Around the life of a sentry. Start it after the sentry's fork, and before the launcher's lockdown. */
int egress_start(struct launcher *l);
void egress_stop(struct launcher *l);

/* Tells the user, unless that line or too many others have been shown. */
void egress_note(struct launcher *l, const char *line);

/* The resolver's answer has the same type. Returns false if it is too busy. */
bool egress_ask_resolver(struct launcher *l, enum message_type type, const char *name);

/* Returns a socket that is connecting, or a negative errno. It applies no rule. */
int egress_connect(struct endpoint to);

/* Each hint is given once. After this, it is given once more. */
void egress_forget_hints(struct launcher *l);
