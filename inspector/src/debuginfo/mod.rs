//! Places and types from the traced binaries.
//!
//! Every answer is remembered. `omplens run` saves the answers beside the trace, so that the same
//! report can be made where the binaries and sources are not.
#![allow(non_upper_case_globals, reason = "patterns use DWARF's own names")]

mod binary;
mod die;
pub mod expression;
mod files;
pub mod model;
mod resolve;
mod scope;
mod source;
mod types;

pub use files::Elf;

use crate::place::{ItemName, Place};
use binary::Binary;
use model::Object;
use omplens_core::trace::Module;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

const SAVED_ENDING: &str = ".debuginfo.json";

/// A return address in a module.
#[derive(Clone, Debug)]
pub struct Address {
    pub module: Arc<Module>,
    pub address: u64,
}

impl Address {
    fn module_key(&self) -> String {
        let Module {
            path,
            build_id,
            modified,
            ..
        } = &*self.module;
        build_id
            .clone()
            .unwrap_or_else(|| format!("{path}@{}", modified.unwrap_or(0)))
    }

    fn key(&self) -> String {
        format!("{}+{:#x}", self.module_key(), self.address)
    }

    /// An address inside the call instruction.
    fn call(&self) -> u64 {
        self.address.saturating_sub(1)
    }
}

/// The saved form is part of the trace format.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Answers {
    frames: BTreeMap<String, Vec<Place>>,
    objects: BTreeMap<String, Vec<Arc<Object>>>,
    statements: BTreeMap<String, Option<String>>,
}

#[derive(Default)]
struct State {
    answers: Answers,
    binaries: HashMap<String, Option<Binary>>,
    problems: BTreeSet<String>,
}

pub struct DebugInfo {
    search: Vec<PathBuf>,
    state: Mutex<State>,
}

impl DebugInfo {
    /// Starts from the answers that were saved beside these traces.
    pub fn new(traces: &[PathBuf], search: &[PathBuf]) -> Self {
        let in_folder = |trace: &PathBuf| trace.parent().map(|folder| Path::new(".").join(folder));
        let folders: BTreeSet<PathBuf> = traces.iter().filter_map(in_folder).collect();
        let mut state = State::default();
        let files = folders
            .iter()
            .filter_map(|folder| folder.read_dir().ok())
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        for file in files
            .filter(|file| file.to_string_lossy().ends_with(SAVED_ENDING))
            .collect::<BTreeSet<_>>()
        {
            match std::fs::read(&file)
                .and_then(|text| Ok(serde_json::from_slice::<Answers>(&text)?))
            {
                Ok(saved) => state.answers.extend(saved, search.is_empty()),
                Err(error) => drop(
                    state
                        .problems
                        .insert(format!("{} is ignored: {error}", file.display())),
                ),
            }
        }
        Self {
            search: search.iter().cloned().chain(folders).collect(),
            state: Mutex::new(state),
        }
    }

    /// Named by its content, so that ranks which learnt the same leave one file.
    pub fn save(&self, folder: &Path) -> io::Result<()> {
        let text = serde_json::to_vec(&self.state().answers)?;
        let path = folder.join(format!(
            "{:016x}{SAVED_ENDING}",
            xxhash_rust::xxh3::xxh3_64(&text)
        ));
        let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let mut file = tempfile::Builder::new()
            .permissions(readable)
            .tempfile_in(folder)?;
        file.write_all(&text)?;
        file.persist(path)?;
        Ok(())
    }

    /// What kept a question from being answered.
    pub fn problems(&self) -> BTreeSet<String> {
        self.state().problems.clone()
    }

    /// The places of a call, from the innermost inlined function outwards. There is at least one.
    pub fn frames(&self, at: &Address) -> Vec<Place> {
        let mut state = self.state();
        if !state.answers.frames.contains_key(&at.key()) {
            let frames = state
                .binary(at, &self.search)
                .map(|binary| binary.frames(at.call()));
            state
                .answers
                .frames
                .insert(at.key(), frames.unwrap_or_default());
        }
        let mut frames = state.answers.frames[&at.key()].clone();
        frames.resize(frames.len().max(1), Place::default());
        frames
            .iter_mut()
            .for_each(|frame| frame.module = Some(at.module.path.clone()));
        frames
    }

    /// What a list item of the directive at `at` can designate.
    pub fn objects(&self, at: &Address, name: &ItemName) -> Vec<Arc<Object>> {
        let key = format!(
            "{} {} {}",
            at.key(),
            name.declared_at.unwrap_or(0),
            name.expression.as_deref().unwrap_or_default()
        );
        let mut state = self.state();
        if !state.answers.objects.contains_key(&key) {
            let found = state
                .binary(at, &self.search)
                .and_then(|binary| resolve::resolve(binary, at.call(), name));
            state.answers.objects.insert(
                key.clone(),
                found.into_iter().flatten().map(Arc::new).collect(),
            );
        }
        state.answers.objects[&key].clone()
    }

    /// Adds the statement's text to the place of the call at `at`.
    pub fn with_source(&self, at: &Address, place: Place) -> Place {
        let mut state = self.state();
        let statement = state
            .answers
            .statements
            .entry(format!("{} {place}", at.module_key()));
        Place {
            source: statement
                .or_insert_with(|| source::statement(&place, &self.search))
                .clone(),
            ..place
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the program")
    }
}

impl Answers {
    /// With a search path, a question that had no answer is worth asking again.
    fn extend(&mut self, saved: Self, keep_empty: bool) {
        let has_line = |frames: &Vec<Place>| frames.iter().any(|frame| frame.line.is_some());
        self.frames.extend(
            saved
                .frames
                .into_iter()
                .filter(|(_, frames)| keep_empty || has_line(frames)),
        );
        self.objects.extend(
            saved
                .objects
                .into_iter()
                .filter(|(_, objects)| keep_empty || !objects.is_empty()),
        );
        self.statements.extend(
            saved
                .statements
                .into_iter()
                .filter(|(_, text)| keep_empty || text.is_some()),
        );
    }
}

impl State {
    fn binary(&mut self, at: &Address, search: &[PathBuf]) -> Option<&mut Binary> {
        let open = || {
            Elf::of_module(&at.module, search)
                .map(|elf| Binary::new(elf, search))
                .map_err(|problem| self.problems.insert(problem))
                .ok()
        };
        self.binaries
            .entry(at.module_key())
            .or_insert_with(open)
            .as_mut()
    }
}
