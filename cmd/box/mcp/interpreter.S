/* Embeds the interpreter's script in sentry-box, as a string. */
	.section .rodata
	.globl interpreter_script
interpreter_script:
	.incbin "clients/interpreter.py"
	.byte 0

	.section .note.GNU-stack, "", @progbits
