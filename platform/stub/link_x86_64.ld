/* The stub's linker script. The addresses are those of abi_x86_64.h. The last segment is the scratch page,
 * and room for the requests and the negative lookup cache. */
ENTRY(_start)
PHDRS {
	text PT_LOAD FLAGS(5);
	scratch PT_LOAD FLAGS(6);
	stack PT_GNU_STACK FLAGS(6);
}
SECTIONS {
	.text 0x7ff000001000 : { *(.text.first) *(.text*) *(.rodata*) *(.data.rel.ro*) } :text
	.scratch 0x7ff000003000 (NOLOAD) : { . = 0x15000; } :scratch
	/DISCARD/ : { *(.eh_frame*) *(.note*) *(.comment) }
}
