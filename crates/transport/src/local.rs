//! The Unix socket in a data directory. Whoever can open it is the computer's `admin`.

use std::{
    fs::{self, File, Permissions},
    io::{self, ErrorKind},
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::{Path, PathBuf},
};

use postroad_model::{Result, error, text};
use tokio::net::{UnixListener, UnixStream};

/// The name of the socket in its directory.
pub const SOCKET_NAME: &str = "postroad.sock";
/// A socket's address holds little more than this.
const MAX_ADDRESS_BYTES: usize = 100;

/// Where the computer with this data directory listens.
pub fn socket_path(directory: &Path) -> PathBuf {
    directory.join(SOCKET_NAME)
}

/// Listens in place of any socket left behind, so the caller must hold the directory's lock.
/// Call it inside a tokio runtime.
pub fn listen(directory: &Path) -> Result<UnixListener> {
    let path = socket_path(directory);
    let listen = || -> io::Result<UnixListener> {
        match fs::remove_file(&path) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(cause),
            _ => {}
        }
        let (address, _open) = address(directory)?;
        let listener = UnixListener::bind(address)?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        Ok(listener)
    };
    listen().map_err(|cause| {
        error!(
            Io,
            "cannot listen at {}: {cause}; choose a data directory on a local disk",
            shown(&path)
        )
    })
}

/// Connects to the computer that runs in this data directory. Cancelling it is safe.
pub async fn connect(directory: &Path) -> Result<UnixStream> {
    let connect = async {
        let (address, _open) = address(directory)?;
        UnixStream::connect(address).await
    };
    connect.await.map_err(|cause| {
        let is_unused = fs::read_dir(directory).map_or(true, |mut files| files.next().is_none());
        let directory = shown(directory);
        match cause.kind() {
            ErrorKind::NotFound if is_unused => error!(
                ServiceUnavailable,
                [ChooseDataDirectory], "no computer is running in {directory}, and none has; found a new cluster with `postroad serve --data {directory}`, or name the right directory"
            ),
            ErrorKind::NotFound | ErrorKind::ConnectionRefused | ErrorKind::NotADirectory => error!(
                ServiceUnavailable,
                "no computer is running in {directory}; start one with `postroad serve --data {directory}`"
            ),
            ErrorKind::PermissionDenied => error!(
                AccessDenied,
                [UseProfile], "you lack permission to use the computer in {directory}; run as the directory's owner, or use a profile"
            ),
            _ => error!(ServiceUnavailable, "cannot reach the computer in {directory}: {cause}"),
        }
    })
}

/// A path to the socket that is short enough to be an address, while the file stays open.
fn address(directory: &Path) -> io::Result<(PathBuf, Option<File>)> {
    let path = socket_path(directory);
    if path.as_os_str().len() <= MAX_ADDRESS_BYTES {
        return Ok((path, None));
    }
    let open = File::open(directory)?;
    Ok((format!("/proc/self/fd/{}/{SOCKET_NAME}", open.as_raw_fd()).into(), Some(open)))
}

fn shown(path: &Path) -> String {
    text::escape_control(&path.to_string_lossy()).into_owned()
}
