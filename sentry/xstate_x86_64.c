/* Converts between the XSAVE area of a signal frame and the one that debuggers read and write. */
#include "sentry/xstate_x86_64.h"

#include <cpuid.h>

#include "platform/platform.h"
#include "sentry/snapshot/snapshot.h"

enum { XSAVE_LEAF = 0xd, LEGACY_FEATURES = 3, PKRU_FEATURE = 9, TILE_FEATURES = 3 << 17 };

struct xsave_header {
	uint64_t in_use, reserved[7];
};

static struct {
	uint64_t features;
	size_t size;
	struct {
		uint32_t offset, size;
	} parts[32];
} processor;

/* CPUID is slow in a virtual machine, so it is asked once. A guest cannot enable the tiles of AMX. */
size_t xstate_size(void)
{
	uint32_t a = 0, b = 0, c = 0, d = 0;
	if (processor.size || !__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE))
		return processor.size;
	__asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
	uint32_t enabled = a & ~TILE_FEATURES;
	processor.features = LEGACY_FEATURES;
	processor.size = FPU_LEGACY_BYTES + sizeof(struct xsave_header);
	for (int feature = 2; feature < 32; feature++) {
		if (!(enabled & 1U << feature) || !__get_cpuid_count(XSAVE_LEAF, feature, &a, &b, &c, &d) ||
		    a + b + FP_XSTATE_MAGIC2_SIZE > FPU_MAX_BYTES)
			continue;
		processor.features |= 1U << feature;
		processor.parts[feature].offset = b;
		processor.parts[feature].size = a;
		processor.size = MAX(processor.size, a + b);
	}
	return processor.size;
}

void xstate_get(struct context *context, struct fpu *out)
{
	xstate_size();
	memset(out, 0, sizeof *out);
	context_get_fpu(context, out);
	struct xsave_header header;
	memcpy(&header, out->extended, sizeof header);
	header = (struct xsave_header){ (header.in_use & processor.features) | LEGACY_FEATURES };
	memcpy(out->extended, &header, sizeof header);
	memset(&out->layout, 0, sizeof out->layout);
	memcpy(&out->layout, &processor.features, sizeof processor.features);
}

static void install(struct context *context, struct fpu *state)
{
	state->layout = (struct _fpx_sw_bytes){ FP_XSTATE_MAGIC1, processor.size + FP_XSTATE_MAGIC2_SIZE,
						processor.features, processor.size };
	memcpy((char *)state + processor.size, &(uint32_t){ FP_XSTATE_MAGIC2 }, FP_XSTATE_MAGIC2_SIZE);
	context_set_fpu(context, state);
}

int xstate_set(struct context *context, struct fpu *state)
{
	struct fpu current __attribute__((uninitialized));
	struct xsave_header header;
	context_get_fpu(context, &current);
	memcpy(&header, state->extended, sizeof header);
	const struct xsave_header clean = { header.in_use & processor.features };
	if (memcmp(&header, &clean, sizeof header) != 0 || state->mxcsr & ~current.mxcsr_mask)
		return -EINVAL;
	state->mxcsr_mask = current.mxcsr_mask;
	install(context, state);
	return 0;
}

/* Each part is saved under its number, since processors put the same part at different offsets. One that
 * holds only zeroes is in its initial state, and needs no such processor. Nor does PKRU, as guests get no
 * keys. A state that the guest has forged comes back as it is, and the host refuses it as it would have.
 */
void xstate_snapshot(struct snapshot *s, struct context *context)
{
	struct fpu state;
	struct xsave_header header;
	xstate_get(context, &state);
	memcpy(&header, state.extended, sizeof header);
	snapshot_fixed(s, "fxsave", &state, offsetof(struct fpu, layout));
	for (uint64_t left = header.in_use & ~LEGACY_FEATURES; snapshot_enter(s, "xsave", left);
	     snapshot_leave(s)) {
		int feature =
			(int)snap_up_to(s, "part", __builtin_ctzll(left), ARRAY_SIZE(processor.parts) - 1);
		char *part = (char *)&state + processor.parts[feature].offset;
		size_t size = processor.parts[feature].size;
		struct reader bytes =
			snapshot_bytes(s, "bytes", s->loading ? NULL : part, s->loading ? 0 : size);
		left &= left - 1;
		bool is_unused = feature == PKRU_FEATURE || bytes_are_zero(bytes.next, bytes.left);
		if (!s->loading || (!size && is_unused))
			continue;
		if (bytes.left != size)
			snapshot_fail(
				s,
				"this processor lacks the registers of XSAVE component %d, which are in use",
				feature);
		reader_copy(&bytes, part, size);
		header.in_use |= 1ULL << feature;
	}
	if (!s->loading)
		return;
	memcpy(state.extended, &header, sizeof header);
	if (xstate_size())
		install(context, &state);
	else
		context_set_fpu(context, &state);
}
