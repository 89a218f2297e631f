/* A boot sector that runs a static Linux program under Bochs, which has AVX-512 as QEMU does not.
 * The program's file follows it on the disk. It runs in ring 0, with the five system calls that
 * glibc cannot do without, and prints to Bochs's log. */
#define SECTORS 4096
#define FILE 0x2000000
#define HEAP 0x2800000
#define STACK 0x2000000
#define PAGE_TABLES 0x1000

    .code16
    cli
    ljmp $0, $1f
1:  xor %ax, %ax
    mov %ax, %ds
    mov %ax, %es
    mov %ax, %ss
    in $0x92, %al                       /* address line 20 */
    or $2, %al
    out %al, $0x92

    mov $PAGE_TABLES, %di
    mov $0x1800, %cx
    xor %ax, %ax
    rep stosw
    movw $PAGE_TABLES + 0x1003, PAGE_TABLES
    movw $PAGE_TABLES + 0x2003, PAGE_TABLES + 0x1000
    mov $PAGE_TABLES + 0x2000, %di
    mov $0x83, %eax                     /* each 2 MiB page maps to itself */
2:  mov %eax, (%di)
    add $0x200000, %eax
    add $8, %di
    cmp $PAGE_TABLES + 0x3000, %di
    jb 2b

    mov $PAGE_TABLES, %eax
    mov %eax, %cr3
    mov $0x40620, %eax                  /* PAE, FXSAVE, SIMD exceptions and XSAVE */
    mov %eax, %cr4
    mov $0xC0000080, %ecx               /* EFER: long mode and SYSCALL */
    rdmsr
    or $0x101, %ax
    wrmsr
    lgdt descriptors
    mov $0x80000033, %eax               /* paging, protection and the FPU */
    mov %eax, %cr0
    ljmp $8, $long_mode

    .code64
long_mode:
    fninit
    xor %ecx, %ecx
    xor %edx, %edx
    mov $0xE7, %eax                     /* XCR0: every register up to AVX-512's */
    xsetbv
    mov $0xC0000082, %ecx               /* LSTAR: where SYSCALL goes */
    mov $system_call, %eax
    wrmsr
    dec %ecx                            /* STAR: its code segment */
    mov $8, %edx
    wrmsr

    mov $FILE, %edi
    mov $0xE0000001, %ebx               /* the first disk's sector 1, by logical address */
read_sector:
    mov $0x1F2, %edx                    /* ATA: the count, four bytes of address, the command */
    mov $1, %al
    out %al, %dx
    mov %ebx, %eax
3:  inc %edx
    out %al, %dx
    shr $8, %eax
    cmp $0xF6, %dl
    jb 3b
    inc %edx
    mov $0x20, %al
    out %al, %dx
4:  in %dx, %al
    test $8, %al
    jz 4b
    mov $0xF0, %dl
    mov $256, %ecx
    rep insw
    inc %ebx
    cmp $SECTORS, %bx
    jb read_sector

    mov $FILE, %ebx                     /* copy each loadable segment; memory starts as zeros */
    movzwl 56(%rbx), %edx
    lea 64(%rbx), %ebp
5:  cmpl $1, (%rbp)
    jne 6f
    mov 8(%rbp), %esi
    add %ebx, %esi
    mov 16(%rbp), %edi
    mov 32(%rbp), %ecx
    rep movsb
6:  add $56, %ebp
    dec %edx
    jnz 5b

    mov $STACK, %esp
    push $0                             /* the auxiliary vector, from its end */
    push $0
    push $FILE                          /* AT_RANDOM */
    push $25
    push $4096                          /* AT_PAGESZ */
    push $6
    movzwl 56(%rbx), %eax               /* AT_PHNUM */
    push %rax
    push $5
    push $FILE + 64                     /* AT_PHDR */
    push $3
    push $0                             /* no environment */
    push $0                             /* the arguments */
    push $bochs
    push $avx512
    push $avx512
    push $3
    jmp *24(%rbx)

system_call:
    mov %rcx, %r11
    cmp $1, %eax
    je write
    cmp $10, %eax                       /* mprotect */
    je succeed
    cmp $12, %eax
    je brk
    cmp $158, %eax
    je set_thread_pointer
    cmp $231, %eax
    je exit
    mov $-38, %rax                      /* ENOSYS */
    jmp *%r11
write:
    mov %edx, %eax
    mov %edx, %ecx
    mov $0x402, %edx                    /* the BIOS's port for messages */
    rep outsb
    mov %eax, %edx                      /* a system call must keep these two */
    sub %rax, %rsi
    jmp *%r11
brk:
    mov heap_end(%rip), %eax
    test %edi, %edi
    cmovnz %edi, %eax
    mov %eax, heap_end(%rip)
    jmp *%r11
set_thread_pointer:
    mov %rdx, -136(%rsp)                /* below the caller's red zone */
    mov $0xC0000100, %ecx
    mov %esi, %eax
    xor %edx, %edx
    wrmsr
    mov -136(%rsp), %rdx
succeed:
    xor %eax, %eax
    jmp *%r11
exit:
    mov $0x8900, %edx                   /* Bochs stops when this port hears the word */
    mov $shutdown, %esi
    mov $8, %ecx
    rep outsb
    hlt

heap_end: .long HEAP
avx512: .asciz "avx512"
bochs: .asciz "bochs"
shutdown: .ascii "Shutdown"
descriptors:                            /* the unused first entry holds the table's own address */
    .word 15
    .long descriptors
    .word 0
    .quad 0x00209A0000000000
    .org 510
    .word 0xAA55
