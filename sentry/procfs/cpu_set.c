/* Prints sets of CPUs as lists and as masks, for /proc and /sys. */
#include "sentry/procfs/procfs.h"

void cpu_list_print(const cpu_set_t *set, struct buffer *out)
{
	const char *separator = "";
	for (int cpu = 0; (cpu = cpu_set_next(set, cpu)) >= 0; cpu++) {
		int first = cpu;
		while (CPU_ISSET(cpu + 1, set))
			cpu++;
		buffer_printf(out, "%s%d", separator, first);
		if (cpu > first)
			buffer_printf(out, "-%d", cpu);
		separator = ",";
	}
	buffer_printf(out, "\n");
}

void cpu_mask_print(const cpu_set_t *set, int span, struct buffer *out)
{
	for (int first = align_down(span - 1, 4); first >= 0; first -= 4) {
		int digit = 0;
		for (int bit = 0; bit < 4; bit++)
			digit |= CPU_ISSET(first + bit, set) << bit;
		buffer_printf(out, "%x%s", digit, !first ? "\n" : first % 32 ? "" : ",");
	}
}
