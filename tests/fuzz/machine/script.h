/* An input of the syscall fuzzer: calls, each with the bytes that it will find in guest memory. A call's nth
 * read gets its nth chunk, wherever it points, so no struct needs describing. */
#pragma once

#include "base/x86_64.h"
#include "common/buffer.h"

enum { STEPS_MAX = 96, CHUNKS_MAX = 8, CHUNK_BYTES = 512, SCRIPT_BYTES = 16 << 10 };

/* What a step can be besides a syscall. */
enum { STEP_SLEEP = 1000, STEP_FAULT, STEP_FOREIGN, STEP_LOG, STEP_SOCKET_LOG, STEP_END };

/* An argument that stands for the highest open descriptor. */
enum { NEWEST_FD = 0xfdfd };

/* How the guest is started. The two lowest bits choose its directory. */
enum { SETTING_PLACE = 3, SETTING_ORDINARY = 4, SETTING_TRACED = 8, SETTING_RECORDED = 16 };

struct call {
	uint16_t number;
	uint8_t tid;	     /* who makes it; if that thread cannot, another does */
	uint8_t pause;	     /* if not 0: the nth time that it drops the kernel lock, it stands still */
	uint8_t pause_steps; /* while the next step runs, and this many more */
	uint8_t failure;     /* if not 0: its nth allocation fails */
	uint8_t setting;     /* only the first step's counts */
	uint8_t chunk_count;
	struct sysargs args;
};

struct step {
	struct call call;
	struct chunk {
		uint16_t size; /* zeroes follow */
		uint8_t bytes[CHUNK_BYTES];
	} chunks[CHUNKS_MAX];
};

struct script {
	size_t count;
	struct step steps[STEPS_MAX];
};

/* Any bytes are a script. Writing drops the steps that do not fit, and returns the size. */
void script_read(struct script *script, struct reader bytes);
size_t script_write(const struct script *script, uint8_t *bytes, size_t capacity);
