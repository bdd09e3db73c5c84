/* setsockopt and getsockopt: serves level SOL_SOCKET, and passes the others to the socket's family. */
#include "net/options.h"

#include <limits.h>
#include <linux/net_tstamp.h>

#include "net/filter.h"
#include "net/interface.h"

enum { PRIORITY_UNPRIVILEGED_MAX = 6 };
enum { ABI_TIMESTAMPING_OPT_ID_TCP = 1 << 16, ABI_TIMESTAMPING_OPT_RX_FILTER = 1 << 17 };
enum { SEND_BUFFER_LOCK = 1, RECEIVE_BUFFER_LOCK = 2 };

static const struct int_option *int_option_find(const struct int_option *table, int name)
{
	while (table->kind && table->name != name)
		table++;
	return table->kind ? table : NULL;
}

int int_option_set(const struct int_option *table, void *fields, int name, int value)
{
	const struct int_option *option = int_option_find(table, name);
	if (!option)
		return -ENOPROTOOPT;
	if (option->kind == OPTION_FLAG)
		value = !!value;
	else if (option->kind == OPTION_RANGE_OR_DEFAULT && value == -1)
		value = option->default_value;
	else if (value < option->min || value > option->max)
		return -EINVAL;
	memcpy((char *)fields + option->offset, &value, sizeof value);
	return 0;
}

int int_option_get(const struct int_option *table, const void *fields, int name, struct buffer *out)
{
	const struct int_option *option = int_option_find(table, name);
	return option ? option_give(out, (const char *)fields + option->offset, sizeof(int)) : -ENOPROTOOPT;
}

static const struct int_option plain_options[] = {
	FLAG_OPTION(SO_REUSEADDR, struct socket_options, reuse_address),
	FLAG_OPTION(SO_REUSEPORT, struct socket_options, reuse_port),
	FLAG_OPTION(SO_KEEPALIVE, struct socket_options, keep_alive),
	FLAG_OPTION(SO_BROADCAST, struct socket_options, broadcast),
	FLAG_OPTION(SO_OOBINLINE, struct socket_options, oob_inline),
	FLAG_OPTION(SO_PASSCRED, struct socket_options, pass_credentials),
	FLAG_OPTION(SO_DEBUG, struct socket_options, debug),
	FLAG_OPTION(SO_DONTROUTE, struct socket_options, dont_route),
	FLAG_OPTION(SO_NO_CHECK, struct socket_options, no_check),
	FLAG_OPTION(SO_LOCK_FILTER, struct socket_options, filter_locked),
	FLAG_OPTION(SO_RXQ_OVFL, struct socket_options, count_drops),
	FLAG_OPTION(ABI_SO_PASSPIDFD, struct socket_options, pass_pidfd),
	FLAG_OPTION(SO_PASSSEC, struct socket_options, pass_label),
	FLAG_OPTION(SO_SELECT_ERR_QUEUE, struct socket_options, errors_are_urgent),
	RANGE_OPTION(SO_ZEROCOPY, struct socket_options, zero_copy, 0, 1),
	RANGE_OPTION(SO_SNDBUF, struct socket_options, send_buffer, 0, INT_MAX),
	RANGE_OPTION(SO_RCVBUF, struct socket_options, receive_buffer, 0, INT_MAX),
	RANGE_OPTION(SO_RCVLOWAT, struct socket_options, low_water, 1, INT_MAX),
	RANGE_OPTION(SO_PEEK_OFF, struct socket_options, peek_offset, INT_MIN, INT_MAX),
	RANGE_OPTION(SO_BINDTOIFINDEX, struct socket_options, device, 0, INT_MAX),
	RANGE_OPTION(SO_PRIORITY, struct socket_options, priority, INT_MIN, INT_MAX),
	RANGE_OPTION(SO_MARK, struct socket_options, mark, INT_MIN, INT_MAX),
	RANGE_OPTION(SO_BUSY_POLL, struct socket_options, busy_poll, 0, INT_MAX),
	RANGE_OPTION(SO_INCOMING_CPU, struct socket_options, incoming_cpu, INT_MIN, INT_MAX),
	{ 0 },
};

