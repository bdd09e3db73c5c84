/* Attaches, detaches and runs the filters of sockets. */
#include "net/filter.h"

#include "net/ip/ports.h"

static int read_program(struct caller *c, const struct socket *s, struct reader value, struct buffer *code)
{
	struct sock_fprog program;
	if (!reader_copy(&value, &program, sizeof program) || value.left || !program.filter)
		return -EINVAL;
	if (!buffer_extend(code, program.len * sizeof *program.filter) && program.len)
		return -ENOMEM;
	if (caller_copy_in(c, code->data, gaddr((uintptr_t)program.filter), code->size))
		return -EFAULT;
	if (s->options.filter_locked)
		return -EPERM;
	return bpf_valid_for_packets((const struct sock_filter *)code->data, program.len) ? 0 : -EINVAL;
}

int socket_attach_selector(struct caller *c, struct socket *s, struct reader value)
{
	AUTO_BUFFER code = { 0 };
	int err = read_program(c, s, value, &code);
	if (err)
		return err;
	return socket_is_inet(s) ? port_set_selector(inet_of(s), reader_over(code.data, code.size)) : -EINVAL;
}

int socket_detach_selector(struct socket *s)
{
	return socket_is_inet(s) ? port_set_selector(inet_of(s), (struct reader){ 0 }) : -EINVAL;
}

int socket_attach_filter(struct caller *c, struct socket *s, struct reader value)
{
	AUTO_BUFFER code = { 0 };
	int err = read_program(c, s, value, &code);
	if (err)
		return err;
	struct buffer old = s->filter;
	s->filter = code;
	code = old;
	return 0;
}

int socket_detach_filter(struct socket *s)
{
	if (s->options.filter_locked)
		return -EPERM;
	if (!s->filter.size)
		return -ENOENT;
	buffer_free(&s->filter);
	return 0;
}

bool socket_filter(const struct socket *s, struct bpf_packet *packet)
{
	if (!s->filter.size)
		return true;
	size_t kept = bpf_run_on_packet((const struct sock_filter *)s->filter.data, packet);
	packet->body.left = MIN(packet->body.left, kept - MIN(kept, packet->head.left));
	return kept;
}

bool socket_filter_message(const struct socket *s, struct reader *message)
{
	struct bpf_packet packet = { .body = *message };
	bool taken = socket_filter(s, &packet);
	*message = packet.body;
	return taken;
}
