/* The stub's ELF file, as data in the sentry. */
	.section .rodata
	.globl stub_image, stub_image_end
stub_image:
	.incbin "platform/sentry-stub"
stub_image_end:

	.section .note.GNU-stack, "", @progbits
