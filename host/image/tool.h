/* Running sentry-image, which has the network and archive libraries that the other commands lack. */
#pragma once

/* Runs it to its end, with `arguments` after its name and `input` (or nothing, for -1) on standard input.
 * Its output is dropped. Returns 0, or -1 with its message as the error. */
int image_tool_run(const char *const *arguments, int input);
