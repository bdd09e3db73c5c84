/* What a snapshot takes from the machine that it was saved on: the processor's features and registers, the
 * clocks, and the vDSO. */
#include <sys/platform/x86.h>

#include "sentry/snapshot/snapshot.h"
#include "sentry/snapshot/vdso.h"

/* Those that programs choose their code by, with the names of /proc/cpuinfo. libc has asked for them already,
 * and knows which the host has enabled. */
/* clang-format off */
#define FEATURES(F) \
	F(SSE3, pni) F(SSSE3, ssse3) F(SSE4_1, sse4_1) F(SSE4_2, sse4_2) F(SSE4A, sse4a) F(POPCNT, popcnt) \
	F(CMPXCHG16B, cx16) F(LAHF64_SAHF64, lahf_lm) F(LZCNT, abm) F(MOVBE, movbe) F(BMI1, bmi1) F(BMI2, bmi2) \
	F(ADX, adx) F(AES, aes) F(PCLMULQDQ, pclmulqdq) F(SHA, sha_ni) F(GFNI, gfni) F(VAES, vaes) \
	F(VPCLMULQDQ, vpclmulqdq) F(RDRAND, rdrand) F(RDSEED, rdseed) F(RDTSCP, rdtscp) F(RDPID, rdpid) \
	F(XSAVE, xsave) F(XSAVEC, xsavec) F(XSAVEOPT, xsaveopt) F(AVX, avx) F(AVX2, avx2) F(AVX_VNNI, avx_vnni) \
	F(F16C, f16c) F(FMA, fma) F(FMA4, fma4) F(XOP, xop) F(TBM, tbm) F(RTM, rtm) F(CLFLUSHOPT, clflushopt) \
	F(CLWB, clwb) F(MOVDIRI, movdiri) F(MOVDIR64B, movdir64b) F(SERIALIZE, serialize) F(WAITPKG, waitpkg) \
	F(AVX512F, avx512f) F(AVX512CD, avx512cd) F(AVX512BW, avx512bw) F(AVX512DQ, avx512dq) \
	F(AVX512VL, avx512vl) F(AVX512_IFMA, avx512ifma) F(AVX512_VBMI, avx512vbmi) \
	F(AVX512_VBMI2, avx512_vbmi2) F(AVX512_VNNI, avx512_vnni) F(AVX512_BITALG, avx512_bitalg) \
	F(AVX512_VPOPCNTDQ, avx512_vpopcntdq) F(AVX512_VP2INTERSECT, avx512_vp2intersect) \
	F(AVX512_BF16, avx512_bf16) F(AVX512_FP16, avx512_fp16)
/* clang-format on */

static void feature_fields(struct snapshot *s)
{
#define ROW(feature, name) { x86_cpu_##feature, #name " " },
	static const struct {
		unsigned index;
		const char *name;
	} features[] = { FEATURES(ROW) };
#undef ROW
	AUTO_BUFFER own = { 0 };
	AUTO_BUFFER lacking = { 0 };
	buffer_printf(&own, " ");
	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		if (x86_cpu_active(features[i].index))
			buffer_printf(&own, "%s", features[i].name);
	if (!snapshot_made(s, own.failed ? NULL : own.data))
		return;
	for (const char *at = snap_text(s, "cpu_features", own.data); *at && at[1];) {
		size_t length = 1 + strcspn(at + 1, " ");
		if (!memmem(own.data, own.size, at, length + 1))
			buffer_append(&lacking, at, length);
		at += length;
	}
	if (lacking.size)
		snapshot_fail(s, "this processor lacks features that its programs may be using:%s",
			      lacking.data);
}

/* Gives the offset at which the clock reads no less than it did. The margin is for the coarse clocks. */
static uint64_t clock_fields(struct snapshot *s, const char *name, clockid_t clock)
{
	enum { MARGIN_NS = 20 * NS_PER_MS };
	uint64_t offset = 0;
	SNAP_IF(s, name, true) {
		uint64_t reading = snap_up_to(s, "reading_ns", clock_now(clock), FOREVER / 2);
		offset = snap_up_to(s, "offset_ns", clock_offsets[clock], FOREVER / 2);
		uint64_t now = clock_now(clock);
		if (s->loading && now + offset < reading)
			offset = reading - now + MARGIN_NS;
		else if (s->loading && now >= reading + MARGIN_NS)
			offset = 0;
	}
	return offset;
}

void machine_snapshot(struct snapshot *s)
{
	feature_fields(s);
	uint64_t monotonic = clock_fields(s, "monotonic", CLOCK_MONOTONIC);
	uint64_t raw = clock_fields(s, "monotonic_raw", CLOCK_MONOTONIC_RAW);
	uint64_t boot = clock_fields(s, "boottime", CLOCK_BOOTTIME);
	if (s->loading) {
		clock_offsets[CLOCK_MONOTONIC] = clock_offsets[CLOCK_MONOTONIC_COARSE] = monotonic;
		clock_offsets[CLOCK_MONOTONIC_RAW] = raw;
		clock_offsets[CLOCK_BOOTTIME] = clock_offsets[CLOCK_BOOTTIME_ALARM] = MAX(boot, monotonic);
	}
	vdso_snapshot(s, monotonic || raw || boot);
}
