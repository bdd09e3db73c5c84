/* Validates and interprets the classic BPF programs of the guest's seccomp filters. */
#include "sentry/bpf.h"

#define BPF_LOAD_WORD (BPF_LD | BPF_W | BPF_ABS)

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

bool bpf_valid(const struct sock_filter *code, size_t length)
{
	if (!length || length > BPF_MAXINSNS || BPF_CLASS(code[length - 1].code) != BPF_RET)
		return false;
	for (size_t at = 0; at < length; at++)
		if (!instruction_valid(&code[at], length - at - 1))
			return false;
	return memory_valid(code, length);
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

static uint32_t load(const struct sock_filter *i, const struct seccomp_data *input, const uint32_t *memory)
{
	switch (BPF_MODE(i->code)) {
	case BPF_ABS:
		return ((const uint32_t *)input)[i->k / sizeof(uint32_t)];
	case BPF_MEM:
		return memory[i->k];
	case BPF_LEN:
		return sizeof *input;
	default:
		return i->k;
	}
}

uint32_t bpf_run(const struct sock_filter *code, const struct seccomp_data *input)
{
	uint32_t a = 0, x = 0, memory[BPF_MEMWORDS] = { 0 };
	for (const struct sock_filter *i = code;; i++) {
		uint32_t operand = BPF_SRC(i->code) == BPF_X ? x : i->k;
		switch (BPF_CLASS(i->code)) {
		case BPF_LD:
			a = load(i, input, memory);
			break;
		case BPF_LDX:
			x = load(i, input, memory);
			break;
		case BPF_ST:
		case BPF_STX:
			memory[i->k] = i->code == BPF_ST ? a : x;
			break;
		case BPF_ALU:
			if (BPF_OP(i->code) == BPF_DIV && !operand)
				return 0;
			a = compute(BPF_OP(i->code), a, operand);
			break;
		case BPF_JMP:
			i += jump_length(i, a, operand);
			break;
		case BPF_RET:
			return BPF_RVAL(i->code) == BPF_A ? a : i->k;
		default:
			a = x = BPF_MISCOP(i->code) == BPF_TAX ? a : x;
		}
	}
}
