/* Copies addresses and control messages to and from the guest, for the socket syscalls. */
#pragma once

#include "net/socket.h"
#include "syscalls/syscalls.h"

/* Gives a reference to the file in *f, if there is one, and its socket. Returns 0, -EBADF or -ENOTSOCK. */
int fd_get_socket(struct task *t, int fd, struct file **f, struct socket **s);

/* Each drops the kernel lock. The second reads the room from `size`, and writes the whole size there. */
int socket_address_copy_in(struct task *t, struct socket_address *address, gaddr_t from, int size);
int socket_address_copy_out(struct task *t, const struct socket_address *address, gaddr_t to, gaddr_t size);

/* As setsockopt, once the socket is in hand. Drops the kernel lock. */
int socket_set_option_from(struct task *t, struct socket *s, int level, int name, gaddr_t from, int size);

/* Checks the control messages of a send, and takes those of level SOL_SOCKET into `m`. */
int control_import(struct task *t, const struct socket *s, struct socket_message *m);

/* Writes the control messages of a receive, and installs its files, as far as there is room. Drops the
 * kernel lock. Returns how many bytes it used. */
size_t control_export(struct task *t, struct socket_message *m, gaddr_t to, size_t room);

struct abi_msghdr {
	gaddr_t name;
	int32_t name_size, padding;
	gaddr_t iov;
	uint64_t iov_count;
	gaddr_t control;
	uint64_t control_size;
	int32_t flags, more_padding;
};

/* As sendto, recvfrom, sendmsg and recvmsg, once the socket is in hand. `at` is a struct abi_msghdr, and
 * *whole says whether all of the message went. Each may sleep. */
struct iov;
ssize_t socket_send_from(struct task *t, struct socket *s, struct iov *iov, struct socket_message *m);
ssize_t socket_receive_into(struct task *t, struct socket *s, struct iov *iov, struct socket_message *m);
/* The same two, for a caller that sees to iov_resume and freeze_conclude_transfer itself. */
ssize_t socket_send_pieces(struct task *t, struct socket *s, struct iov *iov, struct socket_message *m);
ssize_t socket_receive_pieces(struct task *t, struct socket *s, struct iov *iov, struct socket_message *m);
ssize_t socket_send_message(struct task *t, struct socket *s, gaddr_t at, int flags, bool *whole);
ssize_t socket_receive_message(struct task *t, struct socket *s, gaddr_t at, int flags,
			       struct iov *instead); /* of the header's own buffers, unless it is NULL */
