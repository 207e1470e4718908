//! Scripts that stand in for a project's compilers, and build for the host plugin.
//!
//! They need nothing of omplens once they are written, so a CMake folder that has found them keeps
//! working. They cannot see into a response file, or catch a compiler that is called by its path.

use super::compiler::Compiler;
use super::embedded::{self, File};
use crate::output::console::complain;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

const COMPILER_SCRIPT: &str = include_str!("../../wrappers/compiler.sh");
const MPI_MODULE: &str = include_str!("../../wrappers/mpi.f90");
/// The scripts create the file that this variable names.
pub const MARK: &str = "OMPLENS_BUILD_MARK";

struct Language {
    name: &'static str,
    /// Of LLVM's compiler. The script has each of them.
    commands: &'static [&'static str],
    /// What CMake and Make read.
    variables: &'static [&'static str],
    /// What the wrappers of MPICH, Open MPI and Intel MPI read.
    mpi_variables: &'static [&'static str],
    mpi_commands: &'static [&'static str],
}

static C: Language = Language {
    name: "c",
    commands: &["clang"],
    variables: &["CC"],
    mpi_variables: &["MPICH_CC", "OMPI_CC", "I_MPI_CC"],
    mpi_commands: &["mpicc"],
};
static CXX: Language = Language {
    name: "c++",
    commands: &["clang++"],
    variables: &["CXX"],
    mpi_variables: &["MPICH_CXX", "OMPI_CXX", "I_MPI_CXX"],
    mpi_commands: &["mpicxx", "mpic++"],
};
static FORTRAN: Language = Language {
    name: "fortran",
    commands: &["flang", "flang-new"],
    variables: &["FC", "F77", "F90"],
    mpi_variables: &["MPICH_FC", "MPICH_F77", "OMPI_FC", "I_MPI_F90", "I_MPI_FC"],
    mpi_commands: &["mpifort", "mpif90", "mpif77"],
};

struct Wrapped {
    language: &'static Language,
    compiler: PathBuf,
    options: Vec<String>,
}

pub struct Wrappers {
    major: u32,
    wrapped: Vec<Wrapped>,
}

impl Wrappers {
    /// For a clang, and the clang++ and flang that were installed with it.
    pub fn new(clang: &Compiler) -> Result<Self> {
        let mut options = clang.host_plugin_options()?;
        let fortran = Self::fortran(clang)
            .inspect_err(|why| complain(&format!("Fortran keeps its own compiler: {why:#}")));
        if fortran.is_ok() {
            // C or C++ may link the program that holds the Fortran kernels.
            options.extend(Compiler::linking_flangs_kernels()?);
        }
        let mut wrapped = Vec::from_iter(fortran.ok());
        for language in [&C, &CXX] {
            wrapped.extend(clang.sibling(language.commands).map(|compiler| Wrapped {
                language,
                compiler,
                options: options.clone(),
            }));
        }
        let mut wrappers = Self {
            major: clang.major,
            wrapped,
        };
        if let Some(folder) = wrappers.mpi_module()? {
            wrappers.wrapped[0]
                .options
                .push(format!("-I{}", folder.display()));
        }
        Ok(wrappers)
    }

    fn fortran(clang: &Compiler) -> Result<Wrapped> {
        let compiler = clang
            .sibling(FORTRAN.commands)
            .with_context(|| format!("there is no flang beside {}", clang.path.display()))?;
        Ok(Wrapped {
            language: &FORTRAN,
            options: Compiler::find(&compiler)?.host_plugin_options()?,
            compiler,
        })
    }

    /// The folder of our own `mpi` module, if flang cannot read the one that MPI has.
    fn mpi_module(&self) -> Result<Option<PathBuf>> {
        let has_fortran = self.wrapped[0].language.name == FORTRAN.name;
        let mut commands = FORTRAN.mpi_commands.iter();
        let mpifort = commands.find_map(|it| which::which(it).ok());
        let Some(mpifort) = mpifort.filter(|_| has_fortran) else {
            return Ok(None);
        };
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        let environment = self.environment()?;
        let compiles = |text: &str| -> Result<bool> {
            std::fs::write(scratch.path().join("trial.f90"), text)?;
            let mut command = Command::new(&mpifort);
            command.args(["-c", "trial.f90"]).current_dir(&scratch);
            Ok(command.envs(environment.clone()).output()?.status.success())
        };
        if compiles("use mpi\nend\n")? || !compiles(MPI_MODULE)? {
            return Ok(None);
        }
        let name = "mpi.mod";
        let content = &std::fs::read(scratch.path().join(name))?;
        embedded::unpack(&[File { name, content }]).map(Some)
    }

    /// Writes the scripts, and gives the variables under which a build finds them.
    pub fn environment(&self) -> Result<Vec<(&'static str, OsString)>> {
        let scripts = self.scripts()?;
        let files = scripts.iter().map(|(name, text)| File {
            name,
            content: text.as_bytes(),
        });
        let folder = embedded::unpack(&Vec::from_iter(files))?;

        let mut path = OsString::from(&folder);
        path.push(":");
        path.push(std::env::var_os("PATH").unwrap_or_default());
        let mut environment = vec![("PATH", path)];
        for Wrapped { language, .. } in &self.wrapped {
            let script = folder.join(language.commands[0]);
            let variables = language.variables.iter().filter(|it| !names_mpi(it));
            for variable in variables.chain(language.mpi_variables) {
                environment.push((variable, script.clone().into()));
            }
        }
        Ok(environment)
    }

    /// Each one's name and text.
    fn scripts(&self) -> Result<Vec<(String, String)>> {
        let mut scripts = Vec::new();
        for wrapped in &self.wrapped {
            let language = wrapped.language;
            let script = COMPILER_SCRIPT
                .replace("@LANGUAGE@", language.name)
                .replace("@OPTIONS@", &shlex::try_quote(&wrapped.options.join(" "))?)
                .replace("@COMPILER@", &quoted(&wrapped.compiler)?);
            for command in language.commands {
                scripts.push((command.to_string(), script.clone()));
                scripts.push((format!("{command}-{}", self.major), script.clone()));
            }
            for command in language.mpi_commands {
                if let Ok(real) = which::which(command) {
                    scripts.push((command.to_string(), mpi_script(language, &real)?));
                }
            }
        }
        Ok(scripts)
    }
}

/// Such a compiler must stay, because it adds MPI's headers and libraries.
fn names_mpi(variable: &str) -> bool {
    let compiler = PathBuf::from(std::env::var_os(variable).unwrap_or_default());
    let name = compiler.file_name().unwrap_or_default();
    name.as_encoded_bytes().starts_with(b"mpi")
}

fn mpi_script(language: &Language, real: &Path) -> Result<String> {
    let mut script = String::from("#!/bin/sh\n");
    for variable in language.mpi_variables {
        script += &format!("export {variable}=\"${{0%/*}}/{}\"\n", language.commands[0]);
    }
    Ok(format!("{script}exec {} \"$@\"\n", quoted(real)?))
}

fn quoted(path: &Path) -> Result<String> {
    let text = path.to_str();
    let text = text.with_context(|| format!("{} is not UTF-8", path.display()))?;
    Ok(shlex::try_quote(text)?.into())
}
