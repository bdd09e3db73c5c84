/* The three kinds of thread in a stub: guest threads, the spawner and the mapper.
 *
 * The guest can write to any writable byte of the process. So the spawner and the mapper have no stack,
 * block every signal, and take their requests from a page that is read-only here. A failure that the
 * sentry cannot be told about ends in `die`, which kills the process. */
#include <asm/errno.h>
#include <asm/unistd.h>

#include "platform/stub/abi.h"

#define FUTEX_WAIT 0
#define FUTEX_WAIT_PRIVATE 128
#define FUTEX_WAKE_PRIVATE 129
#define PROT_READ 1
#define PROT_READ_WRITE 3
#define MAP_SHARED_FIXED 0x11
#define MSG_NOSIGNAL 0x4000
#define AF_UNIX 1
#define SOCK_SEQPACKET 5
#define PR_SET_PDEATHSIG 1
#define SIGKILL 9
#define SPINS 4000 /* about 100 microseconds */
#define SET_MODE_FILTER 1
#define SPEC_ALLOW 4
#define NEW_LISTENER 8

#define REQUESTS(field) (image + STUB_REQUESTS - STUB_TEXT + REQUESTS_##field)(%rip)
#define SCRATCH(field) (image + STUB_SCRATCH - STUB_TEXT + SCRATCH_##field)(%rip)
#define MAILBOX(field) (SLOT_STACK_BYTES + MAILBOX_##field)

/* The struct stub_call at the top of the library's stack. */
#define CALL(field) (SLOT_CACHE - 80 + CALL_##field)
#define CALL_NUMBER 0
#define CALL_RDI 8
#define CALL_RSI 16
#define CALL_IP 56
#define CALL_SP 64

/* Loads the number and the arguments of a syscall. An argument is an operand of mov. */
.macro prepare number, a, b, c, d, e, f
	.irp pair, "\a, %rdi", "\b, %rsi", "\c, %rdx", "\d, %r10", "\e, %r8", "\f, %r9"
	load \pair
	.endr
	mov $\number, %eax
.endm

.macro load value, register
	.ifnb \value
	mov \value, \register
	.endif
.endm

.macro sys arguments:vararg
	prepare \arguments
	syscall
	test %rax, %rax
.endm

/* A syscall instruction at a place that the guest filter names. */
.macro syscall_before address
	jmp .Lsite\@
	.org \address - STUB_TEXT - 2, 0xcc
.Lsite\@:
	syscall
.endm

	.section .text.first, "ax"
image:

/* Guest threads. Rewritten code comes here with a syscall's registers, and in %rcx the address after its
 * syscall instruction. Like that instruction this keeps all but %rax, %rcx and %r11; unlike it, not the
 * flags. Signals are not blocked. The GS base is the slot, unless the fast path is closed to this thread. */
	.globl stub_fast_path
stub_fast_path:
	rdgsbase %r11
	sub REQUESTS(SLOTS_BASE), %r11
	shr $ARENA_BITS, %r11
	jnz decline
	cmp $FAST_PATH_CALLS, %rax
	jae decline
	rdgsbase %r11
	mov %rsp, CALL(SP)(%r11)
	lea CALL(SP)(%r11), %rsp
	.irp register, rcx, r9, r8, r10, rdx, rsi, rdi, rax
	push %\register
	.endr
	mov %rsp, %rdi
	lea SLOT_STACK_BYTES(%r11), %rsi
	lea SLOT_CACHE(%r11), %rdx
	call stub_enter
	lea -CALL(NUMBER)(%rsp), %r11
	cmp $STUB_POSTED, %eax
	.irp register, rax, rdi, rsi, rdx, r10, r8, r9, rcx, rsp
	pop %\register
	.endr
	jb leaving
	ja decline

/* Hands the mailbox to the sentry, and waits for the answer. %r11 is the slot. */
post:
	mov $HANDOFF_SENTRY_SPINS, %al
	mov $HANDOFF_GUEST_SPINS, %cl
	lock cmpxchg %cl, MAILBOX(STATE)(%r11)
	je spin
	movb $HANDOFF_GUEST_SLEEPS, MAILBOX(STATE)(%r11)
