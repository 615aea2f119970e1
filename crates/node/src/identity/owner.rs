//! Keeping a data directory usable by its owner after root has worked in it. Root often founds,
//! tries out, restores or repairs a computer that runs as another user.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    os::{fd::AsFd, unix::ffi::OsStrExt},
};

use rustix::{
    fs::{AtFlags, Dir, FileType, Gid, Mode, OFlags, Stat, Uid, chownat, fstat, openat},
    io::Errno,
};

use super::is_volumes_own;

/// Lets the directory's owner read the files that root creates from now on, since a crash would
/// leave them owned by root. It does so only if the directory's own mode keeps others out.
pub(super) fn share_new_files(directory: &File) {
    if fstat(directory).is_ok_and(|owner| is_visiting(&owner) && owner.st_mode & 0o077 == 0) {
        rustix::process::umask(Mode::from_raw_mode(0o022));
    }
}

fn is_visiting(directory: &Stat) -> bool {
    rustix::process::geteuid().is_root() && directory.st_uid != 0
}

/// Gives all that root owns in a directory to that directory's owner, if this process is root's.
pub(super) fn give_contents(directory: &File) -> io::Result<()> {
    let owner = fstat(directory)?;
    if is_visiting(&owner) {
        give(directory, Uid::from_raw(owner.st_uid), Gid::from_raw(owner.st_gid))?;
    }
    Ok(())
}

/// It follows no link, symbolic or hard, since the owner could point one anywhere.
fn give(directory: impl AsFd, user: Uid, group: Gid) -> io::Result<()> {
    for entry in Dir::read_from(&directory)? {
        let entry = entry?;
        let name = entry.file_name();
        if is_volumes_own(OsStr::from_bytes(name.to_bytes())) {
            continue;
        }
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = match openat(&directory, name, flags, Mode::empty()) {
            // An open store removes files at any time.
            Err(Errno::NOENT) => continue,
            file => file?,
        };
        let found = fstat(&file)?;
        let is_directory = FileType::from_raw_mode(found.st_mode).is_dir();
        if is_directory {
            give(openat(&file, c".", OFlags::CLOEXEC, Mode::empty())?, user, group)?;
        }
        if found.st_uid == 0 && (is_directory || found.st_nlink == 1) {
            chownat(&file, c"", Some(user), Some(group), AtFlags::EMPTY_PATH)?;
        }
    }
    Ok(())
}
