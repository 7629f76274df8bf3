// The routines that read the counters of a set-up CPU. See macros.s.

    look_up raw

// `distance` is that of rdi from the start of the reader's first page.
.macro raw_routine count, is_end, distance
.p2align 4
.Lrawpmc_raw_\is_end\()_\count:
    enter_rseq raw
    // rdtscp waits for all earlier instructions, and gives the CPU's number in ecx.
    rdtscp
    store_pair {TSC}
    // One comparison covers three hazards that would make rdpmc fault or mislead: another CPU, a
    // new generation, and a fork, which zeroes the key.
    add rcx, qword ptr [rdi + {GENERATION} - \distance]
    cmp rcx, qword ptr [rdi + {KEY} - \distance]
    jne .Lrawpmc_raw_refuse
.if \is_end == 0
    mov eax, dword ptr [rdi + {LOG_POSITION} - \distance]
    mov qword ptr [rdi + {TOKEN}], rax
.endif
    lfence
.irp i, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
.if \i < \count
    stop_before \i
    mov ecx, dword ptr [rdi + {SELECTORS} + 4 * \i]
    rdpmc
    store_pair {COUNTS}+8*\i
.endif
.endr
4:  lfence
.if \is_end
    // The token gets the generation in its upper half, since `setup` may have begun while we read.
    mov eax, dword ptr [rdi + {LOG_POSITION} - \distance]
    add rax, qword ptr [rdi + {GENERATION} - \distance]
    mov qword ptr [rdi + {TOKEN}], rax
.endif
    ret
.endm

// Nothing in a restartable sequence may touch the stack.
.Lrawpmc_raw_restartable:
.irp count, 1,2,3,4,5,6,7,8,16
    raw_routine \count, 0, 0
    raw_routine \count, 1, {END_STATE}
.endr
.Lrawpmc_raw_restartable_end:

    epilogue raw
.purgem raw_routine