ring:
	mov $DOORBELL_CALL, %eax
	syscall_before STUB_AFTER_DOORBELL
	/* The answer is the slot. A frame is resumed with nothing from before the doorbell, so a thread that
	 * is waiting there is harmless to the next user of its space, however it got there. */
	test %rax, %rax
	jle die
	mov %rax, %r11
	movb $1, MAILBOX(WOKE)(%r11)
	cmpb $HANDOFF_GUEST_SLEEPS, MAILBOX(STATE)(%r11)
	je ring
answered:
	cmpb $0, MAILBOX(FRAMED)(%r11)
	je unpack
	/* No frame holds the data selectors, so they are reset along with the floating-point state. */
	mov MAILBOX(RESUME) + FRAME_FPU(%r11), %rdx
	test %rdx, %rdx
	jnz 1f
	.irp selector, ds, es, fs, gs
	mov %edx, %\selector
	.endr
1:	mov MAILBOX(FS_BASE)(%r11), %rdx
	wrfsbase %rdx
	mov MAILBOX(GS_BASE)(%r11), %rdx
	wrgsbase %rdx
	lea MAILBOX(RESUME)(%r11), %rdx
sigreturn:
	mov %rdx, %rsp
	mov $__NR_rt_sigreturn, %eax
	syscall_before STUB_AFTER_SIGRETURN
	jmp die

spin:
	mov $SPINS, %ecx
1:	pause
	cmpw $HANDOFF_GUEST_SPINS, MAILBOX(STATE)(%r11) /* and stop_spinning is clear */
	loope 1b
	cmpb $HANDOFF_GUEST_SPINS, MAILBOX(STATE)(%r11)
	jne answered
	mov $HANDOFF_GUEST_SPINS, %al
	mov $HANDOFF_GUEST_SLEEPS, %cl
	lock cmpxchg %cl, MAILBOX(STATE)(%r11)
	je ring
	jmp answered

/* For the library. The handler below makes a fault in either go on at copy_failed. */
	.globl stub_copy, stub_zero
stub_copy:
	mov %rdx, %rcx
copying:
	rep movsb
	mov $1, %eax
	ret
stub_zero:
	mov %rsi, %rcx
	xor %eax, %eax
clearing:
	rep stosb
	mov $1, %eax
	ret
copy_failed:
	xor %eax, %eax
	ret

decline:
	sub $2, %rcx
	jmp *%rcx

unpack_failed:
	mov $-EFAULT, %rax
	jmp unpacked
unpack:
	mov MAILBOX(PAYLOAD_ADDR)(%r11), %rdi
	movzwl MAILBOX(PAYLOAD_SIZE)(%r11), %ecx
	jrcxz 1f
	lea MAILBOX(PAYLOAD)(%r11), %rsi
unpacking:
	rep movsb
1:	mov MAILBOX(ZEROES)(%r11), %rcx
	jrcxz 2f
	xor %eax, %eax
zeroing:
	rep stosb
2:	mov MAILBOX(RESULT)(%r11), %rax
unpacked:
	mov CALL(IP)(%r11), %rcx
	mov CALL(RDI)(%r11), %rdi
	mov CALL(RSI)(%r11), %rsi
leaving:
	cmpb $0, MAILBOX(TRAP_ON_EXIT)(%r11)
	jne trap_on_exit
	jmp *%rcx
trap_on_exit:
	ud2

/* A call that the handler has sent down the fast path returns by way of this, and so keeps the flags too. */
	.globl stub_trap_return, stub_trap_return_end
stub_trap_return:
	lea MAILBOX(TRAP_RETURN)(%r11), %rsp
	mov (%rsp), %r11
	popfq
	pop %rcx
	pop %rsp
	jmp *%rcx
stub_trap_return_end:

/* The handler of every trap, fault and kick: %edi is the signal, and %rsi and %rdx are its details and the
 * saved context, in the slot. */
	.globl stub_trapped
stub_trapped:
	mov %rdx, %r11
	and $-SLOT_BYTES, %r11
	mov FRAME_RIP(%rdx), %rax
	lea image(%rip), %rbx
	sub %rbx, %rax
	cmp $STUB_LIBRARY - STUB_TEXT, %rax
	jl route
	cmp $trap_on_exit - image, %rax
	jl in_fast_path
	jg route
	mov FRAME_RCX(%rdx), %rax /* the trap on exit is reported as a kick just after the call */
	mov %rax, FRAME_RIP(%rdx)
	movl $0, INFO_CODE(%rsi)
