//! The README's commands and the archive, as a new user would try them.

use crate::support::*;
use std::fs;
use std::path::Path;
use std::process::Command;

/// A repository with the working tree's files, to clone from.
fn publish(folder: &Path) {
    let script = "git -C \"$0\" ls-files -z --cached --others --exclude-standard | tar -C \"$0\" \
                  --null -T - -cf - | tar -xf - &&
                  git init -q && git add -A && git -c user.name=test -c \
                  user.email=test@example.com commit -qm test";
    Command::new("sh")
        .args(["-c", script])
        .arg(repository())
        .current_dir(folder)
        .finish()
        .succeeded();
}

/// A shell with `bin`, and one LLVM as `clang`, on its paths, and with a home of its own.
fn shell(folder: &Path, bin: &Path, script: &str) -> Done {
    let mut bash = Command::new("bash");
    bash.args(["-ec", script])
        .current_dir(folder)
        .env_remove("CARGO_TARGET_DIR");
    bash.env(
        "PATH",
        format!(
            "{}:/usr/lib/llvm-22/bin:{}",
            text(bin),
            std::env::var("PATH").unwrap()
        ),
    );
    // These tests are about where files go, and optimising three builds would treble the suite's
    // time.
    bash.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0")
        .env("CARGO_PROFILE_RELEASE_LTO", "off");
    bash.env("LIBRARY_PATH", runtime(22)).env(
        "LD_LIBRARY_PATH",
        format!("{}:{}", text(runtime(22)), text(runtime(19))),
    );
    bash.env("OMPLENS_TOOLS", tool(""))
        .env("XDG_CACHE_HOME", bin.with_file_name("cache"))
        .env("CARGO_INSTALL_ROOT", bin.parent().unwrap());
    bash.finish()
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

#[test]
fn the_readme_and_the_walkthroughs_work_from_a_fresh_clone() {
    let origin = scratch();
    let home = scratch();
    let work = scratch();
    publish(origin.path());
    let run = |folder: &Path, script: &str| {
        shell(
            folder,
            &home.path().join("bin"),
            &script.replace("URL", &format!("file://{}", text(&origin))),
        )
    };
    let [demo, install, usage, test] = &shell_blocks("README.md")[..] else {
        panic!("the README's blocks have changed")
    };
    assert!(test.starts_with("scripts/test"));

    let shown = run(work.path(), demo).succeeded();
    assert_contains(
        &shown.stdout,
        "&a    is accessible: 0\nb[:5] is accessible: 1",
    );
    assert_contains(&shown.stdout, "c.flux) map(alloc: c.origin)\n");
    for block in ["README.md", "docs/host.md", "docs/races.md"]
        .iter()
        .flat_map(|it| blocks(it, "text"))
    {
        assert_contains(&shown.stderr, &block);
    }

    run(work.path(), install).succeeded();
    let outside = scratch();
    fs::rename(
        work.path().join("omplens/examples"),
        outside.path().join("examples"),
    )
    .unwrap();
    drop(work);
    assert_contains(
        &run(outside.path(), usage).succeeded().stderr,
        "error[misaligned]: `c.flux`",
    );
    assert_contains(
        &fs::read_to_string(outside.path().join("report.html")).unwrap(),
        "<svg",
    );
    install_gpu_compiler(&home.path().join("bin"));
    let walked = run(
        &outside.path().join("examples"),
        &shell_blocks("docs/walkthrough.md").concat(),
    )
    .succeeded();
    assert_contains(&walked.stdout, "misaligned on LLVM 14-23");
    for verdict in [
        "1 error, 0 warnings and 1 note in 1 process and 8 kernels; dry run",
        "0 errors, 0 warnings and 1 note in 1 process and 8 kernels; dry run",
        "0 errors, 0 warnings and 2 notes in 1 process and 8 kernels\n",
    ] {
        assert_contains(&walked.stderr, verdict);
    }

    let script = shell_blocks("docs/fortran.md").concat();
    let walked = run(&outside.path().join("examples"), &script).succeeded();
    assert_eq!(walked.stdout, "u(1) =  0.00\nu(1) = 66.36\n");
    assert_contains(&walked.stderr, &blocks("docs/fortran.md", "text")[0]);
    assert_contains(&walked.stderr, "starting in `f%u(0)`");

    let script = shell_blocks("docs/questions.md").concat();
    let answered = run(&outside.path().join("examples"), &script).succeeded();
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

#[test]
#[cfg_attr(
    not(feature = "slow-tests"),
    ignore = "slow: scripts/test --all runs it"
)]
fn the_archive_works_anywhere_and_needs_only_an_old_glibc() {
    let checkout = scratch();
    let place = scratch();
    publish(checkout.path());
    let bin = place.path().join("bin");
    let unpack = format!(
        "tar -C {0} --strip-components 1 -xf \"$(scripts/package)\" && cp examples/*.c {0}",
        text(&place)
    );
    shell(checkout.path(), &bin, &unpack).succeeded();
    drop(checkout);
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
    let done = shell(place.path(), &bin, script).succeeded();
    assert_eq!(
        done.stdout,
        format!("{}/lib/libomplens.so\n8 steps\n", text(&place))
    );
    assert_contains(&done.stderr, "error[misaligned]: `c.flux`");

    let script = "clang -g -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu ramp.c -o ramp; omplens \
                  run --sanitize -- ./ramp; readelf -d lib/libomplens.so";
    let done = shell(place.path(), &bin, script).succeeded();
    assert_contains(&done.stderr, "the kernel writes `ramp[101]`");
    assert_contains(&done.stdout, "INITFIRST");

    let symbols = shell(
        place.path(),
        &bin,
        "objdump -T bin/omplens lib/libomplens.so",
    )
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
    let exports = shell(
        place.path(),
        &bin,
        "LC_ALL=C nm -D --defined-only -j lib/libomplens.so",
    )
    .stdout;
    assert_eq!(
        exports,
        fs::read_to_string(fixture("frozen/exports.txt")).unwrap()
    );
}
