//! Places and types from the traced binaries.
//!
//! Every answer is remembered. `omplens run` saves the answers beside the trace, so that the same
//! report can be made where the binaries and sources are not.
#![allow(non_upper_case_globals, reason = "patterns use DWARF's own names")]

mod binary;
mod die;
mod files;
mod host_only;
pub mod model;
mod moved;
mod resolve;
mod saved;
mod scope;
mod source;
mod symbols;
mod types;
mod walk;

pub use files::{producers, separate_file};

pub use source::LARGEST_SOURCE;

use super::files::{entries, is_saved_file, read_whole};
use super::names::ItemName;
use super::place::{Place, file_name};
use super::syntax::{self, Operands, Syntax, UpdatePoint, WrittenScalar};
use crate::text::words;
use binary::Binary;
use model::{Object, Parameter};
use omplens_core::trace::{Access, Module};
use saved::Answers;
use source::{Sources, Statement};
use std::collections::BTreeMap;
use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

/// A return address in a module.
#[derive(Clone, Debug)]
pub struct Address {
    pub module: Arc<Module>,
    pub address: u64,
}

impl Address {
    fn module_key(&self) -> String {
        let module = &self.module;
        let file = match &module.build_id {
            Some(id) => id.clone(),
            None => format!("{}@{}", module.path, module.modified.unwrap_or(0)),
        };
        match module.image {
            Some(image) => format!("{file}/{:#x}", image.begin),
            None => file,
        }
    }

    fn key(&self) -> String {
        format!("{}+{:#x}", self.module_key(), self.address)
    }

    /// An address inside the call instruction.
    fn call(&self) -> u64 {
        self.address.saturating_sub(1)
    }
}

#[derive(Default)]
struct State {
    answers: Answers,
    binaries: HashMap<String, Option<Binary>>,
    sources: Sources,
    problems: BTreeSet<String>,
}

pub struct DebugInfo {
    search: Vec<PathBuf>,
    state: Mutex<State>,
}

impl DebugInfo {
    /// Starts from the answers that were saved beside these traces.
    pub fn new(traces: &[PathBuf], search: &[PathBuf]) -> Self {
        let folders: BTreeSet<PathBuf> = traces
            .iter()
            .filter_map(|trace| trace.parent())
            .map(|folder| Path::new(".").join(folder))
            .collect();
        let saved_files: BTreeSet<PathBuf> = folders
            .iter()
            .flat_map(|folder| entries(folder))
            .filter(|file| is_saved_file(file))
            .collect();
        let mut state = State::default();
        for file in saved_files {
            if let Err(error) = state.answers.load(&file) {
                let problem = format!("{} is ignored: {error}", file.display());
                state.problems.insert(problem);
            }
        }
        if !search.is_empty() {
            state.answers.drop_empty();
        }
        Self {
            search: search.iter().cloned().chain(folders).collect(),
            state: Mutex::new(state),
        }
    }

    pub fn save(&self, folder: &Path) -> io::Result<()> {
        self.state().answers.save(folder)
    }

    /// What kept a question from being answered.
    pub fn problems(&self) -> BTreeSet<String> {
        self.state().problems.clone()
    }

    /// The places of a call, from the innermost inlined function outwards. There is at least one.
    pub fn frames(&self, at: &Address) -> Vec<Place> {
        self.frames_by(at, Binary::frames)
    }

    /// The same for an instruction that touches memory.
    pub fn access_frames(&self, at: &Address) -> Vec<Place> {
        self.frames_by(at, Binary::access_frames)
    }

    fn frames_by(&self, at: &Address, on_host: fn(&Binary, u64) -> Vec<Place>) -> Vec<Place> {
        let key = at.key();
        let mut state = self.state();
        if !state.answers.frames.contains_key(&key) {
            let frames = match state.binary(at, &self.search) {
                Some(binary) if at.module.image.is_some() => binary.kernel_frames(at.call()),
                Some(binary) => on_host(binary, at.call()),
                None => Vec::new(),
            };
            state.answers.frames.insert(key.clone(), frames);
        }
        let mut frames = state.answers.frames[&key].clone();
        if frames.is_empty() {
            frames.push(Place::default());
        }
        for frame in &mut frames {
            frame.module = Some(at.module.path.clone());
        }
        frames
    }

