//! One executable or library. A unit's entries are read only when a question needs them.

use super::die::{Die, DieRef, Reader, Sections, Unit};
use super::files;
use super::scope::{self, Index};
use super::types::Types;
use crate::input::elf::Elf;
use crate::input::names::{demangled, is_outlined};
use crate::input::place::Place;
use object::{Object, ObjectSymbol, SymbolKind, SymbolMap, SymbolMapName};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Part of the name of the function in which clang puts a region's body.
const REGION_BODY: &str = "_debug__";

pub struct Binary {
    path: PathBuf,
    search: Vec<PathBuf>,
    /// The file with the symbols and DWARF: the binary itself, or its debug file.
    elf: Elf,
    sections: &'static Sections,
    lines: Option<addr2line::Context<Reader>>,
    functions: SymbolMap<SymbolMapName<'static>>,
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
            functions: functions(&elf),
            elf,
            split_units: HashMap::new(),
            indexes: HashMap::new(),
            definitions: None,
            types: Types::default(),
        }
    }

    /// The source places of an instruction, from the innermost inlined function outwards.
    pub fn frames(&self, address: u64) -> Vec<Place> {
        let directory = self.unit_covering(address).and_then(Unit::directory);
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
        let rows = self
            .lines
            .as_ref()
            .and_then(|it| it.find_location_range(address, address + SEARCHED).ok());
        let with_line = rows
            .into_iter()
            .flatten()
            .filter(|(_, _, location)| location.line.is_some_and(|line| line != 0));
        let starts: Vec<u64> = with_line.map(|(start, _, _)| start.max(address)).collect();
        let symbol = self.functions.containing(address);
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

    fn unit_covering(&self, address: u64) -> Option<&'static Unit> {
        self.sections
            .units()
            .iter()
            .find(|unit| unit.root().is_some_and(|root| root.covers(address)))
    }

    /// The unit that describes the code at `address`.
    pub fn unit_at(&mut self, address: u64) -> Option<&'static Unit> {
        self.unit_covering(address).map(|unit| self.full_unit(unit))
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

    /// A variable that the directive's own unit only declares `extern`.
    pub fn global(&mut self, name: &str) -> Option<Die> {
        let mangled = format!("{}{name}E", name.len());
        let is_it = |symbol: &str| {
            symbol == name || (symbol.starts_with("_ZN") && symbol.ends_with(&mangled))
        };
        let mut data = self
            .elf
            .file
            .symbols()
            .filter(|symbol| symbol.kind() == SymbolKind::Data && symbol.is_definition());
        if !data.any(|symbol| symbol.name().is_ok_and(is_it)) {
            return None;
        }
        self.definition(name)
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

fn functions(elf: &Elf) -> SymbolMap<SymbolMapName<'static>> {
    let mut functions = Vec::new();
    for symbol in elf.file.symbols().chain(elf.file.dynamic_symbols()) {
        if symbol.kind() == SymbolKind::Text
            && symbol.size() > 0
            && let Ok(name) = symbol.name()
        {
            functions.push(SymbolMapName::new(symbol.address(), symbol.size(), name));
        }
    }
    SymbolMap::new(functions)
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
