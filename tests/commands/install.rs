//! The wheel, the archive and the manual's commands, as a new user would try them.

use crate::support::*;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// A folder with the working tree's files.
fn checkout() -> TempDir {
    let folder = scratch();
    let script = "git -C \"$0\" ls-files -z --cached --others --exclude-standard | tar -C \"$0\" \
                  --null -T - -cf - | tar -xf -";
    let mut sh = Command::new("sh");
    sh.args(["-c", script]).arg(repository());
    sh.current_dir(&folder).finish().succeeded();
    folder
}

/// Someone with a home folder, a compiler and Python's installers, and no Rust.
struct User {
    home: TempDir,
}

impl User {
    fn bin(&self) -> PathBuf {
        self.home.path().join(".local/bin")
    }

    fn shell(&self, folder: &Path, script: &str) -> Done {
        let installers = text(tool("installers"));
        let path = format!(
            "{}:/usr/lib/llvm-22/bin:{installers}/bin:/usr/bin:/bin",
            text(self.bin())
        );
        let libraries = format!("{}:{}", text(runtime(22)), text(runtime(19)));
        let mut bash = Command::new("bash");
        bash.args(["-ec", script]).current_dir(folder);
        bash.env("HOME", self.home.path()).env("PATH", path);
        bash.env("LIBRARY_PATH", runtime(22));
        bash.env("LD_LIBRARY_PATH", libraries);
        bash.env("OMPLENS_TOOLS", tool(""))
            .env("UCX_TLS", "self,sm");
        for name in ["CARGO_TARGET_DIR", "XDG_CACHE_HOME", "XDG_DATA_HOME"] {
            bash.env_remove(name);
        }
        bash.finish()
    }
}

/// A `clang-19` in `bin` that finds its runtime and CUDA, as an installed one does.
fn install_gpu_compiler(bin: &Path) {
    let script = format!(
        "#!/bin/sh\nPATH={cuda}/bin:/usr/lib/llvm-19/bin:$PATH LIBRARY_PATH={lib} exec clang \
         -L{lib} -isystem {lib}/clang/19/include --cuda-path={cuda} \"$@\"\n",
        cuda = text(cuda_toolkit()),
        lib = text(runtime(19)),
    );
    let mut install = Command::new("install");
    install
        .args([source("clang-19", &script), bin.into()])
        .finish()
        .succeeded();
}

fn shell_blocks(page: &str) -> Vec<String> {
    blocks(page, "sh")
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    let page = fs::read_to_string(repository().join(page)).unwrap();
    page.split(&format!("```{language}\n"))
        .skip(1)
        .map(|block| block.split("```").next().unwrap().to_owned())
        .collect()
}

/// The README's blocks of commands, every one of which is run here.
#[test]
fn the_readme_and_the_walkthroughs_work_from_the_wheel_alone() {
    let [installs, cmake, make, gpu, package, test] = &shell_blocks("README.md")[..] else {
        panic!("the README's blocks have changed")
    };
    assert_eq!(test, "scripts/test\n");
    assert_eq!(blocks("README.md", "bash"), [""; 0]);
    let user = User { home: scratch() };
    let run = |folder: &Path, script: &str| user.shell(folder, script);
    let sources = checkout();
    let outside = scratch();
    build_package(sources.path(), package, outside.path());
    check_archive(&user, outside.path());

    let version = format!("omplens {}\n", env!("CARGO_PKG_VERSION"));
    let [pipx, pip, uvx] = Vec::from_iter(installs.lines())[..] else {
        panic!("the README's ways to install have changed")
    };
    assert_eq!(run(outside.path(), uvx).succeeded().stdout, version);
    let script = format!("python3 -m venv venv; . venv/bin/activate; {pip}\nomplens --version");
    assert_contains(&run(outside.path(), &script).succeeded().stdout, &version);
    run(outside.path(), pipx).succeeded();
    assert_ne!(run(outside.path(), "command -v cargo").status, 0);

    let shown = run(sources.path(), "scripts/demo").succeeded();
    assert_contains(
        &shown.stdout,
        "&a    is accessible: 0\nb[:5] is accessible: 1",
    );
    assert_contains(&shown.stdout, "c.flux) map(alloc: c.origin)\n");
    let [halo_finding, cell_finding] = &blocks("README.md", "text")[..] else {
        panic!("the README's findings have changed")
    };
    assert_contains(&shown.stderr, cell_finding);
    for page in ["docs/host.md", "docs/races.md", "docs/sanitize.md"] {
        assert_contains(&shown.stderr, &blocks(page, "text")[0]);
    }
    let examples = outside.path().join("examples");
    fs::rename(sources.path().join("examples"), &examples).unwrap();
    drop(sources);

    let halo = examples.join("halo");
    assert_contains(&run(&halo, make).succeeded().stderr, halo_finding);
    let found = run(&halo, cmake).succeeded();
    assert_eq!(found.stderr.matches("warning[stale-on-host]:").count(), 1);
    assert_contains(&found.stderr, " in 3 processes and 60 kernels");
    let script = "cmake --build build-host
        omplens run --sanitize --error-exitcode 1 --fail-on warning -- mpiexec -n 2 build-host/halo";
    assert_contains(&run(&halo, script).succeeded().stdout, "total: 8256\n");

    install_gpu_compiler(&user.bin());
    let dry = run(&examples, gpu).succeeded();
    assert_contains(&dry.stderr, "error[misaligned]: `c.flux`");
    let page = fs::read_to_string(examples.join("report.html")).unwrap();
    assert_contains(&page, "<svg");
    fs::remove_dir_all(examples.join("traces")).unwrap();
    check_walkthroughs(&user, &examples);
}

