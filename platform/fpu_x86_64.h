/* Floating-point state as Linux puts it in a signal frame (XSAVE), for signals, clone and ptrace. */
#pragma once

#include <signal.h>

#include "common/types.h"

enum { FPU_LEGACY_BYTES = 512, FPU_MAX_BYTES = 6144, FPU_ALIGNMENT = 64 };

struct fpu {
	uint16_t control, status, tags, opcode;
	uint64_t instruction, operand;
	uint32_t mxcsr, mxcsr_mask;
	uint8_t registers[432];
	struct _fpx_sw_bytes layout;
	uint8_t extended[FPU_MAX_BYTES - FPU_LEGACY_BYTES];
};
static_assert(offsetof(struct fpu, extended) == FPU_LEGACY_BYTES, "FXSAVE's layout");

/* The size that the legacy part claims for the whole, kept within the struct. The host judges the rest. */
static inline size_t fpu_size(const struct fpu *fpu)
{
	size_t claimed = fpu->layout.extended_size;
	bool extended = fpu->layout.magic1 == FP_XSTATE_MAGIC1 && claimed > FPU_LEGACY_BYTES;
	return extended && claimed <= FPU_MAX_BYTES ? claimed : FPU_LEGACY_BYTES;
}

static inline void fpu_reset(struct fpu *fpu)
{
	memset(fpu, 0, FPU_LEGACY_BYTES);
	fpu->control = 0x37f;
	fpu->mxcsr = 0x1f80;
	fpu->mxcsr_mask = 0xffff;
}
