#define THOUSAND_NOPS() __asm__ __volatile__(".rept 1000\nnop\n.endr" ::: "memory")

// Interrupts and other tasks only ever add to a count, so the least of some tries is the true one.
#define TRIES 9
