/* Embeds the HTTP helper's program in the launcher, for host/network/http_helper.c to execute. */
	.section .rodata
	.globl http_image, http_image_end
	.balign 4096
http_image:
	.incbin "host/http/sentry-http"
http_image_end:

	.section .note.GNU-stack, "", @progbits
