/* Describes the processor and its caches from CPUID, for /proc/cpuinfo and /sys. The instruction is slow in a
 * virtual machine, so it is run once for all CPUs. */
#include "sentry/procfs/cpu.h"

#include <cpuid.h>
#include <x86intrin.h>

#include "common/clock.h"

enum reg { EAX, EBX, ECX, EDX };

struct leaf {
	uint32_t regs[4];
};

/* Zeroes, if the processor has no such leaf. */
static struct leaf read_leaf(uint32_t number, uint32_t subleaf)
{
	struct leaf l = { 0 };
	__get_cpuid_count(number, subleaf, &l.regs[EAX], &l.regs[EBX], &l.regs[ECX], &l.regs[EDX]);
	return l;
}

static uint32_t bits(uint32_t word, int first, int count)
{
	return word >> first & ((1U << count) - 1);
}

/* Linux's names, from bit 0 up. A dash is a bit that has none, or that a guest can make no use of. */
static const struct feature_word {
	uint32_t leaf, subleaf;
	enum reg reg;
	const char *names;
} feature_words[] = {
	{ 0x1, 0, EDX,
	  "fpu vme de pse tsc msr pae mce cx8 apic - sep mtrr pge mca cmov pat pse36 pn clflush - dts acpi "
	  "mmx fxsr sse sse2 ss ht tm ia64 pbe" },
	{ 0x80000001, 0, EDX,
	  "- - - - - - - - - - - syscall - - - - - - - mp nx - mmxext - - fxsr_opt pdpe1gb rdtscp - lm "
	  "3dnowext 3dnow" },
	{ 0x1, 0, ECX,
	  "pni pclmulqdq dtes64 monitor ds_cpl - - est tm2 ssse3 cid sdbg fma cx16 xtpr pdcm - pcid dca "
	  "sse4_1 sse4_2 x2apic movbe popcnt tsc_deadline_timer aes xsave - avx f16c rdrand hypervisor" },
	{ 0x80000001, 0, ECX,
	  "lahf_lm cmp_legacy - extapic cr8_legacy abm sse4a misalignsse 3dnowprefetch osvw ibs xop skinit "
	  "wdt - lwp fma4 tce - nodeid_msr - tbm topoext" },
	{ 0x80000007, 0, EDX, "- - - - - - - - constant_tsc" },
	{ 0x80000007, 0, EDX, "- - - - - - - - nonstop_tsc" },
	{ 0x7, 0, EBX,
	  "fsgsbase tsc_adjust - bmi1 hle avx2 - smep bmi2 erms invpcid rtm cqm - mpx rdt_a avx512f avx512dq "
	  "rdseed adx smap avx512ifma - clflushopt clwb intel_pt avx512pf avx512er avx512cd sha_ni avx512bw "
	  "avx512vl" },
	{ 0xd, 1, EAX, "xsaveopt xsavec xgetbv1 xsaves" },
	{ 0x7, 1, EAX, "- - - - avx_vnni avx512_bf16" },
	{ 0x7, 0, ECX,
	  "- avx512vbmi umip - - waitpkg avx512_vbmi2 - gfni vaes vpclmulqdq avx512_vnni avx512_bitalg - "
	  "avx512_vpopcntdq - - - - - - - rdpid - - cldemote - movdiri movdir64b" },
	{ 0x7, 0, EDX,
	  "- - avx512_4vnniw avx512_4fmaps fsrm - - - avx512_vp2intersect - - - - - serialize - tsxldtrk - - "
	  "- - - amx_bf16 avx512_fp16 amx_tile amx_int8" },
};

static void print_features(struct buffer *out)
{
	for (size_t i = 0; i < ARRAY_SIZE(feature_words); i++) {
		const struct feature_word *w = &feature_words[i];
		uint32_t word = read_leaf(w->leaf, w->subleaf).regs[w->reg];
		for (const char *name = w->names; *name; word >>= 1) {
			int length = (int)strcspn(name, " ");
			if (word & 1 && *name != '-')
				buffer_printf(out, " %.*s", length, name);
			name += length + !!name[length];
		}
	}
}

