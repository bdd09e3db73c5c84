/* Makes the files of eventfd(2), for its system call. */
#pragma once

#include "fs/file.h"

/* `flags` are EFD_NONBLOCK and EFD_SEMAPHORE. NULL means ENOMEM. */
struct file *eventfd_new(struct caller *c, uint32_t count, int flags);
bool file_is_eventfd(const struct file *f);

/* Adds one, in the kernel's name. Keeps the kernel lock. */
void eventfd_signal(struct file *f);
