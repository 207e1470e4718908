//! The compilers and runtimes that `scripts/test` installs. What they build is cached by content.

use super::{Finish, Program, fixture, scratch, text};
use object::elf;
use std::mem::offset_of;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Those that this Debian has packages of.
pub const INSTALLED: [u32; 5] = [14, 15, 16, 19, 22];
#[cfg(not(feature = "slow-tests"))]
pub const VERSIONS: [u32; 5] = INSTALLED;
#[cfg(feature = "slow-tests")]
pub const VERSIONS: [u32; 9] = [14, 15, 16, 17, 18, 19, 21, 22, 23];
/// These come from a later Debian, with its glibc.
const BORROWED: [u32; 4] = [17, 18, 21, 23];

pub const MPI_FLAGS: [&str; 2] = ["-I/usr/include/x86_64-linux-gnu/mpich", "-lmpich"];

type ElfHeader = elf::FileHeader64<object::LittleEndian>;

const ELF_64_START: &[u8] = b"\x7fELF\x02\x01\x01";
const CUDA_OS_ABI: u8 = 51;
const CUDA_ABI_VERSION: u8 = 7;
const CUDA_MACHINE: u16 = 190;
const SM_90_FLAGS: u32 = 0x55a;

pub fn tool(relative: &str) -> PathBuf {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let cache =
        variable("XDG_CACHE_HOME").unwrap_or_else(|| variable("HOME").unwrap().join(".cache"));
    let path = variable("OMPLENS_TOOLS")
        .unwrap_or(cache.join("omplens-tools"))
        .join(relative);
    assert!(
        path.exists(),
        "{} is missing; scripts/test installs it",
        path.display()
    );
    path
}

/// The folder with a version's libomptarget and libomp.
pub fn runtime(llvm: u32) -> PathBuf {
    super::leftovers::remove_at_exit();
    tool(&format!("llvm-{llvm}/usr/lib/llvm-{llvm}/lib"))
}

/// The folder with a version's compilers.
fn programs(llvm: u32) -> PathBuf {
    if BORROWED.contains(&llvm) {
        runtime(llvm).with_file_name("bin")
    } else {
        format!("/usr/lib/llvm-{llvm}/bin").into()
    }
}

