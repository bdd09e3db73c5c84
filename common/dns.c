/* The messages of RFC 1035. */
#include "common/dns.h"

enum {
	FLAG_REPLY = 0x8000,
	OPCODE_BITS = 0x7800,
	FLAG_RECURSION_DESIRED = 0x100,
	FLAG_RECURSION_AVAILABLE = 0x80,
	NAME_POINTER = 0xc000,
	CLASS_INTERNET = 1,
	ANSWERS_MAX = 8,
	TIME_TO_LIVE_S = 30,
};

struct dns_header {
	uint16_t id, flags, questions, answers, authorities, additions;
};

/* What lies between the name of a record and its data. */
struct __attribute__((packed)) dns_record {
	uint16_t type, class;
	uint32_t time_to_live;
	uint16_t size;
};

/* Reads labels into `text`, each followed by a dot. Returns the length of that, or -1. */
static int read_name(struct reader *packet, char text[HOST_NAME_SIZE])
{
	size_t length = 0;
	for (uint8_t label; reader_copy(packet, &label, sizeof label); length += label + 1) {
		if (!label)
			return length;
		if (label > LABEL_MAX || length + label + 2 >= HOST_NAME_SIZE ||
		    !reader_copy(packet, text + length, label))
			break;
		text[length + label] = '.';
	}
	return -1;
}

bool dns_parse_query(struct reader packet, struct dns_query *out)
{
	struct dns_header header;
	if (!reader_copy(&packet, &header, sizeof header) ||
	    be16toh(header.flags) & (FLAG_REPLY | OPCODE_BITS) || be16toh(header.questions) != 1)
		return false;
	struct reader question = packet;
	char text[HOST_NAME_SIZE];
	int length = read_name(&packet, text);
	uint16_t type_and_class[2];
	if (length < 0 || !reader_copy(&packet, type_and_class, sizeof type_and_class))
		return false;
	*out = (struct dns_query){
		.id = header.id,
		.type = be16toh(type_and_class[1]) == CLASS_INTERNET ? be16toh(type_and_class[0]) : 0,
		.wants_recursion = be16toh(header.flags) & FLAG_RECURSION_DESIRED,
		.question_size = question.left - packet.left,
	};
	if (!host_name_normalise(text, length, out->name))
		*out->name = '\0';
	return reader_copy(&question, out->question, out->question_size);
}

void dns_write_reply(const struct dns_query *query, enum dns_status status, const ip_t *addresses,
		     size_t count, struct buffer *out)
{
	const ip_t *answers[ANSWERS_MAX];
	size_t answer_count = 0;
	for (size_t i = 0; i < count && answer_count < ANSWERS_MAX; i++)
		if (query->type == (ip_is_v4(addresses[i]) ? DNS_TYPE_A : DNS_TYPE_AAAA))
			answers[answer_count++] = &addresses[i];

	uint16_t flags = FLAG_REPLY | FLAG_RECURSION_AVAILABLE | status |
			 (query->wants_recursion ? FLAG_RECURSION_DESIRED : 0);
	struct dns_header header = { query->id, htobe16(flags), htobe16(1), htobe16(answer_count) };
	buffer_append(out, &header, sizeof header);
	buffer_append(out, query->question, query->question_size);
	for (size_t i = 0; i < answer_count; i++) {
		struct dns_record record = { htobe16(query->type), htobe16(CLASS_INTERNET),
					     htobe32(TIME_TO_LIVE_S), htobe16(ip_size(*answers[i])) };
		buffer_append(out, &(uint16_t){ htobe16(NAME_POINTER | sizeof header) }, sizeof(uint16_t));
		buffer_append(out, &record, sizeof record);
		buffer_append(out, ip_bytes(answers[i]), ip_size(*answers[i]));
	}
}

static bool skip_name(struct reader *packet)
{
	for (uint8_t label; reader_copy(packet, &label, sizeof label);) {
		if (!label || label > LABEL_MAX) /* the end, or the first half of a pointer to the rest */
			return reader_skip(packet, !!label);
		if (!reader_skip(packet, label))
			break;
	}
	return false;
}

void dns_read_addresses(struct reader reply, void (*found)(void *context, ip_t address), void *context)
{
	struct dns_header header;
	if (!reader_copy(&reply, &header, sizeof header) || be16toh(header.questions) != 1 ||
	    !skip_name(&reply) || !reader_skip(&reply, 2 * sizeof(uint16_t)))
		return;
	for (int i = 0; i < be16toh(header.answers); i++) {
		struct dns_record record;
		struct reader data;
		ip_t address;
		if (!skip_name(&reply) || !reader_copy(&reply, &record, sizeof record) ||
		    !reader_slice(&reply, be16toh(record.size), &data))
			return;
		int type = be16toh(record.type), family = type == DNS_TYPE_A	  ? AF_INET
							  : type == DNS_TYPE_AAAA ? AF_INET6
										  : AF_UNSPEC;
		if (ip_from_bytes(family, data.next, data.left, &address))
			found(context, address);
	}
}
