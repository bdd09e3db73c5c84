/* The stub's linker script. The addresses are those of abi_x86_64.h. The last segment is the scratch page,
 * and room for the requests and the shared tables. */
ENTRY(_start)
PHDRS {
	text PT_LOAD FLAGS(5);
	scratch PT_LOAD FLAGS(6);
	stack PT_GNU_STACK FLAGS(6);
}
SECTIONS {
	.library 0x7ff000001000 : { *(.text) *(.text.unlikely) } :text
	.text 0x7ff000008000 : { *(.text.first) *(.rodata*) *(.data.rel.ro*) } :text
	.scratch 0x7ff00000a000 (NOLOAD) : { . = 0x5000; stub_shared = .; . += 0x11000; } :scratch
	/DISCARD/ : { *(.eh_frame*) *(.note*) *(.comment) }
}
