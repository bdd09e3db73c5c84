/* The vDSO in a snapshot. Programs keep the addresses of its functions, and every stub has it at one address,
 * so as a rule a restore has nothing to do. On another kernel, or when the clocks need an offset, a proxy
 * takes its place: the saved image, with each function jumping to the host's. */
#pragma once

#include "base/snapshot/snapshot.h"

void vdso_snapshot(struct snapshot *s, bool clocks_shifted);