fn cache_folder(key: &[u8]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join(format!("built/{:016x}", xxhash_rust::xxh3::xxh3_64(key)));
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

/// Tests run at the same time, so a file appears whole or not at all.
fn cached(name: &str, key: &[u8], make: impl FnOnce(&Path)) -> PathBuf {
    let path = cache_folder(key).join(name);
    if !path.exists() {
        let scratch = scratch();
        make(&scratch.path().join(name));
        let _ = std::fs::hard_link(scratch.path().join(name), &path);
    }
    path
}

/// A source file with this content.
pub fn source(name: &str, content: &str) -> PathBuf {
    cached(name, content.as_bytes(), |path| {
        std::fs::write(path, content).unwrap()
    })
}

/// Runs a compiler with `-o`, unless it has been run on the same inputs.
pub fn build(name: &str, compiler: &mut Command) -> PathBuf {
    let headers = ["programs/expect.h", "cuda/driver.h"].map(fixture);
    let arguments = compiler.get_args().map(PathBuf::from);
    let mut key = format!("{compiler:?}").into_bytes();
    for file in arguments.chain(headers) {
        key.extend(std::fs::read(file).unwrap_or_default());
    }
    cached(name, &key, |path| {
        compiler.arg("-o").arg(path).finish().succeeded();
    })
}

pub fn gcc(name: &str, source: &Path, flags: &[&str]) -> PathBuf {
    build(
        name,
        Command::new("gcc")
            .args(["-g", "-fPIC", "-pthread"])
            .arg(source)
            .args(flags),
    )
}

/// The compiler for a source file, set up for a version's runtime but with no offload target yet.
pub fn openmp_compiler(llvm: u32, source: &Path) -> Command {
    let lib = runtime(llvm);
    let language = source.extension().unwrap().to_str().unwrap();
    let driver = match language {
        "f90" | "f" => "flang",
        "cpp" => "clang++",
        _ => "clang",
    };
    let mut command = Command::new(programs(llvm).join(driver));
    // Otherwise the linker reads all of libLLVM, which is most of a small build's time.
    command.arg("-Wl,--allow-shlib-undefined");
    if BORROWED.contains(&llvm) {
        let system = text(tool(&format!("llvm-{llvm}/usr/lib/x86_64-linux-gnu")));
        command.arg(format!(
            "-Wl,--disable-new-dtags,-rpath,{}:{system},\
             --dynamic-linker={system}/ld-linux-x86-64.so.2",
            text(&lib)
        ));
    }
    if driver == "flang" {
        let routines = super::repository().join("inspector/device/flang_runtime.c");
        let shim = gcc("shim.o", &routines, &["-c", "-g0"]);
        command.args([
            "-fopenmp-version=52",
            "-Xoffload-linker",
            &text(shim),
            "-J",
            env!("CARGO_TARGET_TMPDIR"),
        ]);
    } else {
        let headers = lib
            .join("clang")
            .read_dir()
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path()
            .join("include");
        command.args(["-fopenmp-version=51", "-w", "-isystem", &text(headers)]);
    }
    command
        .args(["-fopenmp", &format!("-L{}", text(&lib))])
        .arg(source);
    command
        .env("LIBRARY_PATH", lib)
        .env("PATH", format!("{}:/usr/bin:/bin", text(programs(llvm))));
    command
}

/// The same, for the host plugin.
pub fn compiler(llvm: u32, source: &Path) -> Command {
    let mut command = openmp_compiler(llvm, source);
    command.arg("-fopenmp-targets=x86_64-pc-linux-gnu");
    command
}

pub fn offload(llvm: u32, source: &Path, flags: &[&str]) -> Program {
    let name = source.file_stem().unwrap().to_str().unwrap();
    let name = if flags.contains(&"-shared") {
        format!("lib{name}.so")
    } else {
        name.into()
    };
    Program::new(build(&name, compiler(llvm, source).args(flags))).on(llvm)
}

/// Enough of a CUDA toolkit for clang 16 and 19. `ptxas` must be CUDA 12's for them; only CUDA 13's
/// wheel has the linker.
pub fn cuda_toolkit() -> PathBuf {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cuda");
    for folder in ["bin", "include", "lib64"] {
        std::fs::create_dir_all(root.join(folder)).unwrap();
    }
    for (link, target) in [
        ("bin/ptxas", "cuda-12/nvidia/cuda_nvcc/bin/ptxas"),
        ("bin/nvlink", "cuda-13/nvidia/cu13/bin/nvlink"),
        ("bin/fatbinary", "cuda-13/nvidia/cu13/bin/fatbinary"),
        ("nvvm", "cuda-12/nvidia/cuda_nvcc/nvvm"),
        (
            "include/cuda.h",
            "cuda-12/nvidia/cuda_runtime/include/cuda.h",
        ),
    ] {
        let _ = std::os::unix::fs::symlink(tool(target), root.join(link));
    }
    root
}

/// A real sm_90 build, set up to run where there is no GPU.
pub fn for_sm_90(llvm: u32, source: &Path, flags: &[&str]) -> Program {
    let root = text(cuda_toolkit());
    let mut clang = openmp_compiler(llvm, source);
    clang.env(
        "PATH",
        format!("{root}/bin:{}:/usr/bin:/bin", text(programs(llvm))),
    );
    clang.args(["--offload-arch=sm_90", &format!("--cuda-path={root}")]);
    let name = source.file_stem().unwrap().to_str().unwrap();
    let program = Program::new(build(name, clang.args(flags)));
    program.on(llvm).env("OMP_TARGET_OFFLOAD", "default")
}

/// A program from `fixtures/programs`, with debug information.
pub fn program(llvm: u32, name: &str, flags: &[&str]) -> Program {
    offload(
        llvm,
        &fixture("programs").join(name),
        &[&["-g"], flags].concat(),
    )
}

/// A program from a text, with debug information.
pub fn snippet(llvm: u32, name: &str, content: &str) -> Program {
    offload(llvm, &source(name, content), &["-g"])
}

pub fn storm(regions: u32) -> Program {
    program(22, "storm.c", &["-O2"]).args([regions])
}

/// The stand-in driver, whose folder has it under both of the real one's names.
pub fn driver() -> PathBuf {
    let driver = gcc(
        "libcuda.so.1",
        &fixture("cuda/driver.c"),
        &[
            &text(fixture("cuda/kernels.c")),
            "-shared",
            "-Wl,-Bsymbolic,-soname,libcuda.so.1",
        ],
    );
    let _ = std::os::unix::fs::symlink("libcuda.so.1", driver.with_file_name("libcuda.so"));
    driver
}

/// The mock runtime, as an argument for the linker.
pub fn mock_cudart(kind: &str) -> String {
    let source = fixture("cuda/runtime.c");
    text(match kind {
        "static" => gcc("cudart.o", &source, &["-c", "-g0", "-fvisibility=hidden"]),
        "shared" => gcc("libcudart.so.13", &source, &["-shared"]),
        _ => gcc("libcudart.so.13", &source, &["-shared", "-DDRIVERLESS"]),
    })
}

/// A copy of a file with its bytes changed.
pub fn patched(path: &Path, name: &str, change: impl FnOnce(&mut Vec<u8>)) -> PathBuf {
    let mut bytes = std::fs::read(path).unwrap();
    change(&mut bytes);
    // Written by another process: one of our threads could fork while we held it open for writing.
    cached(name, &bytes, |copy| {
        let plain = copy.with_file_name("bytes");
        std::fs::write(&plain, &bytes).unwrap();
        Command::new("install")
            .args([&plain, copy])
            .finish()
            .succeeded();
    })
}

impl Program {
    pub fn with_driver(self) -> Self {
        self.libraries(driver().parent().unwrap())
    }

    /// Labels the embedded image as sm_90, so that the real CUDA plugin takes it to the stand-in
    /// driver.
    pub fn on_cuda(mut self) -> Self {
        self.path = patched(&self.path, "sm90", |bytes| {
            let image = 1 + memchr::memmem::find(&bytes[1..], ELF_64_START).unwrap();
            let header = &mut bytes[image..];
            header[offset_of!(elf::Ident, os_abi)] = CUDA_OS_ABI;
            header[offset_of!(elf::Ident, abi_version)] = CUDA_ABI_VERSION;
            header[offset_of!(ElfHeader, e_machine)..][..2]
                .copy_from_slice(&CUDA_MACHINE.to_le_bytes());
            header[offset_of!(ElfHeader, e_flags)..][..4]
                .copy_from_slice(&SM_90_FLAGS.to_le_bytes());
        });
        self.with_driver()
    }

    pub fn with_offloading_disabled(self) -> Self {
        self.env("OMP_TARGET_OFFLOAD", "disabled")
    }

    /// Makes the host plugin's blocks as aligned as a GPU's.
    pub fn with_gpu_alignment(self) -> Self {
        let malloc = source(
            "malloc.c",
            "#include <malloc.h>\nvoid *malloc(size_t size) { return memalign(256, size); }",
        );
        self.preload(gcc("libaligned.so", &malloc, &["-shared"]))
    }
}
