/* Preloaded into a computer, to watch and steer the syncs of its log from outside.
 *
 * In the directory $DISK_CONTROL:
 *   hold   while it exists, syncs wait, and create `held`
 *   fail   while it exists, syncs fail
 *   N.log  is made as long as the part of that log which has been synced
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Widens the moment in which a crash finds a commit written and not synced. */
enum { SYNC_MICROSECONDS = 3000 };

static int create(int control, const char *name, off_t length) {
    int file = openat(control, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    int result = ftruncate(file, length);
    close(file);
    return result;
}

static int watched_sync(long call, int file) {
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, sizeof path - 1);
    if (length < 4 || strcmp(path + length - 4, ".log") != 0) {
        return syscall(call, file);
    }
    struct stat before;
    fstat(file, &before);
    int control = open(getenv("DISK_CONTROL"), O_DIRECTORY | O_CLOEXEC);
    usleep(SYNC_MICROSECONDS);
    while (faccessat(control, "hold", F_OK, 0) == 0) {
        create(control, "held", 0);
        usleep(SYNC_MICROSECONDS);
    }
    int failed = faccessat(control, "fail", F_OK, 0) == 0 || syscall(call, file) != 0
        || create(control, strrchr(path, '/') + 1, before.st_size) != 0;
    close(control);
    errno = failed ? EIO : 0;
    return -failed;
}

int fsync(int file) {
    return watched_sync(SYS_fsync, file);
}

int fdatasync(int file) {
    return watched_sync(SYS_fdatasync, file);
}
