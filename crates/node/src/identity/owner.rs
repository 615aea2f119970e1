//! Root often restores or repairs a computer that runs as another user.

use std::{fs::File, io, os::fd::AsFd};

use rustix::fs::{AtFlags, Dir, FileType, Gid, Mode, OFlags, Uid, chownat, fstat, openat};

/// Gives all that root owns in a directory to that directory's owner, if this process is root's.
pub(super) fn give_contents(directory: &File) -> io::Result<()> {
    let owner = fstat(directory)?;
    if rustix::process::geteuid().is_root() && owner.st_uid != 0 {
        give(directory, Uid::from_raw(owner.st_uid), Gid::from_raw(owner.st_gid))?;
    }
    Ok(())
}

/// It follows no link, symbolic or hard, since the owner could point one anywhere.
fn give(directory: impl AsFd, user: Uid, group: Gid) -> io::Result<()> {
    for entry in Dir::read_from(&directory)? {
        let entry = entry?;
        let name = entry.file_name();
        if [c".", c"..", c"lost+found"].contains(&name) {
            continue;
        }
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = openat(&directory, name, flags, Mode::empty())?;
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
