//! Puts the files that the binary carries where the loader and the linker can find them.

use anyhow::{Context, Result, bail, ensure};
use nix::libc::{S_IRWXU, S_IWGRP, S_IWOTH};
use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

struct Embedded {
    name: &'static str,
    content: &'static [u8],
}

static LIBRARY: Embedded = Embedded {
    name: "libomplens.so",
    content: include_bytes!(env!("OMPLENS_EMBEDDED_LIBRARY")),
};
static FLANG_RUNTIME: Embedded = Embedded {
    name: "flang_runtime.o",
    content: include_bytes!(env!("OMPLENS_EMBEDDED_FLANG_RUNTIME")),
};

/// The object file with the device routines that flang's code lacks on the host plugin.
pub fn flang_runtime() -> Result<PathBuf> {
    FLANG_RUNTIME.unpack()
}

/// The library's absolute path, fit for `LD_PRELOAD`.
pub fn library() -> Result<PathBuf> {
    if let Some(chosen) = std::env::var_os("OMPLENS_LIBRARY").filter(|path| !path.is_empty()) {
        let path = fs::canonicalize(&chosen)
            .with_context(|| format!("cannot find OMPLENS_LIBRARY, {chosen:?}"))?;
        ensure!(
            is_preloadable(&path),
            "OMPLENS_LIBRARY, {path:?}, has a space or colon, at which the loader splits"
        );
        return Ok(path);
    }
    if let Some(path) = installed()
        && is_preloadable(&path)
        && LIBRARY.is_at(&path)
    {
        return Ok(path);
    }
    LIBRARY.unpack()
}

fn installed() -> Option<PathBuf> {
    let executable = std::env::current_exe().ok()?;
    Some(
        executable
            .parent()?
            .parent()?
            .join("lib")
            .join(LIBRARY.name),
    )
}

/// The home folder comes first, because a cluster's other nodes share it.
fn unpacking_folders() -> Vec<PathBuf> {
    let mut folders = Vec::new();
    let cache = PathBuf::from(std::env::var_os("XDG_CACHE_HOME").unwrap_or_default());
    if cache.is_absolute() {
        folders.push(cache.join("omplens"));
    } else if let Some(home) = std::env::home_dir() {
        folders.push(home.join(".cache/omplens"));
    }
    let private = format!("omplens-{}", nix::unistd::geteuid());
    folders.push(std::env::temp_dir().join(&private));
    folders.push(Path::new("/tmp").join(&private));
    folders
}

fn is_preloadable(path: &Path) -> bool {
    path.is_absolute()
        && !path
            .as_os_str()
            .as_bytes()
            .iter()
            .any(|byte| b" :".contains(byte))
}

impl Embedded {
    fn is_at(&self, path: &Path) -> bool {
        fs::read(path).is_ok_and(|content| content == self.content)
    }

    fn unpack(&self) -> Result<PathBuf> {
        let mut failures = String::new();
        for folder in unpacking_folders() {
            match self.unpack_in(&folder) {
                Ok(path) => return Ok(path),
                Err(error) => failures += &format!("\n  {}: {error:#}", folder.display()),
            }
        }
        let name = self.name;
        bail!("cannot unpack {name}; set XDG_CACHE_HOME to a folder of your own{failures}")
    }

    fn unpack_in(&self, root: &Path) -> Result<PathBuf> {
        ensure!(
            is_preloadable(root),
            "the loader splits paths at spaces and colons"
        );
        let mut private = DirBuilder::new();
        private.recursive(true).mode(S_IRWXU).create(root)?;
        let is_ours = |status: fs::Metadata| status.uid() == nix::unistd::geteuid().as_raw();
        let status = fs::metadata(root)?;
        let is_private = status.mode() & (S_IWGRP | S_IWOTH) == 0
            && is_ours(status)
            && is_ours(fs::symlink_metadata(root)?);
        ensure!(is_private, "another user could write there");

        let folder = root.join(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(self.content)));
        let path = folder.join(self.name);
        if !self.is_at(&path) {
            private.create(&folder)?;
            // Many ranks do this at once. The first one's file stays, because on a network file
            // system replacing it would pull it from under the ranks that have loaded it.
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(self.content)?;
            if let Err(taken) = file.persist_noclobber(&path)
                && !self.is_at(&path)
            {
                taken.file.persist(&path)?;
            }
        }
        let mount = nix::sys::statvfs::statvfs(&path)?.flags();
        ensure!(
            !mount.contains(nix::sys::statvfs::FsFlags::ST_NOEXEC),
            "it is mounted noexec"
        );
        Ok(path)
    }
}