/// Copies the wheel and the archive to `destination`.
fn build_package(sources: &Path, script: &str, destination: &Path) {
    let mut bash = Command::new("bash");
    let script = format!("{script}cp target/package/* \"$0\"");
    bash.args(["-ec", &script]).arg(destination);
    bash.current_dir(sources).env("OMPLENS_TOOLS", tool(""));
    bash.env("CARGO_TARGET_DIR", env!("CARGO_TARGET_TMPDIR"));
    bash.env_remove("OMPLENS_LIBRARY_BUILDS");
    // This test is about where files go, and optimising would add minutes to it.
    if cfg!(not(feature = "slow-tests")) {
        bash.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0");
        bash.env("CARGO_PROFILE_RELEASE_LTO", "off");
    }
    bash.finish().succeeded();
}

fn check_walkthroughs(user: &User, examples: &Path) {
    let run = |page| {
        user.shell(examples, &shell_blocks(page).concat())
            .succeeded()
    };
    let walked = run("docs/walkthrough.md");
    assert_contains(&walked.stdout, "misaligned on LLVM 14-23");
    for verdict in [
        "1 error, 0 warnings and 1 note in 1 process and 8 kernels; dry run",
        "0 errors, 0 warnings and 1 note in 1 process and 8 kernels; dry run",
        "0 errors, 0 warnings and 2 notes in 1 process and 8 kernels\n",
    ] {
        assert_contains(&walked.stderr, verdict);
    }

    let walked = run("docs/fortran.md");
    assert_eq!(walked.stdout, "u(1) =  0.00\nu(1) = 66.36\n");
    assert_contains(&walked.stderr, &blocks("docs/fortran.md", "text")[0]);
    assert_contains(&walked.stderr, "starting in `f%u(0)`");

    let answered = run("docs/questions.md");
    for block in blocks("docs/questions.md", "text") {
        assert_contains(&answered.stdout, &block);
    }
    assert_contains(
        &answered.stdout,
        "last of 200 times: 64.00 KiB in 2 mappings",
    );
    assert_contains(
        &answered.stdout,
        "where its trace ends: 64.00 KiB in 2 mappings",
    );
}

fn check_archive(user: &User, downloads: &Path) {
    let place = scratch();
    let examples = text(repository().join("examples"));
    let script = format!(
        "tar --strip-components 1 -xf {}/*.tar.gz && cp {examples}/*.c .",
        text(downloads)
    );
    let shell = |script: &str| user.shell(place.path(), &format!("PATH=$PWD/bin:$PATH; {script}"));
    shell(&script).succeeded();
    for file in [
        "share/man/man1/omplens.1",
        "share/bash-completion/completions/omplens",
        "share/doc/omplens/LICENSE",
    ] {
        assert!(
            place.path().join(file).metadata().unwrap().len() > 0,
            "{file}"
        );
    }
    let script = "clang -g -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu cell.c -o cell; omplens \
                  preload-path; omplens run -- ./cell";
    let done = shell(script).succeeded();
    assert_eq!(
        done.stdout,
        format!("{}/lib/libomplens.so\n8 steps\n", text(&place))
    );
    assert_contains(&done.stderr, "error[misaligned]: `c.flux`");

    let script = "clang -g -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu ramp.c -o ramp; omplens \
                  run --sanitize -- ./ramp; readelf -d lib/libomplens.so";
    let done = shell(script).succeeded();
    assert_contains(&done.stderr, "the kernel writes `ramp[101]`");
    assert_contains(&done.stdout, "INITFIRST");

    let symbols = shell("objdump -T bin/omplens lib/libomplens.so")
        .succeeded()
        .stdout;
    let minor = |rest: &str| {
        rest.split(|c: char| !c.is_ascii_digit())
            .next()
            .unwrap()
            .parse::<u32>()
            .unwrap()
    };
    assert!(symbols.split("GLIBC_2.").skip(1).map(minor).max().unwrap() <= 17);
    let exports = shell("LC_ALL=C nm -D --defined-only -j lib/libomplens.so").stdout;
    assert_eq!(
        exports,
        fs::read_to_string(fixture("frozen/exports.txt")).unwrap()
    );
}
