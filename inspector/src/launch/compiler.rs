//! Works out how a compiler builds for the host plugin.

use super::embedded::{self, File};
use crate::input::elf::Elf;
use crate::input::files::entries;
use crate::input::machine::listed_in;
use anyhow::{Context, Result, bail, ensure};
use omplens_core::lineage;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const C_TRIAL: &str = "#include <omp.h>
int main(void) {
#pragma omp target
  {}
}
";
/// The routines that omplens supplies are not a stable interface, so this one checks its answer.
const FORTRAN_TRIAL: &str = "program trial
  integer :: i, total
  total = 0
  !$omp target teams distribute parallel do reduction(+:total) map(total)
  do i = 1, 10
    total = total + i
  end do
  if (total /= 55) error stop 'a parallel loop gives a wrong answer'
end program
";
/// The lines of a failed trial that are shown.
const LINES_SHOWN: usize = 6;
const VERSIONS: RangeInclusive<u32> = 14..=23;
/// From this version a virtual call asks the device runtime, and flang's kernels get wrong arguments.
const LLVM_23: u32 = 23;

#[derive(Clone, Copy)]
enum Family {
    Clang,
    Flang,
}

pub struct Compiler {
    pub path: PathBuf,
    family: Family,
    pub major: u32,
    triple: String,
    /// Where its own headers are: `PREFIX/lib/clang/VERSION`.
    resources: PathBuf,
}

impl Compiler {
    pub fn find(name: &Path) -> Result<Self> {
        let shown = name.display();
        let path = which::which(name).ok().with_context(|| {
            format!("there is no compiler {shown}; name one that is installed, such as clang-19")
        })?;
        let version = answer(&path, "--version")?;
        let Some((family, number)) = recognise(&version) else {
            bail!("{shown} is not clang or flang, and only LLVM has a host plugin");
        };
        let major = number.split('.').next().and_then(|it| it.parse().ok());
        Ok(Self {
            family,
            major: major.with_context(|| format!("{shown} does not tell its version"))?,
            triple: answer(&path, "-print-target-triple")?,
            resources: answer(&path, "-print-resource-dir")?.into(),
            path,
        })
    }

    /// Debian names each version's commands after it, and may have no plain `clang`.
    pub fn default_clang() -> PathBuf {
        let numbered = VERSIONS.rev().map(|version| format!("clang-{version}"));
        let mut names = ["clang".into()].into_iter().chain(numbered);
        let found = names.find(|name| which::which(name).is_ok());
        found.unwrap_or("clang".into()).into()
    }

    /// The first of these commands that was installed with this compiler.
    pub fn sibling(&self, commands: &[&str]) -> Option<PathBuf> {
        let real = self.path.canonicalize().ok()?;
        let mut paths = Vec::new();
        for command in commands {
            paths.push(
                self.path
                    .with_file_name(format!("{command}-{}", self.major)),
            );
            paths.push(real.with_file_name(command));
        }
        paths.into_iter().find(|path| path.exists())
    }

    /// What clang needs besides its own options.
    pub fn linking_flangs_kernels() -> Result<Vec<String>> {
        Ok(only_when_linking(linking(embedded::FLANG_RUNTIME)?.into()))
    }

    pub fn host_plugin_options(&self) -> Result<Vec<String>> {
        ensure!(
            !matches!((self.family, self.major), (Family::Flang, LLVM_23)),
            "flang 23 cannot build for the host plugin. That plugin now hands a kernel one array \
             of its arguments, while flang's kernels still expect them one by one, so they crash \
             or compute wrong values. Use flang 21 or 22 for this; a GPU build is not affected."
        );
        let folder = self.runtime_folder()?;
        let mut options = vec![
            "-g".into(),
            "-fopenmp".into(),
            format!("-fopenmp-targets={}", self.triple),
        ];
        let mut linker = vec![
            format!("-L{}", word(&folder)?),
            format!("-Wl,-rpath,{},--disable-new-dtags", word(&folder)?),
        ];
        // The same options serve for compiling, where the linker's would draw a warning.
        match self.family {
            Family::Clang => {
                if let Some(headers) = self.missing_headers(&folder) {
                    options.push(format!("-isystem{}", word(&headers)?));
                }
                if self.major >= LLVM_23 {
                    linker.extend(linking(embedded::VIRTUAL_CALLS)?);
                }
                options.extend(only_when_linking(linker));
            }
            Family::Flang => {
                // Its default is OpenMP 3.1, which has no offloading.
                options.push("-fopenmp-version=52".into());
                options.push("-Qunused-arguments".into());
                options.extend(linker);
                options.extend(linking(embedded::FLANG_RUNTIME)?);
            }
        }
        self.try_out(&options)?;
        Ok(options)
    }

