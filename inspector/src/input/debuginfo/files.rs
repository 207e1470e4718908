//! Finds the binary that a trace means, and its DWARF wherever the build put it.

use super::die::{Reader, Sections, Unit};
use crate::input::elf::Elf;
use crate::input::files::on_disk;
use crate::input::place::file_name;
use gimli::SectionId;
use object::{Object as _, ObjectSection};
use omplens_core::trace::Module;
use std::borrow::Cow;
use std::convert::Infallible;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";
/// The digits of a build id that name its debug file's folder.
const FOLDER_DIGITS: usize = 2;

/// The module's file, or why there is none to trust.
pub fn of_module(module: &Module, search: &[PathBuf]) -> Result<Elf, String> {
    let mut paths = vec![on_disk(Path::new(&module.path))];
    for place in search {
        paths.push(place.join(file_name(&module.path)));
        paths.push(place.clone());
    }
    let mut problem = "was not found";
    for path in paths {
        let Ok(elf) = Elf::open(&path) else { continue };
        if is_same_build(&elf, module) {
            let Some(image) = module.image else {
                return Ok(elf);
            };
            return elf
                .embedded(image)
                .ok_or(format!("{} has no such device image", module.path));
        }
        problem = "was rebuilt since the run";
    }
    Err(format!(
        "{} {problem}, so its types and lines are unknown; give the folder of the original with \
         --search-path",
        module.path
    ))
}

fn is_same_build(elf: &Elf, module: &Module) -> bool {
    if elf.build_id() != module.build_id {
        return false;
    }
    // A copy has a new date, so without a build id the user's word is taken for it.
    let is_copy = elf.path.to_string_lossy() != module.path;
    let modified = elf.path.metadata().ok().map(|file| file.mtime());
    module.build_id.is_some() || is_copy || modified == module.modified
}

/// What each unit says about its compiler.
pub fn producers(elf: &Elf) -> Vec<String> {
    dwarf(elf)
        .units()
        .iter()
        .filter_map(|unit| unit.root()?.text(gimli::DW_AT_producer))
        .map(String::from)
        .collect()
}

/// The debug file of a binary that has no DWARF of its own.
pub fn separate_file(elf: &Elf, search: &[PathBuf]) -> Option<Elf> {
    if elf.has_dwarf() {
        return None;
    }
    by_build_id(elf, search).or_else(|| by_debuglink(elf, search))
}

fn by_build_id(elf: &Elf, search: &[PathBuf]) -> Option<Elf> {
    let id = elf.build_id()?;
    let (folder, name) = id.split_at_checked(FOLDER_DIGITS)?;
    let mut roots = search.to_vec();
    roots.push(SYSTEM_DEBUG_FOLDER.into());
    opened(&roots, &format!(".build-id/{folder}/{name}.debug"))
        .find(|candidate| candidate.build_id().as_ref() == Some(&id))
}

fn by_debuglink(elf: &Elf, search: &[PathBuf]) -> Option<Elf> {
    let (name, checksum) = elf.file.gnu_debuglink().ok()??;
    let beside = elf.path.parent()?;
    let mirrored = Path::new(SYSTEM_DEBUG_FOLDER).join(beside.strip_prefix("/").unwrap_or(beside));
    let mut folders = vec![beside.into(), beside.join(".debug"), mirrored];
    folders.extend_from_slice(search);
    opened(&folders, std::str::from_utf8(name).ok()?)
        .find(|candidate| candidate.has_dwarf() && crc32fast::hash(candidate.bytes) == checksum)
}

/// The ELF files of this name in any of the folders.
fn opened(folders: &[PathBuf], name: &str) -> impl Iterator<Item = Elf> {
    folders
        .iter()
        .filter_map(move |folder| Elf::open(&folder.join(name)).ok())
}

pub fn dwarf(elf: &Elf) -> &'static Sections {
    let Ok(dwarf) = gimli::Dwarf::load(|id| match id {
        // Location lists are a large part of optimised code's DWARF, and are never needed.
        SectionId::DebugLoc | SectionId::DebugLocLists => section(elf, None),
        _ => section(elf, Some(id.name())),
    });
    Sections::new(dwarf)
}

/// Empty if there is none.
fn section(elf: &Elf, name: Option<&str>) -> Result<Reader, Infallible> {
    let data = name.and_then(|name| elf.file.section_by_name(name)?.uncompressed_data().ok());
    let bytes: &[u8] = match data.unwrap_or_default() {
        Cow::Borrowed(mapped) => mapped,
        Cow::Owned(unpacked) => unpacked.leak(),
    };
    Ok(Reader::new(bytes, gimli::LittleEndian))
}

/// The full unit behind a `-gsplit-dwarf` skeleton, from its `.dwo` file or the binary's `.dwp`.
pub fn split_unit(
    skeleton: &'static Unit,
    binary: &Path,
    search: &[PathBuf],
) -> Option<&'static Unit> {
    let parent = &skeleton.sections.dwarf;
    let name = skeleton.raw.dwo_name().ok()??;
    let name = parent
        .attr_string(&skeleton.raw, name)
        .ok()?
        .to_string_lossy();
    let mut folders = vec![binary.parent()?.to_owned()];
    folders.extend_from_slice(search);

    let built_in = [on_disk(Path::new(
        &skeleton.directory().unwrap_or_default(),
    ))];
    let package = format!("{}.dwp", binary.file_name()?.display());
    opened(&built_in, &name)
        .chain(opened(&folders, file_name(&name)))
        .find_map(|elf| in_object(skeleton, &elf))
        .or_else(|| opened(&folders, &package).find_map(|elf| in_package(skeleton, &elf)))
}

fn in_object(skeleton: &Unit, elf: &Elf) -> Option<&'static Unit> {
    let Ok(mut dwarf) = gimli::Dwarf::load(|id| section(elf, id.dwo_name()));
    dwarf.make_dwo(&skeleton.sections.dwarf);
    joined(skeleton, Sections::new(dwarf))
}

fn in_package(skeleton: &Unit, elf: &Elf) -> Option<&'static Unit> {
    let load = |id: SectionId| section(elf, id.dwo_name()).map_err(|_| gimli::Error::Io);
    let empty = Reader::new(&[], gimli::LittleEndian);
    let package = gimli::DwarfPackage::load(load, empty).ok()?;
    let dwarf = package
        .find_cu(skeleton.raw.dwo_id?, &skeleton.sections.dwarf)
        .ok()??;
    joined(skeleton, Sections::new(dwarf))
}

fn joined(skeleton: &Unit, sections: &'static Sections) -> Option<&'static Unit> {
    let id = skeleton.raw.dwo_id?;
    let units = sections.units();
    let unit = units.iter().find(|unit| unit.raw.dwo_id == Some(id))?;
    let mut raw = sections.dwarf.unit(unit.raw.header).ok()?;
    raw.copy_relocated_attributes(&skeleton.raw);
    Some(Box::leak(Box::new(Unit { sections, raw })))
}
