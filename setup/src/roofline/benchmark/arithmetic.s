// Floating-point operations on registers alone, as many as the core can start.
//
// rdi: sixteen slots of 64 bytes. The registers are loaded from them, and stored there at the end.
// rsi: the number of iterations, at least 1.
//
// Register 15 is a constant. Each other register accumulates a chain of its own, and there are enough chains
// to hide the latency. Every add_every-th chain adds. The others multiply, and also add if `fused`.

// Instructions are encoded as SSE wherever they can be, since the processor may lack AVX.
.macro rawpmc_operation name, type, register, chain
    .if {is_vex}
        v\name\type \register\chain, \register\chain, \register\()15
    .else
        \name\type \register\chain, \register\()15
    .endif
.endm

.macro rawpmc_loop move, type, register
    .irp slot, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
        \move \register\slot, [rdi + 64 * \slot]
    .endr
    .p2align 6
2:
    .irp chain, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14
        .if \chain >= {chains}
        .elseif (\chain + 1) % {add_every} == 0
            rawpmc_operation add, \type, \register, \chain
        .elseif {fused}
            vfmadd231\type \register\chain, \register\()15, \register\()15
        .else
            rawpmc_operation mul, \type, \register, \chain
        .endif
    .endr
    dec rsi
    jnz 2b
    .irp slot, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14
        \move [rdi + 64 * \slot], \register\slot
    .endr
.endm

.macro rawpmc_widths move, scalar, packed
    .if {bits} == 512
        rawpmc_loop \move, \packed, zmm
    .elseif {bits} == 256
        rawpmc_loop \move, \packed, ymm
    .elseif {bits} == 128
        rawpmc_loop \move, \packed, xmm
    .else
        rawpmc_loop \move, \scalar, xmm
    .endif
.endm

.macro rawpmc_precisions move
    .if {is_double}
        rawpmc_widths \move, sd, pd
    .else
        rawpmc_widths \move, ss, ps
    .endif
.endm

.if {is_vex}
    rawpmc_precisions vmovaps
    vzeroupper
.else
    rawpmc_precisions movaps
.endif

.purgem rawpmc_operation
.purgem rawpmc_loop
.purgem rawpmc_widths
.purgem rawpmc_precisions
