/* What the tests of sockets share. They use only loopback, and ports that the kernel picks. */
#pragma once

#include <arpa/inet.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/guest/harness.h"

struct address {
	socklen_t size;
	union {
		struct sockaddr any;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
		struct sockaddr_un un;
	};
};

struct pair {
	int a, b;
};

static inline struct address ip_address(const char *text, int port)
{
	struct address address = { sizeof address.in, .in = { AF_INET, htons(port) } };
	if (inet_pton(AF_INET, text, &address.in.sin_addr) == 1)
		return address;
	address = (struct address){ sizeof address.in6, .in6 = { AF_INET6, htons(port) } };
	EQUAL(inet_pton(AF_INET6, text, &address.in6.sin6_addr), 1);
	return address;
}

static inline struct address name_of(int fd)
{
	struct address address = { sizeof address.un };
	OK(getsockname(fd, &address.any, &address.size));
	return address;
}

static inline struct address peer_of(int fd)
{
	struct address address = { sizeof address.un };
	OK(getpeername(fd, &address.any, &address.size));
	return address;
}

static inline int port_of(int fd)
{
	return ntohs(name_of(fd).in.sin_port);
}

static inline bool same_address(struct address a, struct address b)
{
	return a.size == b.size && !memcmp(&a.any, &b.any, a.size);
}

static inline int bind_to(int fd, struct address address)
{
	return bind(fd, &address.any, address.size);
}

static inline int connect_to(int fd, struct address address)
{
	return connect(fd, &address.any, address.size);
}

static inline ssize_t send_to(int fd, const char *text, struct address address)
{
	return sendto(fd, text, strlen(text), 0, &address.any, address.size);
}

static inline int bound(int type, struct address address)
{
	int fd = OK(socket(address.any.sa_family, type, 0));
	OK(bind_to(fd, address));
	return fd;
}

static inline int listening(struct address address, int backlog)
{
	int fd = bound(SOCK_STREAM, address);
	OK(listen(fd, backlog));
	return fd;
}

static inline int connected(int type, struct address address)
{
	int fd = OK(socket(address.any.sa_family, type, 0));
	OK(connect_to(fd, address));
	return fd;
}

static inline struct pair unix_pair(int type)
{
	int fds[2];
	OK(socketpair(AF_UNIX, type, 0, fds));
	return (struct pair){ fds[0], fds[1] };
}

static inline struct pair tcp_pair(void)
{
	int listener = listening(ip_address("127.0.0.1", 0), 1);
	struct pair pair = { connected(SOCK_STREAM, name_of(listener)) };
	pair.b = OK(accept(listener, NULL, NULL));
	OK(close(listener));
	return pair;
}

static inline int set_int(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof value);
}

static inline int get_int(int fd, int level, int name)
{
	int value;
	OK(getsockopt(fd, level, name, &value, &(socklen_t){ sizeof value }));
	return value;
}

static inline int ioctl_int(int fd, unsigned long request)
{
	int value;
	OK(ioctl(fd, request, &value));
	return value;
}

/* The events that hold once one of `awaited` does; with 0, those that hold now. */
static inline int events_of(int fd, short awaited)
{
	if (awaited)
		EQUAL(poll(&(struct pollfd){ fd, awaited }, 1, 5000), 1);
	struct pollfd all = { fd, POLLIN | POLLPRI | POLLOUT | POLLRDHUP };
	OK(poll(&all, 1, 0));
	return all.revents;
}

static inline void say(int fd, const char *text)
{
	EQUAL(send(fd, text, strlen(text), 0), strlen(text));
}

#define HEARS(fd, flags, want)                                \
	do {                                                  \
		char heard[64] = "";                          \
		OK(recv(fd, heard, sizeof heard - 1, flags)); \
		SAME_STRING(heard, want);                     \
	} while (0)

/* Writes until the socket takes no more, and returns how much it took. */
static inline size_t fill(int fd)
{
	static const char block[1024];
	size_t total = 0;
	for (ssize_t sent; (sent = send(fd, block, sizeof block, MSG_DONTWAIT)) > 0;)
		CHECK((total += sent) < 64 << 20);
	EQUAL(errno, EAGAIN);
	return total;
}

/* One received message with its control data. */
struct received {
	struct msghdr header;
	struct iovec iov;
	struct address from;
	ssize_t size;
	char text[64];
	_Alignas(struct cmsghdr) char control[256];
};

static inline void receive(int fd, int flags, size_t control_room, struct received *out)
{
	*out = (struct received){ .iov = { out->text, sizeof out->text - 1 } };
	out->header = (struct msghdr){ &out->from.any, sizeof out->from.un, &out->iov, 1,
				       out->control,   control_room };
	out->size = OK(recvmsg(fd, &out->header, flags));
	out->from.size = out->header.msg_namelen;
}

static inline void *control_data(struct received *message, int level, int type)
{
	for (struct cmsghdr *c = CMSG_FIRSTHDR(&message->header); c; c = CMSG_NXTHDR(&message->header, c))
		if (c->cmsg_level == level && c->cmsg_type == type)
			return CMSG_DATA(c);
	test_fail(__FILE__, __LINE__, "no control message of level %d and type %d", level, type);
}

static inline ssize_t send_control(int fd, const char *text, int level, int type, const void *data,
				   size_t size)
{
	_Alignas(struct cmsghdr) char control[2048] = "";
	struct msghdr header = { NULL, 0,	&(struct iovec){ (void *)text, strlen(text) },
				 1,    control, CMSG_SPACE(size) };
	*CMSG_FIRSTHDR(&header) = (struct cmsghdr){ CMSG_LEN(size), level, type };
	memcpy(control + CMSG_LEN(0), data, size);
	return sendmsg(fd, &header, 0);
}

/* Moves the test to a network namespace of its own, over which it has every capability. */
static inline void enter_empty_network(void)
{
	if (unshare(CLONE_NEWNET) && unshare(CLONE_NEWUSER | CLONE_NEWNET))
		test_skip("needs a network namespace");
}

static inline void enter_loopback_network(void)
{
	enter_empty_network();
	OK(ioctl(OK(socket(AF_INET, SOCK_DGRAM, 0)), SIOCSIFFLAGS,
		 &(struct ifreq){ .ifr_name = "lo", .ifr_flags = IFF_UP }));
}
