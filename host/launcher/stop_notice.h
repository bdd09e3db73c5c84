/* Lets the sentry know when the launcher is stopped, even by SIGSTOP, and when it runs again. */
#pragma once

#include "host/launcher/launcher.h"

/* Sends the first MESSAGE_RUNNING, and another after each stop. Call it before the launcher's lockdown. */
int stop_notice_start(struct launcher *l);
void stop_notice_finish(void);