route:
	push %rdx
	push %r11
	lea SLOT_STACK_BYTES(%r11), %rcx
	push %rcx /* to align the stack */
	rdgsbase %r8
	sub %r11, %r8
	call stub_route_trap
	pop %rcx
	pop %r11
	pop %rdx
	test %al, %al
	jnz sigreturn
post_frame:
	mov %rdx, MAILBOX(FRAME)(%r11)
	rdfsbase %rax
	mov %rax, MAILBOX(FS_BASE)(%r11)
	rdgsbase %rax
	mov %rax, MAILBOX(GS_BASE)(%r11)
	movb $1, MAILBOX(FRAMED)(%r11)
	jmp post

/* A kick is put off until the thread leaves, and a fault in a copy abandons the copy. */
in_fast_path:
	cmp $KICK_SIGNAL, %edi
	jne 1f
	movb $1, MAILBOX(TRAP_ON_EXIT)(%r11)
	mov $leaving - image, %ecx
	cmp %rcx, %rax
	jg 2f
	jmp sigreturn
1:	mov $copy_failed - image, %ecx
	cmp $copying - image, %rax
	je 2f
	cmp $clearing - image, %rax
	je 2f
	mov $unpack_failed - image, %ecx
	cmp $zeroing - image, %rax
	je 2f
	cmp $unpacking - image, %rax
	jne post_frame
2:	add %rbx, %rcx
	mov %rcx, FRAME_RIP(%rdx)
	jmp sigreturn

die:
	ud2

/* A new thread wakes the spawner, which hands its listener over. */
announce:
	movl $1, SCRATCH(READY)
	prepare __NR_futex, $(STUB_SCRATCH + SCRATCH_READY), $FUTEX_WAKE_PRIVATE, $1
	syscall_before STUB_AFTER_READY
	cmp $SPAWN_MAPPER, %ebx
	je mapper
	cmp $SPAWN_GUEST, %ebx
	je ring
	jmp park

	.org STUB_PARK - STUB_TEXT, 0xcc
park:
	mov $__NR_pause, %eax
	syscall
	jmp park

/* %ebx is the kind of thread, and %r13 the offset of its slot. */
new_thread:
	lea mapper_filter(%rip), %r12
	mov $SPEC_ALLOW | NEW_LISTENER, %ebp
	cmp $SPAWN_MAPPER, %ebx
	je 1f
	sys __NR_sigaltstack, $(STUB_REQUESTS + REQUESTS_SPAWN_STACK), $0
	js die
	lea guest_filter(%rip), %r12
	cmp $SPAWN_GUEST, %ebx
	je 1f
	lea tracee_filter(%rip), %r12
	mov $SPEC_ALLOW, %ebp
1:	sys __NR_seccomp, $SET_MODE_FILTER, %rbp, %r12
	js die
	xor %r15d, %r15d
	jmp announce

/* The mapper. It rings with the number of its last batch (%r15) and that batch's result (%r14): the
 * first error, or else the last request's value. The answer is the number of the next batch. */
mapper:
	sys DOORBELL_CALL, %r15, %r14
	jle die
	mov %rax, %r15
	lea mapper(%rip), %r13
/* Runs the requests, and goes on at %r13. */
run_requests:
	xor %r14d, %r14d
	mov REQUESTS(COUNT), %rbp
	lea REQUESTS(LIST), %rbx
next_request:
	dec %rbp
	jns 1f
	jmp *%r13
1:	prepare 0, 8(%rbx), 16(%rbx), 24(%rbx), 32(%rbx), 40(%rbx), 48(%rbx)
	mov (%rbx), %r12
	add $STUB_REQUEST_BYTES, %rbx
	cmp $STUB_COMPARE_EXCHANGE, %r12
	je compare_exchange
	mov %r12d, %eax
	and $~STUB_REQUEST_UNCHECKED, %eax
	syscall
	test $STUB_REQUEST_UNCHECKED, %r12
	jnz next_request
keep_result:
	test %r14, %r14
	cmovns %rax, %r14
	jmp next_request
compare_exchange:
	mov %esi, %eax
	lock cmpxchg %edx, (%rdi)
	jmp keep_result