/* Intel and AMD describe caches alike, under different numbers. */
bool cpu_cache_at(uint32_t index, struct cpu_cache *out)
{
	static const char *const types[] = { NULL, "Data", "Instruction", "Unified" };
	enum { CACHES_MAX = 8 };
	struct leaf l = read_leaf(4, index);
	if (!l.regs[EAX])
		l = read_leaf(0x8000001d, index);
	*out = (struct cpu_cache){ .type = types[bits(l.regs[EAX], 0, 2)],
				   .level = bits(l.regs[EAX], 5, 3),
				   .line_bytes = bits(l.regs[EBX], 0, 12) + 1,
				   .partitions = bits(l.regs[EBX], 12, 10) + 1,
				   .ways = bits(l.regs[EBX], 22, 10) + 1,
				   .sets = l.regs[ECX] + 1 };
	out->bytes = (uint64_t)out->line_bytes * out->partitions * out->ways * out->sets;
	return out->type && index < CACHES_MAX;
}

/* The rate of the time-stamp counter, timed over a moment. */
static uint64_t measure_khz(void)
{
	uint64_t start_ns = monotonic_now(), start_cycles = __rdtsc(), elapsed_ns;
	do
		elapsed_ns = monotonic_now() - start_ns;
	while (elapsed_ns < 50 * NS_PER_US);
	return (__rdtsc() - start_cycles) * NS_PER_MS / elapsed_ns;
}

static void print_model(uint64_t khz, struct buffer *out)
{
	struct leaf vendor = read_leaf(0, 0);
	const struct leaf brand[] = {
		read_leaf(0x80000002, 0), read_leaf(0x80000003, 0), read_leaf(0x80000004, 0), { { 0 } }
	};
	const char *name = (const char *)brand + strspn((const char *)brand, " ");
	int name_length = (int)strlen(name);
	while (name_length && name[name_length - 1] == ' ')
		name_length--;
	uint32_t version = read_leaf(1, 0).regs[EAX], family = bits(version, 8, 4),
		 model = bits(version, 4, 4);
	family += family == 0xf ? bits(version, 20, 8) : 0;
	model += family >= 6 ? bits(version, 16, 4) << 4 : 0;
	struct cpu_cache cache, last = { 0 };
	for (uint32_t index = 0; cpu_cache_at(index, &cache); index++)
		last = cache;
	buffer_printf(out, "vendor_id\t: %.4s%.4s%.4s\n", (char *)&vendor.regs[EBX],
		      (char *)&vendor.regs[EDX], (char *)&vendor.regs[ECX]);
	buffer_printf(out, "cpu family\t: %u\nmodel\t\t: %u\nmodel name\t: %.*s\nstepping\t: %u\n", family,
		      model, name_length, name, bits(version, 0, 4));
	buffer_printf(out, "cpu MHz\t\t: %lu.%03lu\ncache size\t: %lu KB\n", khz / 1000, khz % 1000,
		      last.bytes / 1024);
}

static void print_abilities(uint64_t khz, struct buffer *out)
{
	uint32_t line_bytes = bits(read_leaf(1, 0).regs[EBX], 8, 8) * 8,
		 address_bits = read_leaf(0x80000008, 0).regs[EAX];
	buffer_printf(out, "fpu\t\t: yes\nfpu_exception\t: yes\ncpuid level\t: %u\nwp\t\t: yes\nflags\t\t:",
		      read_leaf(0, 0).regs[EAX]);
	print_features(out);
	buffer_printf(out, "\nbugs\t\t:\nbogomips\t: %lu.%02lu\n", khz / 500, khz / 5 % 100);
	buffer_printf(out, "clflush size\t: %u\ncache_alignment\t: %u\n", line_bytes, line_bytes);
	buffer_printf(out, "address sizes\t: %u bits physical, %u bits virtual\npower management:\n\n",
		      bits(address_bits, 0, 8), bits(address_bits, 8, 8));
}

void cpuinfo_print(const cpu_set_t *cpus, struct buffer *out)
{
	AUTO_BUFFER model = { 0 };
	AUTO_BUFFER abilities = { 0 };
	uint64_t khz = measure_khz();
	print_model(khz, &model);
	print_abilities(khz, &abilities);
	out->failed |= model.failed || abilities.failed;
	for (int cpu = 0; (cpu = cpu_set_next(cpus, cpu)) >= 0; cpu++) {
		buffer_printf(out, "processor\t: %d\n", cpu);
		buffer_append(out, model.data, model.size);
		buffer_printf(out,
			      "physical id\t: 0\nsiblings\t: %d\ncore id\t\t: %d\ncpu cores\t: "
			      "%d\napicid\t\t: %d\ninitial apicid\t: %d\n",
			      CPU_COUNT(cpus), cpu, CPU_COUNT(cpus), cpu, cpu);
		buffer_append(out, abilities.data, abilities.size);
	}
}
