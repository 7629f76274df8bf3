// Executes ROUNDS rounds of two instructions. An argument says what it does besides.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void spin(void) {
    __asm__ __volatile__("mov %0, %%ecx\n1: dec %%ecx\njnz 1b" : : "i"(ROUNDS) : "ecx", "cc");
}

int main(int count, char **words) {
    const char *action = count > 1 ? words[1] : "";
    spin();
    if (!strcmp(action, "fork") && fork() == 0)
        spin();
    if (!strcmp(action, "exec"))
        execl(words[0], words[0], (char *)NULL);
    if (!strcmp(action, "raw-exec") && system("exit") == 0)
        syscall(SYS_execve, words[0], (char *[]){words[0], NULL}, NULL);
    static char bytes[1 << 20];
    if (!strcmp(action, "fill"))
        return *(volatile char *)memset(bytes, 0, sizeof bytes - (size_t)count);
    if (!strcmp(action, "avx512"))
        __asm__ __volatile__("vpxord %zmm0, %zmm0, %zmm0");
    if (!strcmp(action, "orphan") && fork() == 0)
        kill(getppid(), SIGKILL);
    wait(NULL);
    return 0;
}
