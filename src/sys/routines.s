// The code that runs at each end of a region: one straight-line routine per number of counters up to
// eight, and one for all larger numbers, which keeps 16 KiB out of every program.
//
// Each takes a `Half` in rdi, stores readings in it, and changes only registers that a C function
// may. All arithmetic on the readings waits for the getters. Upper-case names come from
// routines.rs.

// The function itself only looks a routine up: rdi is the index.
    lea rax, [rip + .Lrawpmc_table]
    lea rax, [rax + 4 * rdi]
    movsxd rcx, dword ptr [rax]
    add rax, rcx
    ret

.macro store_pair field
    mov dword ptr [rdi + \field], eax
    mov dword ptr [rdi + \field + 4], edx
.endm

// Tells the kernel that the code from here on is a restartable sequence. The kernel forgets that
// whenever it interrupts the thread.
.macro enter_rseq
    mov r8, qword ptr [rdi + {RSEQ_POINTER}]
    lea r9, [rip + .Lrawpmc_descriptor]
    mov qword ptr [r8], r9
.endm

// Leaves a list of counters for the next label 4, if the reader has no counter `i`.
.macro stop_before i
.if \i > 8
    cmp dword ptr [rdi + {COUNTERS}], \i
    je 4f
.endif
.endm

// `raw`. `half` is the distance of rdi from the start of the block.
.macro raw_routine count, is_end, half
.p2align 4
.Lrawpmc_raw_\is_end\()_\count:
    enter_rseq
    // rdtscp waits for all earlier instructions, and gives the CPU's number in ecx.
    rdtscp
    store_pair {TSC}
    // One comparison for three hazards that would make rdpmc fault or mislead: another CPU, a
    // new generation, and a fork, which zeroes the key.
    add rcx, qword ptr [rdi + {SHARED} - \half]
    cmp rcx, qword ptr [rdi + {KEY} - \half]
    jne .Lrawpmc_refuse
.if \is_end == 0
    mov r8, qword ptr [rdi + {WITNESS}]
    mov eax, dword ptr [r8]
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
    // The generation again, in the upper half: `setup` may have begun while we read.
    mov r8, qword ptr [rdi + {WITNESS}]
    mov eax, dword ptr [r8]
    add rax, qword ptr [rdi + {SHARED} - \half]
    mov qword ptr [rdi + {TOKEN}], rax
.endif
    ret
.endm

// `perf`, by the protocol of linux/perf_event.h, with one sum of the pages' locks for all of them.
// A hybrid has a second set of pages; rsi becomes the set of the core we are on, r11 the other.
// No branch depends on a switch between the readings, so a switch changes no count.
.macro perf_routine count, is_hybrid
.p2align 4
.Lrawpmc_perf_\is_hybrid\()_\count:
    mov rsi, qword ptr [rdi + {PAGES}]
    cmp qword ptr [rsi + {KEY} - {SHARED}], 0
    je .Lrawpmc_refuse_now
.if \is_hybrid
    enter_rseq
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
    mov dword ptr [rdi + {TOKEN}], r8d
    locks_again \count, \is_hybrid
    jnz .Lrawpmc_perf_\is_hybrid\()_\count
    ret
3:  // The event has no counter, unless the pages changed under us.
    locks_again \count, \is_hybrid
    mov ecx, 1
    jz .Lrawpmc_refuse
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

// These routines form a restartable sequence: if the thread is moved in mid-read, perhaps to a
// core that lacks the counter, the kernel resumes it at the abort label and not at an rdpmc.
// Nothing in here may touch the stack.
.Lrawpmc_restartable:
.irp count, 1,2,3,4,5,6,7,8,16
    raw_routine \count, 0, 0
    raw_routine \count, 1, {END_HALF}
    perf_routine \count, 1
.endr
.Lrawpmc_restartable_end:

.irp count, 1,2,3,4,5,6,7,8,16
    perf_routine \count, 0
.endr

.p2align 4
.Lrawpmc_clock:
    lfence
    rdtsc
    store_pair {TSC}
    lfence
    ret

// The kernel wants this signature just before the abort label.
    .long {RSEQ_SIGNATURE}
.Lrawpmc_abort:
    // Start again, unless that gets nowhere, as under a debugger that single-steps.
    mov rax, qword ptr [rdi + {TSC}]
    cmp rax, qword ptr [rdi + {ABORTED_AT}]
    je 1f
    mov qword ptr [rdi + {ABORTED_AT}], rax
    mov dword ptr [rdi + {ABORTS}], 0
1:  inc dword ptr [rdi + {ABORTS}]
    cmp dword ptr [rdi + {ABORTS}], 16
    ja .Lrawpmc_refuse_now
    jmp qword ptr [rdi + {ROUTINE}]

.Lrawpmc_refuse_now:
    rdtsc
    store_pair {TSC}
    xor ecx, ecx
// A refusal carries the reading's time stamp, so the fast path has no flag to clear.
.Lrawpmc_refuse:
    mov qword ptr [rdi + {REFUSED_FOR}], rcx
    mov rax, qword ptr [rdi + {TSC}]
    mov qword ptr [rdi + {REFUSED_AT}], rax
    ret

.p2align 2
.Lrawpmc_table:
    .long .Lrawpmc_clock - .
.irp kind, raw_0, raw_1, perf_0, perf_1
.irp count, 1,2,3,4,5,6,7,8,16,16,16,16,16,16,16,16
    .long .Lrawpmc_\kind\()_\count - .
.endr
.endr

// struct rseq_cs: version, flags, start, length, abort.
.pushsection .data.rel.ro.rawpmc, "aw"
.p2align 5
.Lrawpmc_descriptor:
    .long 0, 0
    .quad .Lrawpmc_restartable, .Lrawpmc_restartable_end - .Lrawpmc_restartable, .Lrawpmc_abort
.popsection

.purgem store_pair
.purgem enter_rseq
.purgem stop_before
.purgem raw_routine
.purgem perf_routine
.purgem other_locks
.purgem locks_again
