/* Preloaded into a computer, to give it a machine whose clocks a test can set.
 *
 * In the directory $CLOCK_CONTROL:
 *   ahead         a link whose target is the number of seconds that the wall clock is ahead
 *   boot_id       stands for the kernel's, as does `uptime` if it exists
 *   synchronized  stands for the file that systemd-timesyncd touches
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const char *control(char path[PATH_MAX], const char *name) {
    snprintf(path, PATH_MAX, "%s/%s", getenv("CLOCK_CONTROL"), name);
    return path;
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    char path[PATH_MAX], seconds[32] = "";
    if (clock == CLOCK_REALTIME && readlink(control(path, "ahead"), seconds, 31) < 0) abort();
    int result = syscall(SYS_clock_gettime, clock, time);
    time->tv_sec += atol(seconds);
    return result;
}

int open64(const char *name, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    char path[PATH_MAX];
    if (!strcmp(name, "/proc/sys/kernel/random/boot_id")) name = control(path, "boot_id");
    else if (!strcmp(name, "/run/systemd/timesync/synchronized")) name = control(path, "synchronized");
    else if (!strcmp(name, "/proc/uptime") && !access(control(path, "uptime"), F_OK)) name = path;
    return syscall(SYS_openat, AT_FDCWD, name, flags, mode);
}
