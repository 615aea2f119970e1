/* Preloaded into a computer, to watch and steer its syncs from outside.
 *
 * In the directory $DISK_CONTROL:
 *   hold        while it exists, the syncs of logs wait, and create `held`
 *   slow        while it exists, they take long
 *   fail        while it exists, they fail
 *   crash       if it is N bytes long, the process creates `crashed` and is killed just before its
 *               Nth sync, renaming or removal of any file from then on
 *   INODE-BORN  is made as long as the part of that file which has been synced. A name would not
 *               do, since the files of a snapshot are named like those of the store
 *
 * The logs are the store's, and a replica's entries and mark.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Even a quick sync widens the moment in which a crash finds a commit written and not synced. */
enum { SYNC_MICROSECONDS = 3000, SLOW_MICROSECONDS = 150000 };

static int create(int control, const char *name, off_t length) {
    int file = openat(control, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    int result = ftruncate(file, length);
    close(file);
    return result;
}

static int exists(int control, const char *name) {
    return faccessat(control, name, F_OK, 0) == 0;
}

static int open_control(void) {
    return open(getenv("DISK_CONTROL"), O_DIRECTORY | O_CLOEXEC);
}

/* Call it before each change that may be the last. False if no crash is planned. */
static int count_down(void) {
    static _Atomic off_t changes;
    struct stat crash;
    int control = open_control();
    int is_planned = fstatat(control, "crash", &crash, 0) == 0;
    if (is_planned && ++changes >= crash.st_size) {
        create(control, "crashed", 0);
        raise(SIGKILL);
    }
    close(control);
    return is_planned;
}

static int is_log(int file) {
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) > 0
        && !(fnmatch("*.log", path, 0) && fnmatch("*.entries", path, 0) && fnmatch("*/MARK", path, 0));
}

static int watched_sync(long call, int file) {
    int will_crash = count_down(), is_steered = is_log(file), control = open_control();
    struct statx before = {0};
    statx(file, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &before);
    if (is_steered && !will_crash) {
        usleep(exists(control, "slow") ? SLOW_MICROSECONDS : SYNC_MICROSECONDS);
    }
    while (is_steered && exists(control, "hold")) {
        create(control, "held", 0);
        usleep(SYNC_MICROSECONDS);
    }
    char note[64];
    snprintf(note, sizeof note, "%llu-%lld", (unsigned long long)before.stx_ino,
        before.stx_btime.tv_sec * 1000000000LL + before.stx_btime.tv_nsec);
    int failed = (is_steered && exists(control, "fail")) || syscall(call, file) != 0
        || (S_ISREG(before.stx_mode) && create(control, note, before.stx_size) != 0);
    close(control);
    errno = failed ? EIO : 0;
    return -failed;
}

int rename(const char *from, const char *to) {
    count_down();
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int unlinkat(int directory, const char *path, int flags) {
    count_down();
    return syscall(SYS_unlinkat, directory, path, flags);
}

int unlink(const char *path) {
    return unlinkat(AT_FDCWD, path, 0);
}

int fsync(int file) {
    return watched_sync(SYS_fsync, file);
}

int fdatasync(int file) {
    return watched_sync(SYS_fdatasync, file);
}
