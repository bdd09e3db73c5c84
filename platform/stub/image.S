/* Embeds the stub's ELF file in the sentry, for platform/launch.c to execute. */
	.section .rodata
	.globl stub_image, stub_image_end
stub_image:
	.incbin "platform/sentry-stub"
stub_image_end:

	.section .note.GNU-stack, "", @progbits
