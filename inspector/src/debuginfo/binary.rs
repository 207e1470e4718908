//! One executable or library. A unit's entries are read only when a question needs them.

use super::die::{Die, Sections, Unit};
use super::files::{self, Elf};
use super::scope::{self, Index};
use super::types::Types;
use crate::place::{Place, demangled};
use gimli::UnitOffset;
use object::{Object, ObjectSymbol, SymbolKind};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Binary {
    path: PathBuf,
    search: Vec<PathBuf>,
    /// The file with the symbols and DWARF: the binary itself, or its debug file.
    elf: Elf,
    sections: &'static Sections,
    lines: Option<addr2line::Context<super::die::Reader>>,
    functions: object::SymbolMap<object::SymbolMapName<'static>>,
    split_units: HashMap<usize, &'static Unit>,
    indexes: HashMap<usize, Arc<Index>>,
    /// The structs and global variables of all units, read only if one unit is not enough.
    definitions: Option<HashMap<String, (&'static Unit, UnitOffset)>>,
    pub types: Types,
}

fn key(unit: &Unit) -> usize {
    std::ptr::from_ref(unit) as usize
}

impl Binary {
    pub fn new(elf: Elf, search: &[PathBuf]) -> Self {
        let path = elf.path.clone();
        let elf = (!elf.has_dwarf())
            .then(|| elf.debug_file(search))
            .flatten()
            .unwrap_or(elf);
        let sections = elf.dwarf();
        let code = elf
            .file
            .symbols()
            .chain(elf.file.dynamic_symbols())
            .filter(|symbol| symbol.kind() == SymbolKind::Text);
        let named = code
            .filter(|symbol| symbol.size() > 0)
            .filter_map(|symbol| {
                Some(object::SymbolMapName::new(
                    symbol.address(),
                    symbol.size(),
                    symbol.name().ok()?,
                ))
            });
        Self {
            path,
            search: search.into(),
            sections,
            lines: addr2line::Context::from_arc_dwarf(sections.dwarf.clone()).ok(),
            functions: object::SymbolMap::new(named.collect()),
            elf,
            split_units: HashMap::new(),
            indexes: HashMap::new(),
            definitions: None,
            types: Types::default(),
        }
    }

    /// The source places of an instruction, from the innermost inlined function outwards.
    pub fn frames(&self, address: u64) -> Vec<Place> {
        let symbol = self
            .functions
            .containing(address)
            .map(|symbol| demangled(symbol.name()));
        let directory = self.unit_covering(address).and_then(Unit::directory);
        let mut places = Vec::new();
        let mut frames = self
            .lines
            .as_ref()
            .and_then(|lines| lines.find_frames(address).skip_all_loads().ok());
        while let Some(Ok(Some(frame))) = frames.as_mut().map(|frames| frames.next()) {
            let function = frame
                .function
                .and_then(|function| Some(demangled(&function.raw_name().ok()?)));
            let (file, line, column) = frame
                .location
                .map_or((None, None, None), |at| (at.file, at.line, at.column));
            let as_given = |file| {
                Path::new(file)
                    .strip_prefix(directory.as_ref()?)
                    .ok()?
                    .to_str()
            };
            let file = file.map(|file| as_given(file).unwrap_or(file).to_owned());
            let (line, column) = (
                line.filter(|line| *line != 0),
                column.filter(|column| *column != 0),
            );
            let function = function.or_else(|| symbol.clone());
            places.push(Place {
                file,
                line,
                column,
                function,
                directory: directory.clone(),
                ..Place::default()
            });
        }
        if places.is_empty() {
            places.push(Place {
                function: symbol,
                ..Place::default()
            });
        }
        places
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

    /// The type under all aliases, from the unit that defines it: C++ compilers describe a class once.
    pub fn completed(&mut self, die: &Die) -> Die {
        let die = die.unaliased();
        let name = die
            .has(gimli::DW_AT_declaration)
            .then(|| self.index(die.unit).declared.get(&die.offset()).cloned());
        name.flatten()
            .and_then(|name| self.definition(&format!("struct {name}")))
            .unwrap_or(die)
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
        data.any(|symbol| symbol.name().is_ok_and(is_it))
            .then(|| self.definition(name))?
    }

    fn definition(&mut self, name: &str) -> Option<Die> {
        if self.definitions.is_none() {
            let mut definitions = HashMap::new();
            for unit in self.sections.units() {
                let unit = self.full_unit(unit);
                scope::walk(unit, |ancestors, die| {
                    let name = match die.tag() {
                        _ if die.has(gimli::DW_AT_declaration) => None,
                        gimli::DW_TAG_variable if die.has(gimli::DW_AT_external) => {
                            die.name().map(str::to_owned)
                        }
                        _ if die.is_struct() => die
                            .name()
                            .map(|name| format!("struct {}", scope::qualified(ancestors, name))),
                        _ => None,
                    };
                    definitions.extend(name.map(|name| (name, (unit, die.offset()))));
                });
            }
            self.definitions = Some(definitions);
        }
        self.definitions
            .as_ref()?
            .get(name)
            .and_then(|(unit, offset)| unit.at(*offset))
    }
}
