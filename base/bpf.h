/* An interpreter of classic BPF, for the guest's seccomp filters and socket filters. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "common/buffer.h"

/* Whether the program is sure to end in a return, and to touch nothing but its input and its memory. */
bool bpf_valid(const struct sock_filter *code, size_t length); /* for seccomp */
bool bpf_valid_for_packets(const struct sock_filter *code, size_t length);

/* What a socket filter sees. Offsets count from the start of the head, which the body follows. */
struct bpf_packet {
	struct reader head, body;
	struct reader network;	      /* the IP header, at SKF_NET_OFF */
	uint32_t protocol, interface; /* an ETH_P_ number, and an index */
};

/* Each runs a valid program. */
uint32_t bpf_run(const struct sock_filter *code, const struct seccomp_data *input);
uint32_t bpf_run_on_packet(const struct sock_filter *code, const struct bpf_packet *packet);

/* Whether a valid program allows a call without looking at its address or its arguments. */
bool bpf_always_allows(const struct sock_filter *code, int number, uint32_t arch);