    /// A program must run on the runtime of its compiler's version.
    fn runtime_folder(&self) -> Result<PathBuf> {
        let mut folders = Vec::new();
        if let Some(own) = self.resources.ancestors().nth(2) {
            folders.push(own.join(&self.triple));
            folders.push(own.into());
        }
        folders.extend(listed_in("LIBRARY_PATH"));
        folders.extend(listed_in("LD_LIBRARY_PATH"));
        folders.push("/usr/lib64".into());
        let Some(folder) = folders.iter().find(|it| self.has_own_runtime(it)) else {
            let major = self.major;
            bail!(
                "the libomptarget of LLVM {major} is neither beside {} nor on LIBRARY_PATH or \
                 LD_LIBRARY_PATH; on Debian it is in libomp-{major}-dev, or from LLVM 20 in \
                 liboffload-{major}-dev",
                self.path.display()
            );
        };
        Ok(folder.canonicalize()?)
    }

    fn has_own_runtime(&self, folder: &Path) -> bool {
        let Ok(runtime) = Elf::open(&folder.join("libomptarget.so")) else {
            return false;
        };
        let release = lineage::release_named(&runtime.soname().unwrap_or_default());
        release.is_none_or(|llvm| llvm.major() == self.major)
    }

    /// Where `omp.h` is, if the runtime was unpacked away from the compiler.
    fn missing_headers(&self, runtime: &Path) -> Option<PathBuf> {
        if self.resources.join("include/omp.h").exists() {
            return None;
        }
        let versions = entries(&runtime.join("clang"));
        let mut folders = versions.iter().map(|version| version.join("include"));
        folders.find(|folder| folder.join("omp.h").exists())
    }

    fn try_out(&self, options: &[String]) -> Result<()> {
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        let (name, text) = match self.family {
            Family::Clang => ("trial.c", C_TRIAL),
            Family::Flang => ("trial.f90", FORTRAN_TRIAL),
        };
        let source = scratch.path().join(name);
        let program = scratch.path().join("trial");
        std::fs::write(&source, text)?;
        let failure = || {
            let compiler = self.path.display();
            let options = options.join(" ");
            format!("{compiler} cannot build for the host plugin with `{options}`")
        };
        let mut build = Command::new(&self.path);
        build.args(options).arg(&source).arg("-o").arg(&program);
        succeed(&mut build).with_context(failure)?;
        if let Family::Flang = self.family {
            let mut run = Command::new(&program);
            run.env("OMP_TARGET_OFFLOAD", "mandatory");
            succeed(run.env_remove("OMP_DEFAULT_DEVICE")).with_context(failure)?;
        }
        Ok(())
    }
}

/// The options that put an object file into the device image.
fn linking(routines: File) -> Result<[String; 2]> {
    Ok(["-Xoffload-linker".into(), word(&routines.unpack()?)?.into()])
}

fn only_when_linking(mut options: Vec<String>) -> Vec<String> {
    options.insert(0, "--start-no-unused-arguments".into());
    options.push("--end-no-unused-arguments".into());
    options
}

/// The family that `--version` names, and the text from its version number on.
fn recognise(version: &str) -> Option<(Family, &str)> {
    let signs = [
        (Family::Clang, "clang version "),
        (Family::Flang, "flang version "),
        (Family::Flang, "flang-new version "),
    ];
    let mut signs = signs.into_iter();
    signs.find_map(|(family, sign)| Some((family, version.split_once(sign)?.1)))
}

fn succeed(command: &mut Command) -> Result<()> {
    let done = command.output()?;
    let complaints = String::from_utf8_lossy(&done.stderr);
    let first_lines = Vec::from_iter(complaints.lines().take(LINES_SHOWN)).join("\n");
    ensure!(done.status.success(), "\n{first_lines}");
    Ok(())
}

fn answer(compiler: &Path, question: &str) -> Result<String> {
    let mut command = Command::new(compiler);
    let done = command.arg(question).stdin(Stdio::null()).output();
    let done = done.with_context(|| format!("cannot run {}", compiler.display()))?;
    Ok(String::from_utf8_lossy(&done.stdout).trim().into())
}

/// No quoting survives both `$(omplens flags)` and a makefile, so a path must need none.
fn word(path: &Path) -> Result<&str> {
    let is_plain = |c: char| c.is_alphanumeric() || "/._-+@=%".contains(c);
    let text = path.to_str().filter(|text| text.chars().all(is_plain));
    text.with_context(|| {
        format!(
            "{} has a character that a shell would split or expand; put it under a plainer path",
            path.display()
        )
    })
}
