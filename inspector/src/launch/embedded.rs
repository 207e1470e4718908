//! Puts the files that the binary carries where the loader, the linker and a build can find them.

use anyhow::{Context, Result, bail, ensure};
use nix::libc::{S_IRWXU, S_IWGRP, S_IWOTH};
use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub struct File<'a> {
    pub name: &'a str,
    pub content: &'a [u8],
}

const LIBRARY: File = File {
    name: "libomplens.so",
    content: include_bytes!(env!("OMPLENS_EMBEDDED_LIBRARY")),
};
/// The device routines that flang's code lacks on the host plugin.
pub const FLANG_RUNTIME: File = File {
    name: "flang_runtime.o",
    content: include_bytes!(env!("OMPLENS_EMBEDDED_FLANG_RUNTIME")),
};
/// The one that clang's code lacks, from LLVM 23.
pub const VIRTUAL_CALLS: File = File {
    name: "virtual_calls.o",
    content: include_bytes!(env!("OMPLENS_EMBEDDED_VIRTUAL_CALLS")),
};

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

impl File<'_> {
    pub fn unpack(self) -> Result<PathBuf> {
        let name = self.name;
        Ok(unpack(&[self])?.join(name))
    }

    fn is_at(&self, path: &Path) -> bool {
        fs::read(path).is_ok_and(|content| content == self.content)
    }

    fn put_in(&self, folder: &Path) -> Result<()> {
        let path = folder.join(self.name);
        if self.is_at(&path) {
            return Ok(());
        }
        // Many ranks do this at once. The first one's file stays, because on a network file
        // system replacing it would pull it from under the ranks that have loaded it.
        let mode = fs::Permissions::from_mode(S_IRWXU);
        let mut file = tempfile::Builder::new()
            .permissions(mode)
            .tempfile_in(folder)?;
        file.write_all(self.content)?;
        if let Err(taken) = file.into_temp_path().persist_noclobber(&path)
            && !self.is_at(&path)
        {
            taken.path.persist(&path)?;
        }
        Ok(())
    }
}

/// Puts files into a private folder that is named after their content, and gives its path.
pub fn unpack(files: &[File]) -> Result<PathBuf> {
    let mut failures = String::new();
    for root in unpacking_folders() {
        match unpack_in(&root, files) {
            Ok(folder) => return Ok(folder),
            Err(error) => failures += &format!("\n  {}: {error:#}", root.display()),
        }
    }
    let name = files.first().map_or("", |it| it.name);
    bail!("cannot unpack {name}; set XDG_CACHE_HOME to a folder of your own{failures}")
}

fn unpack_in(root: &Path, files: &[File]) -> Result<PathBuf> {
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
    let mount = nix::sys::statvfs::statvfs(root)?.flags();
    ensure!(
        !mount.contains(nix::sys::statvfs::FsFlags::ST_NOEXEC),
        "it is mounted noexec"
    );

    let hash = files
        .iter()
        .fold(0, |seed, it| xxh3_64_with_seed(it.content, seed));
    let folder = root.join(format!("{hash:016x}"));
    private.create(&folder)?;
    for file in files {
        file.put_in(&folder)?;
    }
    Ok(folder)
}