static bool is_privileged(const struct socket *s, int name, int value)
{
	switch (name) {
	case SO_SNDBUFFORCE:
	case SO_RCVBUFFORCE:
	case SO_MARK:
		return true;
	case SO_DEBUG:
		return value;
	case SO_PRIORITY:
		return value < 0 || value > PRIORITY_UNPRIVILEGED_MAX;
	case SO_BINDTODEVICE:
	case SO_BINDTOIFINDEX:
		return s->options.device;
	default:
		return false;
	}
}

/* Linux doubles what it is asked for, to leave room for its bookkeeping. */
static int buffer_size(int wanted, int max, int min)
{
	return MAX((int)MIN((unsigned)wanted, (unsigned)MIN(max, INT_MAX / 2)) * 2, min);
}

static int set_send_buffer(struct socket *s, int wanted, int max)
{
	s->options.send_buffer = buffer_size(wanted, max, SEND_BUFFER_MIN);
	s->options.send_buffer_fixed = true;
	socket_wake(s, POLL_WRITABLE);
	return 0;
}

static int set_receive_buffer(struct socket *s, int wanted, int max)
{
	s->options.receive_buffer = buffer_size(wanted, max, RECEIVE_BUFFER_MIN);
	s->options.receive_buffer_fixed = true;
	return 0;
}

static int set_timeout(uint64_t *timeout_ns, struct reader value)
{
	struct timeval timeout;
	if (!reader_copy(&value, &timeout, sizeof timeout))
		return -EINVAL;
	if ((uint64_t)timeout.tv_usec >= NS_PER_SEC / NS_PER_US)
		return -EDOM;
	*timeout_ns = timeout.tv_sec < 0 ? 0 : timeval_to_ns(timeout) ?: FOREVER;
	return 0;
}

static int set_linger(struct socket *s, struct reader value)
{
	struct linger linger;
	if (!reader_copy(&value, &linger, sizeof linger))
		return -EINVAL;
	s->options.linger.l_onoff = !!linger.l_onoff;
	if (linger.l_onoff)
		s->options.linger.l_linger = linger.l_linger;
	return 0;
}

static int set_device(struct socket *s, struct reader value)
{
	char name[IFNAMSIZ] = "";
	reader_copy(&value, name, MIN(value.left, sizeof name - 1));
	const struct interface *interface = interface_by_name(s->ns, name);
	if (*name && !interface)
		return -ENODEV;
	s->options.device = interface ? interface->index : 0;
	return 0;
}

/* No interface has a clock, so as in Linux the flags for hardware do nothing. */
static int set_timestamping(struct caller *c, struct socket *s, int name, int flags)
{
	const int known =
		(SOF_TIMESTAMPING_MASK & ~(SOF_TIMESTAMPING_OPT_STATS | SOF_TIMESTAMPING_BIND_PHC)) |
		ABI_TIMESTAMPING_OPT_ID_TCP | ABI_TIMESTAMPING_OPT_RX_FILTER;
	if (flags & ~known) {
		c->ops->unsupported(c, "SO_TIMESTAMPING flags", flags & ~known);
		return -EINVAL;
	}
	if (flags & ABI_TIMESTAMPING_OPT_ID_TCP && !(flags & SOF_TIMESTAMPING_OPT_ID))
		return -EINVAL;
	if (flags & ~s->options.timestamping & SOF_TIMESTAMPING_OPT_ID && s->ops->sent_count) {
		if (s->type == SOCK_STREAM && (s->state == TCP_CLOSE || s->state == TCP_LISTEN))
			return -EINVAL;
		s->stamp_origin = s->ops->sent_count(s, flags & ABI_TIMESTAMPING_OPT_ID_TCP);
	}
	s->options.timestamping = flags;
	s->options.timestamping_new = name == SO_TIMESTAMPING_NEW;
	return 0;
}