    /// Whether an optimiser has taken the line from a kernel's instruction, as it does when it moves one.
    pub fn has_lost_its_line(&self, at: &Address) -> bool {
        let mut state = self.state();
        let has_no_line = |binary: &mut Binary| binary.frames(at.call())[0].line.is_none();
        if state.binary(at, &self.search).is_some_and(has_no_line) {
            state.answers.without_lines.insert(at.key());
        }
        state.answers.without_lines.contains(&at.key())
    }

    /// What a list item of the directive at `at` can designate.
    pub fn objects(&self, at: &Address, name: &ItemName) -> Vec<Arc<Object>> {
        let line = name.declared_at.unwrap_or(0);
        let text = name.expression.as_deref().unwrap_or_default();
        let key = format!("{} {line} {text}", at.key());
        self.remembered_objects(at, key, |binary| resolve::resolve(binary, at.call(), name))
    }

    /// The same for an expression in the code at `at`.
    pub fn objects_in_scope(&self, at: &Address, text: &str) -> Vec<Arc<Object>> {
        let find = |binary: &mut Binary| {
            resolve::resolve_in_scope(binary, at.call(), text).unwrap_or_default()
        };
        self.remembered_objects(at, format!("{} in scope {text}", at.key()), find)
    }

    /// DWARF does not say. So this tells whether a file that names the struct speaks of packing.
    pub fn may_be_packed(&self, at: &Address, name: &str) -> bool {
        let key = format!("{} {name}", at.key());
        let mut state = self.state();
        if let Some(known) = state.answers.packed.get(&key) {
            return *known;
        }
        let unit = state
            .binary(at, &self.search)
            .and_then(|it| it.unit_at(at.call()));
        let speaks_of_it = |file: &PathBuf| {
            let text = read_whole(file, LARGEST_SOURCE).unwrap_or_default();
            let text = String::from_utf8_lossy(&text);
            words(&text).any(|it| it == name) && text.to_lowercase().contains("pack")
        };
        let answer = unit.is_none_or(|it| it.files().iter().any(speaks_of_it));
        state.answers.packed.insert(key, answer);
        answer
    }

    fn remembered_objects(
        &self,
        at: &Address,
        key: String,
        find: impl FnOnce(&mut Binary) -> Vec<Object>,
    ) -> Vec<Arc<Object>> {
        let mut state = self.state();
        if let Some(known) = state.answers.objects.get(&key) {
            return known.clone();
        }
        let found = state.binary(at, &self.search).map_or(Vec::new(), find);
        let found: Vec<_> = found.into_iter().map(Arc::new).collect();
        state.answers.objects.insert(key, found.clone());
        found
    }

    /// Those of the kernel with this symbol, in the module that `at` lies in.
    pub fn parameters(&self, at: &Address, kernel: &str) -> Vec<Parameter> {
        let key = format!("{} {kernel}", at.module_key());
        let mut state = self.state();
        if let Some(known) = state.answers.parameters.get(&key) {
            return known.clone();
        }
        let binary = state.binary(at, &self.search);
        let found = binary
            .and_then(|it| it.parameters(kernel))
            .unwrap_or_default();
        state.answers.parameters.insert(key, found.clone());
        found
    }

    /// An address at the start of the function with this symbol, in the module that `at` lies in.
    pub fn function(&self, at: &Address, symbol: &str) -> Option<Address> {
        let key = format!("{} {symbol}", at.module_key());
        let mut state = self.state();
        if !state.answers.functions.contains_key(&key) {
            let start = state.binary(at, &self.search)?.function(symbol)?;
            state.answers.functions.insert(key.clone(), start);
        }
        Some(Address {
            module: at.module.clone(),
            address: state.answers.functions[&key].saturating_add(1),
        })
    }

    /// Those of a module's target regions that have no device code.
    pub fn host_only_regions(&self, module: &Arc<Module>) -> Vec<String> {
        let module = module.clone();
        let at = Address { module, address: 0 };
        let read = || {
            let elf = files::of_module(&at.module, &self.search);
            elf.map_or(Vec::new(), |it| host_only::regions(&it))
        };
        let mut state = self.state();
        let known = state.answers.host_only.entry(at.module_key());
        known.or_insert_with(read).clone()
    }

