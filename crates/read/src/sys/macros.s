// What raw.s and perf.s share.
//
// Each has one straight-line routine for each number of counters up to eight, and one for all larger
// numbers. A routine takes a `RoutineState` in rdi, stores a reading in it, and changes only registers
// that a C function may. All arithmetic waits for the getters. Upper-case names come from routines.rs,
// and `kind` is `raw` or `perf`.

// Returns the address of the routine whose index in the table is rdi.
.macro look_up kind
    lea rax, [rip + .Lrawpmc_\kind\()_table]
    lea rax, [rax + 4 * rdi]
    movsxd rcx, dword ptr [rax]
    add rax, rcx
    ret
.endm

// Stores edx:eax.
.macro store_pair field
    mov dword ptr [rdi + \field], eax
    mov dword ptr [rdi + \field + 4], edx
.endm

// Tells the kernel that a restartable sequence begins. If the thread is then moved in mid-read, perhaps
// to a core that lacks the counter, the kernel resumes it at the abort label and not at an rdpmc.
.macro enter_rseq kind
    mov r8, qword ptr [rdi + {RSEQ_POINTER}]
    lea r9, [rip + .Lrawpmc_\kind\()_descriptor]
    mov qword ptr [r8], r9
.endm

// Jumps to the next label 4 if the reader has no counter `i`.
.macro stop_before i
.if \i > 8
    cmp dword ptr [rdi + {COUNTERS}], \i
    je 4f
.endif
.endm

.macro table_entry kind, variant, count
    .long .Lrawpmc_\kind\()_\variant\()_\count - .
.endm

// The ways out of a routine that does not take its reading, and the tables.
.macro epilogue kind
    // The kernel wants this signature just before the abort label.
    .long {RSEQ_SIGNATURE}
.Lrawpmc_\kind\()_abort:
    // A second try at the end is counted, so set the top bit of the start's token, which is at the
    // beginning of the page. A second try at the start stores that token afresh.
    mov rax, rdi
    and rax, -{PAGE}
    or byte ptr [rax + {TOKEN} + 7], 0x80
    // Start again, unless that gets nowhere, as under a debugger that single-steps.
    mov rax, qword ptr [rdi + {TSC}]
    cmp rax, qword ptr [rdi + {ABORTED_AT}]
    je 1f
    mov qword ptr [rdi + {ABORTED_AT}], rax
    mov dword ptr [rdi + {ABORTS}], 0
1:  inc dword ptr [rdi + {ABORTS}]
    cmp dword ptr [rdi + {ABORTS}], 16
    ja .Lrawpmc_\kind\()_refuse_now
    jmp qword ptr [rdi + {ROUTINE}]

.Lrawpmc_\kind\()_refuse_now:
    rdtsc
    store_pair {TSC}
    xor ecx, ecx
// A refusal carries the reading's time stamp, so the fast path has no flag to clear.
.Lrawpmc_\kind\()_refuse:
    mov qword ptr [rdi + {REFUSED_FOR}], rcx
    mov rax, qword ptr [rdi + {TSC}]
    mov qword ptr [rdi + {REFUSED_AT}], rax
    ret

.p2align 2
.Lrawpmc_\kind\()_table:
.irp variant, 0, 1
.irp count, 1,2,3,4,5,6,7,8,16,16,16,16,16,16,16,16
    table_entry \kind, \variant, \count
.endr
.endr

// struct rseq_cs: version, flags, start, length, abort.
.pushsection .data.rel.ro.rawpmc_\kind, "aw"
.p2align 5
.Lrawpmc_\kind\()_descriptor:
    .long 0, 0
    .quad .Lrawpmc_\kind\()_restartable
    .quad .Lrawpmc_\kind\()_restartable_end - .Lrawpmc_\kind\()_restartable
    .quad .Lrawpmc_\kind\()_abort
.popsection
.endm
