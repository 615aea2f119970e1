/* Preloaded into a computer, to watch and steer the syncs of its log from outside.
 *
 * In the directory $DISK_CONTROL:
 *   hold   while it exists, syncs wait, and create `held`
 *   fail   while it exists, syncs fail
 *   N.log  is made as long as the part of that log which has been synced
 *   crash  if it is N bytes long, the process is killed just before its Nth sync, renaming or
 *          removal of any file, and every file has its synced length noted as a log has
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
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

static int open_control(void) {
    return open(getenv("DISK_CONTROL"), O_DIRECTORY | O_CLOEXEC);
}

static const char *name_in(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Call it before each change that may be the last. False if no crash is planned. */
static int count_down(void) {
    static _Atomic off_t changes;
    struct stat crash;
    int control = open_control();
    int is_planned = fstatat(control, "crash", &crash, 0) == 0;
    close(control);
    if (is_planned && ++changes >= crash.st_size) {
        raise(SIGKILL);
    }
    return is_planned;
}

static int watched_sync(long call, int file) {
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, sizeof path - 1);
    int will_crash = count_down();
    if (!will_crash && (length < 4 || strcmp(path + length - 4, ".log") != 0)) {
        return syscall(call, file);
    }
    struct stat before;
    fstat(file, &before);
    int control = open_control();
    usleep(will_crash ? 0 : SYNC_MICROSECONDS);
    while (faccessat(control, "hold", F_OK, 0) == 0) {
        create(control, "held", 0);
        usleep(SYNC_MICROSECONDS);
    }
    int failed = faccessat(control, "fail", F_OK, 0) == 0 || syscall(call, file) != 0
        || create(control, name_in(path), before.st_size) != 0;
    close(control);
    errno = failed ? EIO : 0;
    return -failed;
}

int rename(const char *from, const char *to) {
    if (count_down()) {
        /* Its note goes with it. A file without one is left without one. */
        int control = open_control();
        if (renameat(control, name_in(from), control, name_in(to)) != 0) {
            unlinkat(control, name_in(to), 0);
        }
        close(control);
    }
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int unlink(const char *path) {
    count_down();
    return unlinkat(AT_FDCWD, path, 0);
}

int fsync(int file) {
    return watched_sync(SYS_fsync, file);
}

int fdatasync(int file) {
    return watched_sync(SYS_fdatasync, file);
}