    /// The name of the static Fortran variable that starts at `at`.
    pub fn variable(&self, at: &Address) -> Option<String> {
        let key = at.module_key();
        let mut state = self.state();
        if !state.answers.variables.contains_key(&key) {
            let binary = state.binary(at, &self.search);
            let all = binary.map(|it| it.variables().of_fortran.clone());
            state
                .answers
                .variables
                .insert(key.clone(), all.unwrap_or_default());
        }
        state.answers.variables[&key].get(&at.address).cloned()
    }

    /// Whether the directive at `at` could list a global variable that its kernel's statement names.
    pub fn can_name(&self, at: &Address, name: &str) -> bool {
        let key = format!("{} {name}", at.key());
        let mut state = self.state();
        if let Some(known) = state.answers.nameable.get(&key) {
            return *known;
        }
        let binary = state.binary(at, &self.search);
        let answer = binary.is_some_and(|it| it.can_name(at.call(), name));
        state.answers.nameable.insert(key, answer);
        answer
    }

    /// The names on either side of a `=>` in a place's Fortran file, in lower case.
    pub fn renamed(&self, at: &Address, place: &Place) -> Option<Arc<BTreeSet<String>>> {
        let key = format!("{} {}", at.module_key(), place.file.as_ref()?);
        let mut state = self.state();
        if !state.answers.renamed.contains_key(&key) {
            let names = state.sources.renamed(place, &self.search)?;
            state.answers.renamed.insert(key.clone(), names.into());
        }
        state.answers.renamed.get(&key).cloned()
    }

    pub fn names_in_kernel(&self, at: &Address, place: &Place) -> Option<Vec<String>> {
        if place.may_be_fixed_form() {
            let key = format!("{} {place} ", at.module_key());
            let mut state = self.state();
            if !state.answers.kernel_names.contains_key(&key) {
                let names = state.sources.words_of_kernel(place, &self.search)?;
                state.answers.kernel_names.insert(key.clone(), names);
            }
            return state.answers.kernel_names.get(&key).cloned();
        }
        let ask = Syntax::names_in_kernel;
        self.ask_syntax(at, place, "", |it| &mut it.kernel_names, ask)
    }

    /// For a scalar that the kernel at `place` gets by value.
    pub fn lost_scalar(&self, at: &Address, place: &Place, name: &str) -> Option<WrittenScalar> {
        self.ask_syntax(
            at,
            place,
            name,
            |it| &mut it.lost_scalars,
            |syntax, line| syntax.lost_scalar(line, name),
        )
    }

    /// For the items of the directive at `place`, and a read in the same file.
    pub fn update_point(
        &self,
        at: &Address,
        place: &Place,
        items: &str,
        read_line: u32,
    ) -> Option<UpdatePoint> {
        let ask = |syntax: &Syntax, line| syntax.update_point(line, items, read_line);
        self.ask_syntax(
            at,
            place,
            &format!("{items} {read_line}"),
            |it| &mut it.update_points,
            ask,
        )
    }

    pub fn racing_statement(&self, at: &Address, place: &Place) -> Option<syntax::Statement> {
        let ask = |syntax: &Syntax, line| Some(syntax.statement_at(line, place.column));
        let column = place.column.unwrap_or(0).to_string();
        self.ask_syntax(at, place, &column, |it| &mut it.racing_statements, ask)
    }

    /// For the instruction at `at`, which makes an access at `place`.
    pub fn operands(&self, at: &Address, place: &Place, access: &Access) -> Option<Operands> {
        let ask = |syntax: &Syntax, line| {
            syntax.operands_at(line, place.column?, access.operation, access.is_arithmetic)
        };
        self.ask_syntax(
            at,
            place,
            &at.address.to_string(),
            |it| &mut it.operands,
            ask,
        )
    }

    /// For a scalar of the kernel at `place`.
    pub fn sure_reduction(&self, at: &Address, place: &Place, name: &str) -> Option<String> {
        self.ask_syntax(
            at,
            place,
            name,
            |it| &mut it.reductions,
            |syntax, line| syntax.sure_reduction(line, name),
        )
    }

