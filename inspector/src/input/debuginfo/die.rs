//! A convenient handle on a DWARF entry. Damaged information reads as absent.

use super::source::Checksum;
use crate::input::place::file_name;
use gimli::{AttributeValue, DwAt, DwTag, UnitOffset, UnitType};
use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;

pub type Reader = gimli::EndianSlice<'static, gimli::LittleEndian>;

/// Only damaged DWARF has a longer chain of typedefs and qualifiers.
const MOST_ALIASES: usize = 64;

/// The DWARF of one file. Like the file's mapping, it lives until the program ends.
pub struct Sections {
    pub dwarf: std::sync::Arc<gimli::Dwarf<Reader>>,
    units: OnceLock<Vec<Unit>>,
    by_signature: OnceLock<HashMap<u64, DieRef>>,
    /// The code of each unit, by the index of that unit.
    code: OnceLock<Vec<(Range<u64>, usize)>>,
}

pub struct Unit {
    pub sections: &'static Sections,
    pub raw: gimli::Unit<Reader>,
}

impl Sections {
    pub fn new(dwarf: gimli::Dwarf<Reader>) -> &'static Self {
        Box::leak(Box::new(Self {
            dwarf: dwarf.into(),
            units: OnceLock::new(),
            by_signature: OnceLock::new(),
            code: OnceLock::new(),
        }))
    }

    /// Reads only each unit's header and first entry.
    pub fn units(&'static self) -> &'static [Unit] {
        self.units.get_or_init(|| {
            let mut headers = Vec::new();
            let mut code_units = self.dwarf.units();
            while let Ok(Some(header)) = code_units.next() {
                headers.push(header);
            }
            let mut type_units = self.dwarf.type_units();
            while let Ok(Some(header)) = type_units.next() {
                headers.push(header);
            }
            headers
                .into_iter()
                .filter_map(|header| self.dwarf.unit(header).ok())
                .map(|raw| Unit {
                    sections: self,
                    raw,
                })
                .collect()
        })
    }

    pub fn unit_covering(&'static self, address: u64) -> Option<&'static Unit> {
        let code = self.code.get_or_init(|| {
            let mut code = Vec::new();
            for (index, unit) in self.units().iter().enumerate() {
                let ranges = unit.root().map(|root| root.ranges()).unwrap_or_default();
                code.extend(ranges.into_iter().map(|range| (range, index)));
            }
            code
        });
        let (_, index) = code.iter().find(|(range, _)| range.contains(&address))?;
        self.units().get(*index)
    }

    fn type_by_signature(&'static self, signature: u64) -> Option<Die> {
        let by_signature = self.by_signature.get_or_init(|| self.signatures());
        by_signature.get(&signature)?.read()
    }

    fn signatures(&'static self) -> HashMap<u64, DieRef> {
        let mut signatures = HashMap::new();
        for unit in self.units() {
            if let UnitType::Type {
                type_signature,
                type_offset: offset,
            }
            | UnitType::SplitType {
                type_signature,
                type_offset: offset,
            } = unit.raw.header.type_()
            {
                signatures.insert(type_signature.0, DieRef { unit, offset });
            }
        }
        signatures
    }
}

impl Unit {
    pub fn at(&'static self, offset: UnitOffset) -> Option<Die> {
        Some(Die {
            unit: self,
            entry: self.raw.entry(offset).ok()?,
        })
    }

    pub fn root(&'static self) -> Option<Die> {
        self.at(self.raw.header.root_offset())
    }

    /// Visits every entry in order, with its depth.
    pub fn walk(&'static self, mut visit: impl FnMut(usize, &Die)) {
        let Ok(mut entries) = self.raw.entries_raw(None) else {
            return;
        };
        let mut die = Die {
            unit: self,
            entry: gimli::DebuggingInformationEntry::null(),
        };
        while !entries.is_empty() {
            match entries.read_entry(&mut die.entry) {
                Ok(true) => visit(die.entry.depth().max(0) as usize, &die),
                Ok(false) => {}
                Err(_) => return,
            }
        }
    }

    /// Those of its source files with this name, in any folder.
    pub fn checksums(&self, name: &str) -> Vec<Checksum> {
        let header = self.raw.line_program.as_ref().map(|it| it.header());
        let Some(header) = header.filter(|it| it.file_has_md5()) else {
            return Vec::new();
        };
        let mut checksums = Vec::new();
        for file in header.file_names() {
            if let Ok(path) = self.sections.dwarf.attr_string(&self.raw, file.path_name())
                && file_name(&path.to_string_lossy()) == name
            {
                checksums.push(*file.md5());
            }
        }
        checksums
    }

    /// The source files that it takes code or declarations from.
    pub fn files(&self) -> Vec<PathBuf> {
        let Some(header) = self.raw.line_program.as_ref().map(|it| it.header()) else {
            return Vec::new();
        };
        let text = |value| {
            let text = self.sections.dwarf.attr_string(&self.raw, value).ok()?;
            Some(text.to_string_lossy().into_owned())
        };
        let mut paths = Vec::new();
        for file in header.file_names() {
            let folder = file.directory(header).and_then(text);
            let parts = [self.directory(), folder, text(file.path_name())];
            paths.push(parts.into_iter().flatten().collect());
        }
        paths
    }

    pub fn directory(&self) -> Option<String> {
        self.raw
            .comp_dir
            .map(|directory| directory.to_string_lossy().into_owned())
    }
}

#[derive(Clone)]
pub struct Die {
    pub unit: &'static Unit,
    entry: gimli::DebuggingInformationEntry<Reader>,
}

/// An entry that can be read again when it is needed.
pub struct DieRef {
    unit: &'static Unit,
    offset: UnitOffset,
}

impl DieRef {
    pub fn read(&self) -> Option<Die> {
        self.unit.at(self.offset)
    }
}

/// Identifies an entry among all files.
#[derive(Eq, Hash, PartialEq)]
pub struct DieId {
    unit: usize,
    offset: UnitOffset,
}

impl Die {
    pub fn id(&self) -> DieId {
        DieId {
            unit: std::ptr::from_ref(self.unit).addr(),
            offset: self.offset(),
        }
    }

    pub fn reference(&self) -> DieRef {
        DieRef {
            unit: self.unit,
            offset: self.offset(),
        }
    }

    pub fn offset(&self) -> UnitOffset {
        self.entry.offset()
    }

    pub fn tag(&self) -> DwTag {
        self.entry.tag()
    }

    pub fn has(&self, attribute: DwAt) -> bool {
        self.entry.has_attr(attribute)
    }

    pub fn number(&self, attribute: DwAt) -> Option<u64> {
        self.entry.attr_value_raw(attribute)?.udata_value()
    }

    pub fn signed(&self, attribute: DwAt) -> Option<i64> {
        self.entry.attr_value_raw(attribute)?.sdata_value()
    }

    pub fn text(&self, attribute: DwAt) -> Option<&'static str> {
        let text = self
            .unit
            .sections
            .dwarf
            .attr_string(&self.unit.raw, self.entry.attr_value(attribute)?)
            .ok()?;
        std::str::from_utf8(text.slice()).ok()
    }

    pub fn name(&self) -> Option<&'static str> {
        self.text(gimli::DW_AT_name)
    }

    pub fn follow(&self, attribute: DwAt) -> Option<Self> {
        let sections = self.unit.sections;
        match self.entry.attr_value(attribute)? {
            AttributeValue::UnitRef(offset) => self.unit.at(offset),
            AttributeValue::DebugInfoRef(offset) => sections
                .units()
                .iter()
                .find_map(|unit| unit.at(offset.to_unit_offset(&unit.raw.header)?)),
            AttributeValue::DebugTypesRef(signature) => sections.type_by_signature(signature.0),
            _ => None,
        }
    }

    /// The entry that carries the name and type of an inlined, or separately declared, one.
    pub fn origin(&self) -> Self {
        let origin = self
            .follow(gimli::DW_AT_abstract_origin)
            .unwrap_or_else(|| self.clone());
        if origin.name().is_some() {
            return origin;
        }
        origin.follow(gimli::DW_AT_specification).unwrap_or(origin)
    }

    pub fn children(&self) -> Vec<Self> {
        let mut children = Vec::new();
        let Ok(mut tree) = self.unit.raw.entries_tree(Some(self.offset())) else {
            return children;
        };
        let Ok(root) = tree.root() else {
            return children;
        };
        let mut nodes = root.children();
        while let Ok(Some(node)) = nodes.next() {
            children.push(Self {
                unit: self.unit,
                entry: node.entry().clone(),
            });
        }
        children
    }

    /// The addresses of its code.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let dwarf = &self.unit.sections.dwarf;
        let Ok(mut ranges) = dwarf.die_ranges(&self.unit.raw, &self.entry) else {
            return Vec::new();
        };
        let all = std::iter::from_fn(|| ranges.next().ok()?);
        all.map(|range| range.begin..range.end).collect()
    }

    /// Whether a variable has a fixed address, as a static one does.
    pub fn is_static(&self) -> bool {
        let expression = self
            .entry
            .attr_value(gimli::DW_AT_location)
            .and_then(|location| location.exprloc_value());
        let operation =
            expression.and_then(|expression| expression.0.first().copied().map(gimli::DwOp));
        matches!(
            operation,
            Some(gimli::DW_OP_addr | gimli::DW_OP_addrx | gimli::DW_OP_GNU_addr_index)
        )
    }

    pub fn is_struct(&self) -> bool {
        matches!(
            self.tag(),
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type
        )
    }

    pub fn is_reference(&self) -> bool {
        matches!(
            self.tag(),
            gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type
        )
    }

    /// What a typedef, a qualifier or a type unit's stub stands for.
    pub fn aliased(&self) -> Option<Self> {
        use gimli::*;
        match self.tag() {
            DW_TAG_typedef
            | DW_TAG_const_type
            | DW_TAG_volatile_type
            | DW_TAG_restrict_type
            | DW_TAG_atomic_type
            | DW_TAG_template_alias => self.follow(DW_AT_type),
            _ => self.follow(DW_AT_signature),
        }
    }

    /// The type under all typedefs and qualifiers.
    pub fn unaliased(&self) -> Self {
        std::iter::successors(self.aliased(), Self::aliased)
            .take(MOST_ALIASES)
            .last()
            .unwrap_or_else(|| self.clone())
    }
}
