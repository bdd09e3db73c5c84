/* Listing granted directories, for the host and overlay file systems alike. Keeps the kernel lock. */
#pragma once

#include "fs/host/node.h"

/* The entries as the guest sees them. */
int host_node_list(struct host_node *dir, struct listing *out);
/* The entries as the host has them, withheld ones included. Only those that --hide names are left out. */
int host_node_list_as_stored(struct host_node *dir, struct listing *out);
