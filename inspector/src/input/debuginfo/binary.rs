//! One executable or library. A unit's entries are read only when a question needs them.

use super::die::{Die, DieRef, Reader, Sections, Unit};
use super::model::{Parameter, Shape};
use super::scope::{self, Index};
use super::source::Checksum;
use super::symbols::{self, Symbols, Variables};
use super::types::Types;
use super::{files, moved};
use crate::input::elf::Elf;
use crate::input::names::{demangled, is_outlined};
use crate::input::place::Place;
use object::SymbolKind;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Part of the name of the function in which clang puts a region's body.
const REGION_BODY: &str = "_debug__";

/// The runtime passes it to each kernel, and it has no entry.
const RUNTIMES_PARAMETER: &str = "dyn_ptr";

pub struct Binary {
    path: PathBuf,
    search: Vec<PathBuf>,
    /// The file with the symbols and DWARF: the binary itself, or its debug file.
    elf: Elf,
    sections: &'static Sections,
    lines: Option<addr2line::Context<Reader>>,
    functions: Symbols,
    kernels: OnceCell<HashMap<&'static str, u64>>,
    variables: OnceCell<Variables>,
    split_units: HashMap<usize, &'static Unit>,
    indexes: HashMap<usize, Arc<Index>>,
    /// The structs and global variables of all units, read only if one unit is not enough.
    definitions: Option<HashMap<String, DieRef>>,
    pub types: Types,
}

fn key(unit: &Unit) -> usize {
    std::ptr::from_ref(unit) as usize
}

impl Binary {
    pub fn new(elf: Elf, search: &[PathBuf]) -> Self {
        let path = elf.path.clone();
        let elf = files::separate_file(&elf, search).unwrap_or(elf);
        let sections = files::dwarf(&elf);
        Self {
            path,
            search: search.into(),
            sections,
            lines: addr2line::Context::from_arc_dwarf(sections.dwarf.clone()).ok(),
            functions: symbols::of_kind(&elf, SymbolKind::Text),
            kernels: OnceCell::new(),
            variables: OnceCell::new(),
            elf,
            split_units: HashMap::new(),
            indexes: HashMap::new(),
            definitions: None,
            types: Types::default(),
        }
    }

    /// The source places of an instruction, from the innermost inlined function outwards.
    pub fn frames(&self, address: u64) -> Vec<Place> {
        let directory = self
            .sections
            .unit_covering(address)
            .and_then(Unit::directory);
        let mut places = Vec::new();
        if let Some(lines) = &self.lines
            && let Ok(mut frames) = lines.find_frames(address).skip_all_loads()
        {
            while let Ok(Some(frame)) = frames.next() {
                places.push(place_of(frame, directory.as_deref()));
            }
        }
        if places.is_empty() {
            places.push(Place::default());
        }
        if let Some(symbol) = self.functions.containing(address) {
            for place in &mut places {
                place
                    .function
                    .get_or_insert_with(|| demangled(symbol.name()));
            }
        }
        places
    }

    /// The same for an access by the host.
    pub fn access_frames(&self, address: u64) -> Vec<Place> {
        let own = self.frames(address);
        if own[0].line.is_some() {
            return own;
        }
        let user = moved::user_of_load(&self.elf, address).unwrap_or(address);
        self.frames(self.nearest_with_line(user))
    }

    /// The same in a device image. Without a line, a function is named with the offset in it.
    pub fn kernel_frames(&self, address: u64) -> Vec<Place> {
        let mut places = self.frames(self.nearest_with_line(address));
        if places.iter().all(|place| place.line.is_none())
            && let Some(symbol) = self.functions.containing(address)
        {
            let name = demangled(symbol.name());
            places[0].function = Some(format!("{name}+{:#x}", address - symbol.address()));
        }
        places
    }

    /// An instruction that optimisation has moved loses its line. If it has left its region's body,
    /// it gets the directive's. What follows it usually uses its result.
    fn nearest_with_line(&self, address: u64) -> u64 {
        const SEARCHED: u64 = 64;
        let symbol = self.functions.containing(address);
        let function_end = symbol.map_or(u64::MAX, |it| it.address().saturating_add(it.size()));
        let end = function_end.min(address.saturating_add(SEARCHED));
        let rows = self
            .lines
            .as_ref()
            .and_then(|it| it.find_location_range(address, end).ok());
        let with_line = rows
            .into_iter()
            .flatten()
            .filter(|(_, _, location)| location.line.is_some_and(|line| line != 0));
        let starts: Vec<u64> = with_line.map(|(start, _, _)| start.max(address)).collect();
        let is_in_body = |at: &&u64| {
            let mut functions = self.frames(**at).into_iter().filter_map(|it| it.function);
            functions.any(|name| name.contains(REGION_BODY))
        };
        let mut in_body = None;
        if symbol.is_some_and(|it| is_outlined(it.name())) {
            in_body = starts.iter().find(is_in_body);
        }
        in_body.or(starts.first()).copied().unwrap_or(address)
    }

