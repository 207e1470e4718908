//! Builds libomplens.so for the binary to carry, because `cargo install` installs no library.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    let variable = |name| env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"));
    let workspace = PathBuf::from(variable("CARGO_MANIFEST_DIR")).join("..");
    let output = PathBuf::from(variable("OUT_DIR")).join("preload");
    let target = variable("TARGET");
    let status = Command::new(variable("CARGO"))
        .args([
            "build",
            "--locked",
            "--package",
            "omplens-preload",
            "--profile",
            "preload",
            "--target",
        ])
        .arg(&target)
        .arg("--target-dir")
        .arg(&output)
        .current_dir(&workspace)
        // Under clippy, the outer run lints the library already.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cannot run cargo");
    assert!(status.success(), "cannot build libomplens.so");

    let library = output.join(target).join("preload/libomplens.so");
    println!(
        "cargo::rustc-env=OMPLENS_EMBEDDED_LIBRARY={}",
        library.display()
    );
    for input in ["preload", "src", "Cargo.toml", "Cargo.lock"] {
        println!(
            "cargo::rerun-if-changed={}",
            workspace.join(input).display()
        );
    }
}