/* The spawner: the first thread, and the only one without a listener, since a thread can have but one.
 * %r15d is the serial of the last request. Each request gets one message back. */
	.globl stub_become_spawner
stub_become_spawner:
	sys __NR_munmap
	js die
	xor %esp, %esp
	xor %r15d, %r15d
spawner:
	cmp REQUESTS(SPAWN_SERIAL), %r15d
	jne 1f
	sys __NR_futex, $(STUB_REQUESTS + REQUESTS_SPAWN_SERIAL), $FUTEX_WAIT, %r15, $0
	jmp spawner
1:	mov REQUESTS(SPAWN_SERIAL), %r15d
	mov REQUESTS(SPAWN_KIND), %ebx
	mov REQUESTS(SPAWN_OFFSET), %r13
	cmp $SPAWN_FORK, %ebx
	je fork
	cmp $SPAWN_RUN_REQUESTS, %ebx
	je requests
	cmp $SPAWN_MAPPER, %ebx
	je 2f
	sys __NR_mmap, REQUESTS(SPAWN_STACK), $SLOT_BYTES, $PROT_READ_WRITE, $MAP_SHARED_FIXED, $FD_ARENA, %r13
	js refused
2:	movl $0, SCRATCH(READY)
	sys __NR_clone, $THREAD_CLONE_FLAGS, $0
	js refused
	jz new_thread
	mov %rax, %r14
	/* The guest can spoil the futex word, but that only makes this loop poll. */
3:	lea ready_timeout(%rip), %r12
	sys __NR_futex, $(STUB_SCRATCH + SCRATCH_READY), $FUTEX_WAIT_PRIVATE, $0, %r12
	cmp $SPAWN_TRACEE, %ebx
	je reply
hand_over:
	lea handover_message(%rip), %r12
	sys __NR_sendmsg, $FD_SOCKET, %r12, $MSG_NOSIGNAL
	cmp $-EBADF, %rax
	je 3b
	test %rax, %rax
	js die
	sys __NR_close, $FD_HANDOVER
	jmp spawner

/* A stub that cannot make its first thread is one that the sentry has no pid for. */
refused:
	lea failure_message(%rip), %r12
	cmp $1, %r15d
	jne send
	cmp $SPAWN_FORK, %ebx
	je send
	jmp die
reply:
	mov %r14, SCRATCH(REPLY)
	lea reply_message(%rip), %r12
send:
	sys __NR_sendmsg, $FD_SOCKET, %r12, $MSG_NOSIGNAL
	js die
	jmp spawner

requests:
	lea reply(%rip), %r13
	jmp run_requests

/* The parent hands over the child's socket. If the fork failed, the sentry finds that closed. */
fork:
	sys __NR_socketpair, $AF_UNIX, $SOCK_SEQPACKET, $0, $(STUB_SCRATCH + SCRATCH_OUTPUT)
	js refused
	sys __NR_clone, $FORK_CLONE_FLAGS, $0
	jz forked
	sys __NR_close, $FD_CHILD_SOCKET
	jmp hand_over

/* The child keeps nothing that its parent shares with the sentry. Its first request is waiting in its
 * own requests, and the answer to that carries its pid. */
forked:
	sys __NR_prctl, $PR_SET_PDEATHSIG, $SIGKILL
	sys __NR_dup2, $FD_CHILD_SOCKET, $FD_SOCKET
	js die
	sys __NR_close, $FD_HANDOVER
	sys __NR_close, $FD_CHILD_SOCKET
	sys __NR_mmap, $STUB_REQUESTS, $REQUESTS_BYTES, $PROT_READ, $MAP_SHARED_FIXED, $FD_ARENA, %r13
	js die
	sys __NR_munmap, REQUESTS(SLOTS_BASE), $ARENA_BYTES
	js die
	sys __NR_getpid
	mov %rax, SCRATCH(REPLY_PID)
	xor %r15d, %r15d
	jmp spawner

/* For start_x86_64.c. */
	.globl _start
_start:
	mov %rsp, %rdi
	call stub_start

	.globl stub_syscall
stub_syscall:
	mov %rdi, %rax
	mov %rsi, %rdi
	mov %rdx, %rsi
	mov %rcx, %rdx
	mov %r8, %r10
	mov %r9, %r8
	mov 8(%rsp), %r9
	syscall
	ret

	.section .note.GNU-stack, "", @progbits