static int set_buffer_locks(struct socket *s, int locks)
{
	if (locks & ~(SEND_BUFFER_LOCK | RECEIVE_BUFFER_LOCK))
		return -EINVAL;
	s->options.send_buffer_fixed = locks & SEND_BUFFER_LOCK;
	s->options.receive_buffer_fixed = locks & RECEIVE_BUFFER_LOCK;
	return 0;
}

static bool suits_socket(const struct socket *s, int name, int value)
{
	if (name == SO_ZEROCOPY)
		return socket_is_inet(s) && (s->protocol == IPPROTO_TCP || s->protocol == IPPROTO_UDP);
	return name != SO_REUSEPORT || !value || socket_is_inet(s);
}

static int set_socket_level(struct caller *c, struct socket *s, int name, struct reader value)
{
	const struct net_settings *settings = &s->ns->settings;
	struct reader first_int = value;
	int number = 0;
	if (!reader_copy(&first_int, &number, sizeof number) && name != SO_BINDTODEVICE)
		return -EINVAL;
	if (is_privileged(s, name, number) && !net_ns_admin(s->ns, c->cred))
		return name == SO_DEBUG ? -EACCES : -EPERM;
	if (!suits_socket(s, name, number))
		return -EOPNOTSUPP;

	switch (name) {
	case SO_SNDBUF:
		return set_send_buffer(s, number, settings->send_buffer_max);
	case SO_SNDBUFFORCE:
		return set_send_buffer(s, MAX(number, 0), INT_MAX);
	case SO_RCVBUF:
		return set_receive_buffer(s, number, settings->receive_buffer_max);
	case SO_RCVBUFFORCE:
		return set_receive_buffer(s, MAX(number, 0), INT_MAX);
	case SO_SNDTIMEO_OLD:
	case SO_SNDTIMEO_NEW:
		return set_timeout(&s->options.send_timeout_ns, value);
	case SO_RCVTIMEO_OLD:
	case SO_RCVTIMEO_NEW:
		return set_timeout(&s->options.receive_timeout_ns, value);
	case SO_LINGER:
		return set_linger(s, value);
	case SO_BINDTODEVICE:
		return set_device(s, value);
	case SO_TIMESTAMP:
	case SO_TIMESTAMPNS:
	case SO_TIMESTAMP_NEW:
	case SO_TIMESTAMPNS_NEW:
		s->options.timestamp = number ? name : 0;
		return 0;
	case SO_TIMESTAMPING_OLD:
	case SO_TIMESTAMPING_NEW:
		return set_timestamping(c, s, name, number);
	case SO_BUF_LOCK:
		return set_buffer_locks(s, number);
	case SO_ATTACH_REUSEPORT_CBPF:
		return socket_attach_selector(c, s, value);
	case SO_DETACH_REUSEPORT_BPF:
		return socket_detach_selector(s);
	case SO_ATTACH_FILTER:
		return socket_attach_filter(c, s, value);
	case SO_DETACH_FILTER:
		return socket_detach_filter(s);
	case SO_LOCK_FILTER:
		if (s->options.filter_locked && !number)
			return -EPERM;
		return int_option_set(plain_options, &s->options, name, number);
	case SO_RCVLOWAT:
		s->options.low_water = number < 0 ? INT_MAX : number ?: 1;
		socket_wake(s, POLL_READABLE);
		return 0;
	case SO_BSDCOMPAT: /* Linux ignores it too */
		return 0;
	default:
		return int_option_set(plain_options, &s->options, name, number);
	}
}

static int give_timeout(struct buffer *out, uint64_t timeout_ns)
{
	struct timeval timeout = timeval_from_ns(timeout_ns == FOREVER ? 0 : timeout_ns);
	return option_give(out, &timeout, sizeof timeout);
}

static int give_device(const struct socket *s, struct buffer *out)
{
	const struct interface *interface = interface_by_index(s->ns, s->options.device);
	if (interface)
		return option_give(out, interface->name, strlen(interface->name) + 1);
	return s->options.device ? -ENODEV : 0;
}

static int give_timestamping(const struct socket *s, int name, struct buffer *out)
{
	bool shown = name == SO_TIMESTAMPING_OLD || s->options.timestamping_new;
	const struct so_timestamping value = { shown ? s->options.timestamping : 0 };
	return option_give(out, &value, sizeof value);
}

