/* Has the habits of TLPC-sensor's C client: datagrams of 128 bytes with a garbage tail, the reply to
 * `stop` left unread, and an exit with messages still queued.  Usage: hasty_client PORT ROUNDS */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static int client;
static struct sockaddr_in sensor = {.sin_family = AF_INET};

static void post(const char *text) {
    char datagram[128];
    for (size_t i = 0; i < sizeof datagram; i++)
        datagram[i] = (char)rand();
    strcpy(datagram, text);
    sendto(client, datagram, sizeof datagram, 0, (struct sockaddr *)&sensor, sizeof sensor);
}

static void take_any_reply(void) {
    char reply[128];
    recv(client, reply, sizeof reply, 0);
}

static void start(const char *name) {
    char text[64];
    snprintf(text, sizeof text, "start %d %s", getpid(), name);
    post(text);
    take_any_reply();
}

/* Two instructions a round. */
static void spin(long rounds) { __asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds)); }

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    alarm(300);
    sensor.sin_port = htons(atoi(argv[1]));
    sensor.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    client = socket(AF_INET, SOCK_DGRAM, 0);
    long rounds = atol(argv[2]);

    start("main");
    spin(rounds / 4);
    start("loop1");
    spin(rounds);
    post("stop loop1");
    start("loop2");
    spin(rounds);
    post("stop loop2");
    post("stop main");
    post("report report_c.json");
    take_any_reply();
    return close(client);
}
