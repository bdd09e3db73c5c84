/* Giving a sandbox the network that its engine has made. That is complete only by the time of `start`. */
#pragma once

#include "cmd/oci/record.h"

/* Takes over each interface in the stand-in's network namespace, and hands it to the sentry. */
void network_hand_over(const struct record *r);
