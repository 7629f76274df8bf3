// Loads and stores on up to four arrays, with no arithmetic between them.
//
// rdi: the first array, which is the only one that is stored to.
// rsi: the end of the first array. Its length is a multiple of eight steps, and not 0.
// rdx: the distance from one array to the next.
// rcx: the number of passes, at least 1.
//
// Bit n of `loads` is set if array n is loaded from.

.macro rawpmc_loop move, bypass, register
    // Some processors skip a store of zeros over zeros, so all bits of the stored value are 1.
    .if {bytes} == 64
        vpternlogd zmm1, zmm1, zmm1, 0xff
    .elseif {bytes} == 32
        vcmptrueps ymm1, ymm1, ymm1
    .else
        pcmpeqd xmm1, xmm1
    .endif
    lea r8, [rdx + 2 * rdx]
2:
    mov rax, rdi
    .p2align 6
3:
    .irp access, 0, 1, 2, 3, 4, 5, 6, 7
        .if {loads} & 1
            \move \register\()0, [rax + \access * {step}]
        .endif
        .if {loads} & 2
            \move \register\()0, [rax + rdx + \access * {step}]
        .endif
        .if {loads} & 4
            \move \register\()0, [rax + 2 * rdx + \access * {step}]
        .endif
        .if {loads} & 8
            \move \register\()0, [rax + r8 + \access * {step}]
        .endif
        .if {bypasses}
            \bypass [rax + \access * {step}], \register\()1
        .elseif {stores}
            \move [rax + \access * {step}], \register\()1
        .endif
    .endr
    add rax, 8 * {step}
    cmp rax, rsi
    jb 3b
    dec rcx
    jnz 2b
    .if {bypasses}
        sfence
    .endif
.endm

.if {bytes} == 64
    rawpmc_loop vmovaps, vmovntps, zmm
    vzeroupper
.elseif {bytes} == 32
    rawpmc_loop vmovaps, vmovntps, ymm
    vzeroupper
.else
    rawpmc_loop movaps, movntps, xmm
.endif

.purgem rawpmc_loop
