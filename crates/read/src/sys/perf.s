// The routines that read perf events through their mapped pages. See macros.s.

    look_up perf

// This follows the protocol of linux/perf_event.h, with one sum of the pages' locks for all of them.
// A hybrid has a second set of pages; rsi becomes the set of the core we are on, r11 the other.
// No branch depends on a switch between the readings, so a switch changes no count.
.macro perf_routine count, is_hybrid
.p2align 4
.Lrawpmc_perf_\is_hybrid\()_\count:
    mov rsi, qword ptr [rdi + {PAGES}]
    cmp qword ptr [rsi + {KEY} - {SHARED}], 0
    je .Lrawpmc_perf_refuse_now
.if \is_hybrid
    enter_rseq perf
.endif
    mov r8d, dword ptr [rsi + {PERF_LOCK}]
.if \is_hybrid
    lea r11, [rsi + {SECOND_SET}]
    add r8d, dword ptr [r11 + {PERF_LOCK}]
    cmp dword ptr [rsi + {PERF_INDEX}], 0
    mov rax, rsi
    cmove rsi, r11
    cmove r11, rax
.endif
    other_locks add, \count
    rdtscp
    store_pair {TSC}
    mov qword ptr [rdi + {PLACE}], rcx
    lfence
.irp i, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
.if \i < \count
    stop_before \i
    mov ecx, dword ptr [rsi + {PAGE} * \i + {PERF_INDEX}]
    sub ecx, 1
    jb 3f
    rdpmc
    store_pair {COUNTS}+8*\i
    mov rax, qword ptr [rsi + {PAGE} * \i + {PERF_OFFSET}]
.if \is_hybrid
    add rax, qword ptr [r11 + {PAGE} * \i + {PERF_OFFSET}]
.endif
    mov qword ptr [rdi + {OFFSETS} + 8 * \i], rax
.endif
.endr
4:  lfence
    mov qword ptr [rdi + {TOKEN}], r8
    locks_again \count, \is_hybrid
    jnz .Lrawpmc_perf_\is_hybrid\()_\count
    ret
3:  // The event has no counter, unless the pages changed under us.
    locks_again \count, \is_hybrid
    mov ecx, 1
    jz .Lrawpmc_perf_refuse
    jmp .Lrawpmc_perf_\is_hybrid\()_\count
.endm

.macro other_locks operation, count
.irp i, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
.if \i < \count
    stop_before \i
    \operation r8d, dword ptr [rsi + {PAGE} * \i + {PERF_LOCK}]
.endif
.endr
4:
.endm

// Leaves r8d zero if no page has changed.
.macro locks_again count, is_hybrid
    other_locks sub, \count
.if \is_hybrid
    sub r8d, dword ptr [r11 + {PERF_LOCK}]
.endif
    sub r8d, dword ptr [rsi + {PERF_LOCK}]
.endm

// Nothing in a restartable sequence may touch the stack.
.Lrawpmc_perf_restartable:
.irp count, 1,2,3,4,5,6,7,8,16
    perf_routine \count, 1
.endr
.Lrawpmc_perf_restartable_end:

.irp count, 1,2,3,4,5,6,7,8,16
    perf_routine \count, 0
.endr

    epilogue perf
.purgem perf_routine
.purgem other_locks
.purgem locks_again
