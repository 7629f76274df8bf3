// Executes exactly 2,000,001 instructions.
#define SPIN() __asm__ __volatile__("mov $1000000, %%ecx\n1: dec %%rcx\njnz 1b" : : : "rcx", "cc")