static int give_peer_name(const struct socket *s, struct buffer *out)
{
	struct socket_address peer;
	return socket_name(s, true, &peer) ? -ENOTCONN : option_give(out, peer.bytes, peer.size);
}

static int give_memory(const struct socket *s, struct buffer *out)
{
	uint32_t figures[SK_MEMINFO_VARS];
	socket_memory(s, figures);
	return option_give(out, figures, sizeof figures);
}

static int get_socket_level(struct socket *s, int name, struct buffer *out)
{
	switch (name) {
	case SO_DOMAIN:
		return option_give_int(out, s->family);
	case SO_TYPE:
		return option_give_int(out, s->type);
	case SO_PROTOCOL:
		return option_give_int(out, s->protocol);
	case SO_ERROR:
		return option_give_int(out, -socket_take_error(s));
	case SO_ACCEPTCONN:
		return option_give_int(out, s->state == TCP_LISTEN);
	case SO_SNDLOWAT:
		return option_give_int(out, 1);
	case SO_BSDCOMPAT:
	case SO_INCOMING_NAPI_ID:
		return option_give_int(out, 0);
	case SO_TIMESTAMPING_OLD:
	case SO_TIMESTAMPING_NEW:
		return give_timestamping(s, name, out);
	case SO_BUF_LOCK:
		return option_give_int(out, s->options.send_buffer_fixed * SEND_BUFFER_LOCK |
						    s->options.receive_buffer_fixed * RECEIVE_BUFFER_LOCK);
	case SO_PEERNAME:
		return give_peer_name(s, out);
	case SO_MEMINFO:
		return give_memory(s, out);
	case SO_TIMESTAMP:
	case SO_TIMESTAMPNS:
	case SO_TIMESTAMP_NEW:
	case SO_TIMESTAMPNS_NEW:
		return option_give_int(out, s->options.timestamp == name);
	case SO_GET_FILTER:
		return option_give(out, s->filter.data, s->filter.size);
	case SO_SNDTIMEO_OLD:
	case SO_SNDTIMEO_NEW:
		return give_timeout(out, s->options.send_timeout_ns);
	case SO_RCVTIMEO_OLD:
	case SO_RCVTIMEO_NEW:
		return give_timeout(out, s->options.receive_timeout_ns);
	case SO_LINGER:
		return option_give(out, &s->options.linger, sizeof s->options.linger);
	case SO_BINDTODEVICE:
		return give_device(s, out);
	case SO_COOKIE:
		return option_give(out, &s->cookie, sizeof s->cookie);
	case SO_NETNS_COOKIE:
		return option_give(out, &s->ns->id, sizeof s->ns->id);
	case SO_PEERCRED: /* of a socket that has no peer to vouch for */
		return option_give(out, &(struct ucred){ 0, ID_NONE, ID_NONE }, sizeof(struct ucred));
	case SO_PEERGROUPS:
		return -ENODATA;
	default:
		return int_option_get(plain_options, &s->options, name, out);
	}
}

static int report_if_unknown(struct caller *c, int err, int level, int name)
{
	if (err == -ENOPROTOOPT)
		c->ops->unsupported(c, "socket option", (uint64_t)level << 32 | (uint32_t)name);
	return err;
}

int socket_set_option(struct caller *c, struct socket *s, int level, int name, struct reader value)
{
	int err = level == SOL_SOCKET  ? set_socket_level(c, s, name, value)
		  : s->ops->set_option ? s->ops->set_option(c, s, level, name, value)
				       : -EOPNOTSUPP;
	if (!err && s->ops->option_changed)
		s->ops->option_changed(s);
	return report_if_unknown(c, err, level, name);
}

int socket_get_option(struct caller *c, struct socket *s, int level, int name, struct buffer *out)
{
	int err = s->ops->get_option(c, s, level, name, out);
	if (level == SOL_SOCKET && err == -ENOPROTOOPT)
		err = get_socket_level(s, name, out);
	return out->failed ? -ENOMEM : report_if_unknown(c, err, level, name);
}