    /// Those of the source files with this name from which the code at `address` may come.
    pub fn checksums(&self, address: u64, name: &str) -> Vec<Checksum> {
        let unit = self.sections.unit_covering(address);
        unit.map_or(Vec::new(), |unit| unit.checksums(name))
    }

    /// Whether the code at `address` has a global variable's definition, and nothing that hides it.
    pub fn can_name(&mut self, address: u64, name: &str) -> bool {
        let unit = self.unit_at(address);
        unit.is_some_and(|unit| self.index(unit).has_global_in_view(unit, address, name))
    }

    /// The unit that describes the code at `address`.
    pub fn unit_at(&mut self, address: u64) -> Option<&'static Unit> {
        self.sections
            .unit_covering(address)
            .map(|unit| self.full_unit(unit))
    }

    fn full_unit(&mut self, unit: &'static Unit) -> &'static Unit {
        let split = || files::split_unit(unit, &self.path, &self.search).unwrap_or(unit);
        self.split_units.entry(key(unit)).or_insert_with(split)
    }

    pub fn index(&mut self, unit: &'static Unit) -> Arc<Index> {
        self.indexes
            .entry(key(unit))
            .or_insert_with(|| Index::new(unit).into())
            .clone()
    }

    /// The type under all aliases, from the unit that defines it: C++ compilers describe a class
    /// once.
    pub fn completed(&mut self, die: &Die) -> Die {
        let die = die.unaliased();
        if die.has(gimli::DW_AT_declaration)
            && let Some(name) = self.index(die.unit).declared.get(&die.offset())
            && let Some(definition) = self.definition(&format!("struct {name}"))
        {
            return definition;
        }
        die
    }

    /// A variable that the directive's own unit only declares `extern`, or has from a module.
    pub fn global(&mut self, name: &str) -> Option<Die> {
        if !self.variables().names.contains(name) {
            return None;
        }
        self.definition(name)
    }

    pub fn variables(&self) -> &Variables {
        self.variables.get_or_init(|| Variables::new(&self.elf))
    }

    pub fn function(&self, symbol: &str) -> Option<u64> {
        let mut all = self.functions.symbols().iter();
        Some(all.find(|it| it.name() == symbol)?.address())
    }

    /// Those that the debug information has for the kernel with this symbol.
    pub fn parameters(&mut self, kernel: &str) -> Option<Vec<Parameter>> {
        let kernels = self
            .kernels
            .get_or_init(|| symbols::kernels(&self.functions));
        let address = *kernels.get(kernel)?;
        let unit = self.unit_at(address)?;
        let index = self.index(unit);
        let mut scopes = index.scopes_around(unit, address);
        let function = scopes.find(|it| it.tag() == gimli::DW_TAG_subprogram)?;
        let mut parameters = Vec::new();
        for child in function.origin().children() {
            if child.tag() == gimli::DW_TAG_formal_parameter
                && child.name() != Some(RUNTIMES_PARAMETER)
            {
                let r#type = self.types.get(&child.follow(gimli::DW_AT_type)?);
                parameters.push(Parameter {
                    name: child.name()?.into(),
                    size: (r#type.shape == Shape::Scalar).then_some(r#type.size),
                });
            }
        }
        Some(parameters)
    }

    fn definition(&mut self, name: &str) -> Option<Die> {
        if self.definitions.is_none() {
            self.definitions = Some(self.read_definitions());
        }
        self.definitions.as_ref()?.get(name)?.read()
    }

    fn read_definitions(&mut self) -> HashMap<String, DieRef> {
        let mut definitions = HashMap::new();
        for unit in self.sections.units() {
            scope::walk(self.full_unit(unit), |ancestors, die| {
                if let Some(name) = defined_name(ancestors, die) {
                    definitions.insert(name, die.reference());
                }
            });
        }
        definitions
    }
}

fn defined_name(ancestors: &[scope::Ancestor], die: &Die) -> Option<String> {
    if die.has(gimli::DW_AT_declaration) {
        None
    } else if die.tag() == gimli::DW_TAG_variable && die.has(gimli::DW_AT_external) {
        die.name().map(str::to_owned)
    } else if die.is_struct() {
        Some(format!(
            "struct {}",
            scope::qualified(ancestors, die.name()?)
        ))
    } else {
        None
    }
}

fn place_of(frame: addr2line::Frame<Reader>, directory: Option<&str>) -> Place {
    let mut place = Place {
        directory: directory.map(str::to_owned),
        ..Place::default()
    };
    if let Some(function) = &frame.function
        && let Ok(name) = function.raw_name()
    {
        place.function = Some(demangled(&name));
    }
    if let Some(location) = frame.location {
        place.file = location.file.map(|file| as_given(file, directory).into());
        place.line = location.line.filter(|line| *line != 0);
        place.column = location.column.filter(|column| *column != 0);
    }
    place
}

/// A file's path without the folder in which it was compiled.
fn as_given<'a>(file: &'a str, directory: Option<&str>) -> &'a str {
    if let Some(directory) = directory
        && let Ok(inside) = Path::new(file).strip_prefix(directory)
    {
        return inside.to_str().unwrap_or(file);
    }
    file
}
