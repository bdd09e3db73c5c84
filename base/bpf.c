/* Validates and interprets the classic BPF programs of the guest's seccomp filters and socket filters. */
#include "base/bpf.h"

#include <sched.h>

#include "hostfilter/host.h"

#define BPF_LOAD_WORD (BPF_LD | BPF_W | BPF_ABS)
#define BPF_LOAD_HEADER_LENGTH (BPF_LDX | BPF_B | BPF_MSH)

static bool arithmetic_valid(const struct sock_filter *i)
{
	bool constant = BPF_SRC(i->code) == BPF_K;
	switch (BPF_OP(i->code)) {
	case BPF_DIV:
		return !constant || i->k;
	case BPF_LSH:
	case BPF_RSH:
		return !constant || i->k < 32;
	case BPF_NEG:
		return constant;
	default:
		return BPF_OP(i->code) <= BPF_XOR && BPF_OP(i->code) != BPF_MOD;
	}
}

/* `left` is how many instructions follow this one. */
static bool instruction_valid(const struct sock_filter *i, size_t left)
{
	switch (i->code) {
	case BPF_LOAD_WORD:
		return i->k < sizeof(struct seccomp_data) && i->k % sizeof(uint32_t) == 0;
	case BPF_LD | BPF_MEM:
	case BPF_LDX | BPF_MEM:
	case BPF_ST:
	case BPF_STX:
		return i->k < BPF_MEMWORDS;
	case BPF_LD | BPF_IMM:
	case BPF_LDX | BPF_IMM:
	case BPF_LD | BPF_LEN:
	case BPF_LDX | BPF_LEN:
	case BPF_MISC | BPF_TAX:
	case BPF_MISC | BPF_TXA:
	case BPF_RET | BPF_K:
	case BPF_RET | BPF_A:
		return true;
	case BPF_JMP | BPF_JA:
		return i->k < left;
	default:
		if (i->code > UINT8_MAX)
			return false;
		if (BPF_CLASS(i->code) == BPF_JMP)
			return BPF_OP(i->code) != BPF_JA && BPF_OP(i->code) <= BPF_JSET &&
			       MAX(i->jt, i->jf) < left;
		return BPF_CLASS(i->code) == BPF_ALU && arithmetic_valid(i);
	}
}

/* Whether every path stores to a word of memory before it loads it. */
static bool memory_valid(const struct sock_filter *code, size_t length)
{
	uint16_t unset_at[BPF_MAXINSNS] = { UINT16_MAX }, unset = 0;
	for (size_t at = 0; at < length; at++) {
		const struct sock_filter *i = &code[at];
		unset |= unset_at[at];
		if (i->code == BPF_ST || i->code == BPF_STX)
			unset &= ~(1 << i->k);
		if ((i->code == (BPF_LD | BPF_MEM) || i->code == (BPF_LDX | BPF_MEM)) && unset & 1 << i->k)
			return false;
		if (BPF_CLASS(i->code) != BPF_JMP)
			continue;
		bool always = BPF_OP(i->code) == BPF_JA;
		unset_at[at + 1 + (always ? i->k : i->jt)] |= unset;
		unset_at[at + 1 + (always ? i->k : i->jf)] |= unset;
		unset = 0;
	}
	return true;
}

static bool loads_from_packet(const struct sock_filter *i)
{
	bool from_data = BPF_MODE(i->code) == BPF_ABS || BPF_MODE(i->code) == BPF_IND;
	return i->code == BPF_LOAD_HEADER_LENGTH || (i->code <= UINT8_MAX && BPF_CLASS(i->code) == BPF_LD &&
						     from_data && BPF_SIZE(i->code) <= BPF_B);
}

static bool is_ancillary(const struct sock_filter *i)
{
	return BPF_MODE(i->code) == BPF_ABS && i->k >= (uint32_t)SKF_AD_OFF;
}

static bool packet_instruction_valid(const struct sock_filter *i, size_t left)
{
	if (i->code == (BPF_ALU | BPF_MOD | BPF_K) || i->code == (BPF_ALU | BPF_MOD | BPF_X))
		return BPF_SRC(i->code) == BPF_X || i->k;
	if (!loads_from_packet(i))
		return instruction_valid(i, left);
	uint32_t field = i->k - SKF_AD_OFF;
	return !is_ancillary(i) || field == SKF_AD_PROTOCOL || field == SKF_AD_IFINDEX ||
	       field == SKF_AD_RANDOM || field == SKF_AD_CPU;
}

static bool program_valid(const struct sock_filter *code, size_t length,
			  bool (*is_valid)(const struct sock_filter *i, size_t left))
{
	if (!length || length > BPF_MAXINSNS || BPF_CLASS(code[length - 1].code) != BPF_RET)
		return false;
	for (size_t at = 0; at < length; at++)
		if (!is_valid(&code[at], length - at - 1))
			return false;
	return memory_valid(code, length);
}

bool bpf_valid(const struct sock_filter *code, size_t length)
{
	return program_valid(code, length, instruction_valid);
}

bool bpf_valid_for_packets(const struct sock_filter *code, size_t length)
{
	return program_valid(code, length, packet_instruction_valid);
}

