//! Builds the files that the binary carries, because `cargo install` installs nothing else.

use object::elf::{DF_1_INITFIRST, DT_FLAGS_1, Dyn64};
use object::{LittleEndian, Object, ObjectSection};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    build_library();
    build_routines("flang_runtime");
    build_routines("virtual_calls");
}

fn build_routines(name: &str) {
    let source = format!("device/{name}.c");
    let mut build = cc::Build::new();
    // Without debug information, a finding names the user's line and never one of these.
    build.file(&source).debug(false).opt_level(2);
    let objects = build
        .pic(true)
        .extra_warnings(false)
        .compile_intermediates();
    println!(
        "cargo::rustc-env=OMPLENS_EMBEDDED_{}={}",
        name.to_uppercase(),
        objects[0].display()
    );
    println!("cargo::rerun-if-changed={source}");
}

fn build_library() {
    let variable = |name| env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"));
    let workspace = PathBuf::from(variable("CARGO_MANIFEST_DIR")).join("..");
    let output = PathBuf::from(variable("OUT_DIR"));
    let target = variable("TARGET");
    // Clippy and the tests each run this script, and can share one build of the library.
    let builds =
        env::var_os("OMPLENS_LIBRARY_BUILDS").map_or(output.join("preload"), PathBuf::from);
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
        .arg(&builds)
        .current_dir(&workspace)
        // Under clippy, the outer run lints the library already.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cannot run cargo");
    assert!(status.success(), "cannot build libomplens.so");

    let mut bytes =
        fs::read(builds.join(target).join("preload/libomplens.so")).expect("it was just built");
    initialise_first(&mut bytes);
    let library = output.join("libomplens.so");
    fs::write(&library, bytes).expect("cannot write libomplens.so");
    println!(
        "cargo::rustc-env=OMPLENS_EMBEDDED_LIBRARY={}",
        library.display()
    );
    for input in ["preload", "rewriter", "src", "Cargo.toml", "Cargo.lock"] {
        println!(
            "cargo::rerun-if-changed={}",
            workspace.join(input).display()
        );
    }
}

/// Does what `-z initfirst` does, for a linker that lacks it.
fn initialise_first(library: &mut [u8]) {
    let file = object::File::parse(&*library).expect("it is an ELF file");
    let dynamic = file
        .section_by_name(".dynamic")
        .and_then(|it| it.file_range());
    let (start, size) = dynamic.expect("a library has a dynamic section");
    let section = &mut library[start as usize..][..size as usize];
    let entries: &mut [Dyn64<LittleEndian>] =
        object::pod::slice_from_all_bytes_mut(section).expect("it consists of entries");
    let flags = entries
        .iter_mut()
        .find(|it| it.d_tag.get(LittleEndian) == DT_FLAGS_1);
    let flags = &mut flags.expect("`-z nodelete` makes this entry").d_val;
    flags.set(LittleEndian, flags.get(LittleEndian) | DF_1_INITFIRST.0);
}
