//! What a new volume holds before anyone has stored anything on it.

use std::{ffi::OsStr, fs, io::ErrorKind, path::Path};

/// Put there by file systems, storage appliances and desktops.
const VISIBLE: [&str; 13] = [
    "lost+found",
    "~snapshot",
    "#snapshot",
    "#recycle",
    "@eaDir",
    "@Recycle",
    "$RECYCLE.BIN",
    "System Volume Information",
    "Thumbs.db",
    "desktop.ini",
    "aquota.user",
    "aquota.group",
    "@Recently-Snapshot",
];

/// Whether a directory is missing, or has only a volume's own entries.
pub(crate) fn is_blank(path: &Path) -> bool {
    fs::read_dir(path).map_or_else(
        |cause| cause.kind() == ErrorKind::NotFound,
        |entries| entries.flatten().all(|entry| is_volumes_own(&entry.file_name())),
    )
}

/// Whether an entry leaves a directory empty for our purposes. Hidden ones do, such as `.snapshot`,
/// `.DS_Store` and `.gitkeep`: no name of Postroad's begins with a dot.
pub(crate) fn is_volumes_own(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
        || VISIBLE.iter().any(|known| name.eq_ignore_ascii_case(known))
}