static uint32_t compute(int op, uint32_t a, uint32_t b)
{
	switch (op) {
	case BPF_ADD:
		return a + b;
	case BPF_SUB:
		return a - b;
	case BPF_MUL:
		return a * b;
	case BPF_DIV:
		return a / b;
	case BPF_MOD:
		return a % b;
	case BPF_OR:
		return a | b;
	case BPF_AND:
		return a & b;
	case BPF_LSH:
		return a << (b & 31);
	case BPF_RSH:
		return a >> (b & 31);
	case BPF_NEG:
		return -a;
	default:
		return a ^ b;
	}
}

static uint32_t jump_length(const struct sock_filter *i, uint32_t a, uint32_t b)
{
	int op = BPF_OP(i->code);
	if (op == BPF_JA)
		return i->k;
	bool taken = op == BPF_JEQ ? a == b : op == BPF_JGT ? a > b : op == BPF_JGE ? a >= b : a & b;
	return taken ? i->jt : i->jf;
}

static bool byte_at(const struct bpf_packet *packet, int64_t offset, uint8_t *out)
{
	const struct reader parts[] = { packet->network, packet->head, packet->body };
	size_t first = offset < 0 ? 0 : 1;
	if (offset < 0)
		offset = packet->network.left ? offset - SKF_NET_OFF : -1;
	for (size_t i = first; offset >= 0 && i < ARRAY_SIZE(parts); offset -= (int64_t)parts[i++].left) {
		if ((size_t)offset < parts[i].left) {
			*out = parts[i].next[offset];
			return true;
		}
	}
	return false;
}

/* Packets are big-endian. Returns false for a load from outside the packet. */
static bool load_from_packet(const struct sock_filter *i, const struct bpf_packet *packet, uint32_t x,
			     uint32_t *out)
{
	if (is_ancillary(i)) {
		uint32_t field = i->k - SKF_AD_OFF;
		*out = field == SKF_AD_PROTOCOL ? packet->protocol : packet->interface;
		if (field == SKF_AD_RANDOM)
			host_getrandom(out, sizeof *out);
		else if (field == SKF_AD_CPU)
			*out = sched_getcpu();
		return true;
	}
	int64_t offset = (int32_t)(i->k + (BPF_MODE(i->code) == BPF_IND ? x : 0));
	uint32_t value = 0;
	for (int left = 4 >> (BPF_SIZE(i->code) >> 3); left; left--) {
		uint8_t byte;
		if (!byte_at(packet, offset++, &byte))
			return false;
		value = value << 8 | byte;
	}
	*out = i->code == BPF_LOAD_HEADER_LENGTH ? (value & 0xf) * 4 : value;
	return true;
}

/* A program has either a call or a packet for its input. */
struct machine {
	const struct seccomp_data *call;
	const struct bpf_packet *packet;
	uint32_t x, memory[BPF_MEMWORDS];
	bool only_number; /* the rest of the call is not known, and a load of it ends the program */
};

static bool load(const struct sock_filter *i, const struct machine *m, uint32_t *out)
{
	if (m->packet && loads_from_packet(i))
		return load_from_packet(i, m->packet, m->x, out);
	switch (BPF_MODE(i->code)) {
	case BPF_ABS:
		if (m->only_number && i->k >= offsetof(struct seccomp_data, instruction_pointer))
			return false;
		*out = m->call ? ((const uint32_t *)m->call)[i->k / sizeof(uint32_t)] : 0;
		break;
	case BPF_MEM:
		*out = m->memory[i->k];
		break;
	case BPF_LEN:
		*out = m->packet ? m->packet->head.left + m->packet->body.left : sizeof *m->call;
		break;
	default:
		*out = i->k;
	}
	return true;
}

static uint32_t run(const struct sock_filter *code, struct machine *m)
{
	uint32_t a = 0;
	for (const struct sock_filter *i = code;; i++) {
		uint32_t operand = BPF_SRC(i->code) == BPF_X ? m->x : i->k;
		switch (BPF_CLASS(i->code)) {
		case BPF_LD:
		case BPF_LDX:
			if (!load(i, m, BPF_CLASS(i->code) == BPF_LD ? &a : &m->x))
				return 0;
			break;
		case BPF_ST:
		case BPF_STX:
			m->memory[i->k] = i->code == BPF_ST ? a : m->x;
			break;
		case BPF_ALU:
			if ((BPF_OP(i->code) == BPF_DIV || BPF_OP(i->code) == BPF_MOD) && !operand)
				return 0;
			a = compute(BPF_OP(i->code), a, operand);
			break;
		case BPF_JMP:
			i += jump_length(i, a, operand);
			break;
		case BPF_RET:
			return BPF_RVAL(i->code) == BPF_A ? a : i->k;
		default:
			a = m->x = BPF_MISCOP(i->code) == BPF_TAX ? a : m->x;
		}
	}
}

uint32_t bpf_run(const struct sock_filter *code, const struct seccomp_data *input)
{
	return run(code, &(struct machine){ .call = input });
}

bool bpf_always_allows(const struct sock_filter *code, int number, uint32_t arch)
{
	const struct seccomp_data call = { number, arch };
	return run(code, &(struct machine){ .call = &call, .only_number = true }) == SECCOMP_RET_ALLOW;
}

uint32_t bpf_run_on_packet(const struct sock_filter *code, const struct bpf_packet *packet)
{
	return run(code, &(struct machine){ .packet = packet });
}
