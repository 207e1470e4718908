//! The answers that a run saves beside its traces. Their form is part of the trace format.

use super::model::{Object, Parameter};
use crate::input::files::{SAVED_ENDING, read_whole};
use crate::input::place::{Excerpt, Place};
use crate::input::syntax::{Operands, Statement, UpdatePoint, WrittenScalar};
use serde::Deserialize;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64;

const LARGEST_FILE: u64 = 128 << 20;
/// Like any other new file, before the umask.
const MODE: u32 = 0o666;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Answers {
    pub frames: BTreeMap<String, Vec<Place>>,
    pub objects: BTreeMap<String, Vec<Arc<Object>>>,
    pub statements: BTreeMap<String, Option<String>>,
    /// For the statements of kernels.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub contexts: BTreeMap<String, Arc<Excerpt>>,
    /// The hash of each source file that is the one which was compiled.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, u64>,
    /// The source files whose checksum is not the one in their binary.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub changed_files: BTreeSet<String>,
    /// The names on either side of a `=>` in each Fortran file.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub renamed: BTreeMap<String, Arc<BTreeSet<String>>>,
    /// Whether a directive could list a global variable.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub nameable: BTreeMap<String, bool>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, Vec<Parameter>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, BTreeMap<u64, String>>,
    /// The names that a Fortran kernel uses, in their order.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub kernel_names: BTreeMap<String, Vec<String>>,
    /// Where the functions start that hold `nowait` kernels.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub functions: BTreeMap<String, u64>,
    /// Each module's target regions that have no device code.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub host_only: BTreeMap<String, Vec<String>>,
    /// The scalars whose kernel's result is lost.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub lost_scalars: BTreeMap<String, WrittenScalar>,
    /// Where a `target update` can stand before a read.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub update_points: BTreeMap<String, UpdatePoint>,
    /// The racing instructions that have no line of their own.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub without_lines: BTreeSet<String>,
    /// The statements at which threads race.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub racing_statements: BTreeMap<String, Statement>,
    /// What the accesses at odd addresses are for.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub operands: BTreeMap<String, Operands>,
    /// Whether a struct whose layout does not tell may be packed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub packed: BTreeMap<String, bool>,
    /// The operators of the `reduction` clauses that are sure to mend a race.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reductions: BTreeMap<String, String>,
}

impl Answers {
    pub fn load(&mut self, file: &Path) -> io::Result<()> {
        let saved: Self = serde_json::from_slice(&read_whole(file, LARGEST_FILE)?)?;
        self.frames.extend(saved.frames);
        self.objects.extend(saved.objects);
        self.statements.extend(saved.statements);
        self.contexts.extend(saved.contexts);
        self.files.extend(saved.files);
        self.changed_files.extend(saved.changed_files);
        self.renamed.extend(saved.renamed);
        self.nameable.extend(saved.nameable);
        self.parameters.extend(saved.parameters);
        self.variables.extend(saved.variables);
        self.kernel_names.extend(saved.kernel_names);
        self.functions.extend(saved.functions);
        self.host_only.extend(saved.host_only);
        self.lost_scalars.extend(saved.lost_scalars);
        self.update_points.extend(saved.update_points);
        self.racing_statements.extend(saved.racing_statements);
        self.without_lines.extend(saved.without_lines);
        self.operands.extend(saved.operands);
        self.packed.extend(saved.packed);
        self.reductions.extend(saved.reductions);
        Ok(())
    }

    /// Forgets the questions that had no answer, so that they are asked again.
    pub fn drop_empty(&mut self) {
        self.frames
            .retain(|_, frames| frames.iter().any(|frame| frame.line.is_some()));
        self.objects.retain(|_, objects| !objects.is_empty());
        self.statements.retain(|_, text| text.is_some());
        self.nameable.retain(|_, can_name| *can_name);
        self.parameters.retain(|_, all| !all.is_empty());
        self.variables.retain(|_, all| !all.is_empty());
        self.host_only.retain(|_, all| !all.is_empty());
    }

    /// The file is named by its content, so that ranks which learnt the same leave one.
    pub fn save(&self, folder: &Path) -> io::Result<()> {
        let text = serde_json::to_vec(self)?;
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(MODE))
            .tempfile_in(folder)?;
        file.write_all(&text)?;
        file.persist(folder.join(format!("{:016x}{SAVED_ENDING}", xxh3_64(&text))))?;
        Ok(())
    }
}