    /// Parses the file of `place` only if no answer was saved. `question` tells one from another.
    fn ask_syntax<T: Clone>(
        &self,
        at: &Address,
        place: &Place,
        question: &str,
        saved: fn(&mut Answers) -> &mut BTreeMap<String, T>,
        ask: impl FnOnce(&Syntax, u32) -> Option<T>,
    ) -> Option<T> {
        let key = format!("{} {place} {question}", at.module_key());
        let file_key = format!("{} {}", at.module_key(), place.file.as_ref()?);
        let mut state = self.state();
        if !saved(&mut state.answers).contains_key(&key)
            && !state.answers.changed_files.contains(&file_key)
        {
            let line = place.line.filter(|it| *it > 0)?;
            let answer = ask(state.sources.syntax(place, &self.search)?, line)?;
            saved(&mut state.answers).insert(key.clone(), answer);
        }
        saved(&mut state.answers).get(&key).cloned()
    }

    /// Adds the statement's text to the place of the directive or the routine's call at `at`.
    pub fn with_source(&self, at: &Address, place: Place) -> Place {
        self.with_text(at, place, at.module.image.is_some())
    }

    /// The same for a line that can be anything, with the lines around it.
    pub fn with_any_source(&self, at: &Address, place: Place) -> Place {
        self.with_text(at, place, true)
    }

    fn with_text(&self, at: &Address, mut place: Place, is_any_line: bool) -> Place {
        let key = format!("{} {place}", at.module_key());
        let file = place.file.clone().unwrap_or_default();
        let file_key = format!("{} {file}", at.module_key());
        let mut state = self.state();
        if !state.answers.statements.contains_key(&key) {
            let statement = state.read_statement(at, &place, &file_key, &self.search, is_any_line);
            let text = statement.as_ref().map(|it| it.text.clone());
            state.answers.statements.insert(key.clone(), text);
            if let Some(statement) = statement.filter(|_| is_any_line) {
                let context = statement.context.into();
                state.answers.contexts.insert(key.clone(), context);
            }
        }
        if state.answers.changed_files.contains(&file_key) {
            state.problems.insert(format!(
                "{} has changed since it was compiled, so the lines that are shown may be others",
                file_name(&file)
            ));
        }
        place.source = state.answers.statements[&key].clone();
        place.context = state.answers.contexts.get(&key).cloned();
        place.file_hash = state.answers.files.get(&file_key).copied();
        place
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the program")
    }
}

impl State {
    /// It also notes whether the statement's file is the one that was compiled.
    fn read_statement(
        &mut self,
        at: &Address,
        place: &Place,
        file_key: &str,
        search: &[PathBuf],
        is_any_line: bool,
    ) -> Option<Statement> {
        let mut candidates = self.sources.candidates(place, search);
        candidates.retain(|it| is_any_line || it.is_openmp_or_cuda());
        if candidates.is_empty() {
            return None;
        }
        let name = file_name(place.file.as_ref()?);
        let binary = self.binary(at, search);
        let checksums = binary.map_or(Vec::new(), |it| it.checksums(at.call(), name));
        // Only DWARF 5 has checksums, and flang writes none.
        let was_compiled = |it: &Statement| match checksums.is_empty() {
            true => at.module.modified >= Some(it.file.modified),
            false => checksums.contains(&it.file.checksum),
        };
        let compiled = candidates.iter().position(was_compiled);
        let statement = candidates.swap_remove(compiled.unwrap_or(0));
        if compiled.is_some() {
            let hash = statement.file.hash;
            self.answers.files.insert(file_key.into(), hash);
        } else if !checksums.is_empty() {
            self.answers.changed_files.insert(file_key.into());
        }
        Some(statement)
    }

    fn binary(&mut self, at: &Address, search: &[PathBuf]) -> Option<&mut Binary> {
        let open = || match files::of_module(&at.module, search) {
            Ok(elf) => Some(Binary::new(elf, search)),
            Err(problem) => {
                self.problems.insert(problem);
                None
            }
        };
        self.binaries
            .entry(at.module_key())
            .or_insert_with(open)
            .as_mut()
    }
}
