/* The fields of each type of message, for common/protocol/message.c. */
#pragma once

#include "common/protocol/codec.h"
#include "common/protocol/message.h"

/* Encodes or decodes the body that goes with m->type. */
void message_fields(struct codec *c, struct message *m);
