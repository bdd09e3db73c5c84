/* The ioctls by which any socket reads and changes the interfaces of its namespace. */
#pragma once

#include "net/socket.h"

/* Drops the kernel lock. Returns -ENOTTY for other requests. */
long interface_ioctl(struct caller *c, const struct socket *s, uint32_t request, gaddr_t arg);
