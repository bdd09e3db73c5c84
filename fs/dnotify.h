/* F_NOTIFY: a signal for the owner of an open directory when the guest changes what is in it. Every
 * function keeps the kernel lock. */
#pragma once

#include "fs/file.h"

/* Adds DN_ bits to those that `f` listens for; none ends that. `f` must have an `owner`. */
int dnotify_listen(struct file *f, uint32_t mask);
void dnotify_end(struct file *f);

/* `events` are inotify's. The second is for an entry that moves within `dir`. */
void dnotify_tell(struct inode *dir, uint32_t events);
void dnotify_tell_renamed(struct inode *dir);
