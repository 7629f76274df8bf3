/* Has `rawpmc sensor` measure two loops.  cc -O2 client.c -o client && ./client [PORT] */
#define _POSIX_C_SOURCE 200809L
#include <arpa/inet.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

static void fail(const char *cause) {
    fprintf(stderr, "sensor: %s\n", cause);
    exit(1);
}

static int sensor_connect(int port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    struct timeval patience = {.tv_sec = 30};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int sensor = socket(AF_INET, SOCK_DGRAM, 0);
    if (sensor < 0 || setsockopt(sensor, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0 ||
        connect(sensor, (struct sockaddr *)&address, sizeof address) != 0)
        fail("cannot open a socket");
    return sensor;
}

/* Sends one message and waits for its reply, so that the region holds what it should and no more. */
static void sensor_ask(int sensor, const char *format, ...) {
    char message[2001], reply[4096] = "";
    va_list fields;
    va_start(fields, format);
    int length = vsnprintf(message, sizeof message, format, fields);
    va_end(fields);
    if (length < 0 || length >= (int)sizeof message)
        fail("the message is too long");
    if (send(sensor, message, length, 0) < 0 || recv(sensor, reply, sizeof reply - 1, 0) < 0)
        fail("no reply; is `rawpmc sensor` running?");
    if (strcmp(reply, "ACK") != 0)
        fail(reply);
}

static void count_to(long limit) {
    for (volatile long i = 0; i < limit; i++) {
    }
}

int main(int argc, char **argv) {
    int sensor = sensor_connect(argc > 1 ? atoi(argv[1]) : 2000);
    sensor_ask(sensor, "start %d main", getpid());

    sensor_ask(sensor, "start %d short", getpid());
    count_to(10000000);
    sensor_ask(sensor, "stop short");

    sensor_ask(sensor, "start %d long", getpid());
    count_to(30000000);
    sensor_ask(sensor, "stop long");

    sensor_ask(sensor, "stop main");
    sensor_ask(sensor, "report report_c.json");
    return 0;
}
