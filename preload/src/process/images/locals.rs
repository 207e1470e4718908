//! Finds the local arrays of a device image's functions in its debug information.

use super::elf::File;
use gimli::constants::{
    DW_AT_byte_size, DW_AT_count, DW_AT_location, DW_AT_low_pc, DW_AT_name, DW_AT_type,
    DW_TAG_array_type, DW_TAG_pointer_type, DW_TAG_subprogram, DW_TAG_variable,
};
use gimli::{AttributeValue, EndianSlice, NativeEndian, Operation, UnitOffset};
use object::{Object, ObjectSection};
use omplens_core::POINTER_SIZE;
use omplens_rewriter::LocalArray;
use std::cmp::Reverse;

type Reader<'a> = EndianSlice<'a, NativeEndian>;
type Unit<'a> = gimli::UnitRef<'a, Reader<'a>>;
type Entry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

/// Of typedefs, qualifiers and arrays in one another.
const DEEPEST_TYPE: usize = 32;

/// Only those with constant bounds, at a fixed place in their frames.
pub fn arrays(file: &File, bias: u64) -> Vec<LocalArray> {
    let section = |id: gimli::SectionId| -> gimli::Result<Reader> {
        let bytes = file
            .section_by_name(id.name())
            .and_then(|it| it.data().ok());
        Ok(Reader::new(bytes.unwrap_or_default(), NativeEndian))
    };
    let mut arrays = Vec::new();
    if let Ok(dwarf) = gimli::Dwarf::load(section) {
        let mut headers = dwarf.units();
        while let Ok(Some(header)) = headers.next() {
            if let Ok(unit) = dwarf.unit(header) {
                add_arrays(unit.unit_ref(&dwarf), bias, &mut arrays);
            }
        }
    }
    // Variables of different scopes may share a place.
    arrays.sort_by_key(|it| (it.function, it.offset, Reverse(it.size)));
    arrays.dedup_by_key(|it| (it.function, it.offset));
    arrays
}

fn add_arrays(unit: Unit, bias: u64, arrays: &mut Vec<LocalArray>) {
    // Each function around the current entry, with its depth. A lambda's lies inside another.
    let mut functions: Vec<(isize, Option<u64>)> = Vec::new();
    let mut entries = unit.entries();
    while let Ok(Some(entry)) = entries.next_dfs() {
        functions.retain(|(depth, _)| *depth < entry.depth());
        if entry.tag() == DW_TAG_subprogram {
            let begin = entry.attr_value(DW_AT_low_pc);
            let begin = begin.and_then(|it| unit.attr_address(it).ok()?);
            functions.push((entry.depth(), begin));
        } else if entry.tag() == DW_TAG_variable
            && let Some((_, Some(function))) = functions.last()
        {
            arrays.extend(array(unit, entry, bias + function));
        }
    }
}

fn array<'a>(unit: Unit<'a>, variable: &Entry<'a>, function: u64) -> Option<LocalArray> {
    let location = variable.attr_value(DW_AT_location)?.exprloc_value()?;
    let mut operations = location.operations(unit.encoding());
    let (Ok(Some(Operation::FrameOffset { offset })), Ok(None)) =
        (operations.next(), operations.next())
    else {
        return None;
    };
    let (size, true) = size_of_type(unit, variable, 0)? else {
        return None;
    };
    let name = unit.attr_string(variable.attr_value(DW_AT_name)?).ok()?;
    Some(LocalArray {
        function,
        offset,
        size,
        name: name.to_string_lossy().into(),
    })
}

fn type_of(entry: &Entry) -> Option<UnitOffset> {
    match entry.attr_value(DW_AT_type)? {
        AttributeValue::UnitRef(offset) => Some(offset),
        _ => None,
    }
}

/// Of the type that an entry has, and whether that is an array.
fn size_of_type<'a>(unit: Unit<'a>, entry: &Entry<'a>, depth: usize) -> Option<(u64, bool)> {
    let offset = type_of(entry).filter(|_| depth < DEEPEST_TYPE)?;
    let r#type = unit.entry(offset).ok()?;
    if r#type.tag() == DW_TAG_array_type {
        let (mut size, _) = size_of_type(unit, &r#type, depth + 1)?;
        let mut tree = unit.entries_tree(Some(offset)).ok()?;
        let mut ranges = tree.root().ok()?.children();
        while let Some(range) = ranges.next().ok()? {
            let count = range.entry().attr_value(DW_AT_count)?.udata_value()?;
            size = size.checked_mul(count)?;
        }
        return Some((size, true));
    }
    match r#type.attr_value(DW_AT_byte_size) {
        Some(size) => Some((size.udata_value()?, false)),
        None if r#type.tag() == DW_TAG_pointer_type => Some((POINTER_SIZE, false)),
        None => size_of_type(unit, &r#type, depth + 1),
    }
}
