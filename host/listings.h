/* The tables that sentry-run prints for programs to read. */
#pragma once

const char *support_name(int support);

/* Number, name, support and note, between tabs. */
void list_syscalls(void);

/* The sentry's allowlist with these host_feature bits: a name a line. */
void list_host_syscalls(unsigned features);

/* Every process's allowlist: process, name, features, reason and constraints, between tabs. */
void list_host_surface(unsigned features);
