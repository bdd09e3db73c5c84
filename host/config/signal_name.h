/* Signals as people type them. */
#pragma once

/* Takes "9", "KILL" or "sigkill", and also "0". Returns -1 for anything else. */
int signal_parse(const char *text);
