/* The devices that Linux numbers under "mem": null, zero, full, random and urandom. */
#pragma once

#include "fs/file.h"

enum { MEMORY_MAJOR = 1 };
enum { MINOR_NULL = 3, MINOR_ZERO = 5, MINOR_FULL = 7, MINOR_RANDOM = 8, MINOR_URANDOM = 9 };

/* A file_opener. Returns 0, or -ENXIO if the inode names none of them. */
int memory_device_open(struct caller *c, struct file *f);
