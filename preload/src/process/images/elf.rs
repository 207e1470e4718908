//! Reads what the rewriter needs to know about a device image.

use super::Loaded;
use crate::base::lock::Map;
use crate::base::peek;
use gimli::{BaseAddresses, CieOrFde, EhFrame, UnwindSection};
use object::elf::{PF_R, PF_W, PF_X, PT_GNU_RELRO, PT_LOAD, ProgramFlags, ProgramType};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{
    NativeEndian, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
    SectionKind, SymbolKind,
};
use omplens_core::library;
use omplens_core::offload_entry::KERNEL_PREFIX;
use omplens_core::span::Span;
use omplens_rewriter::{Function, Image, Import};
use std::sync::atomic::AtomicBool;

type File<'a> = ElfFile64<'a, NativeEndian>;

pub struct Parsed {
    pub image: Image,
    /// Those that the symbol table names, in the order of their addresses.
    pub variables: Vec<Span>,
    /// Those that the program has declared `static` outside any function.
    pub statics: Vec<Static>,
    /// The slot of each import that is bound already, by the address that it leads to.
    bound: Map<u64, u64>,
}

pub struct Static {
    pub span: Span,
    pub name: String,
    pub is_told: AtomicBool,
}

impl Parsed {
    /// The name of the import that a call of this address reaches.
    pub fn import_at(&self, address: u64) -> Option<&str> {
        let import = match self.bound.get(&address) {
            Some(slot) => &self.image.imports[slot],
            None => self.image.import_of_stub(address)?,
        };
        Some(&import.name)
    }
}

/// Before any patch.
pub fn parse(loaded: &Loaded) -> Option<Parsed> {
    let bytes = peek::bytes(loaded.embedded)?;
    let file = File::parse(&*bytes).ok()?;
    let code = extent(&file, loaded.bias, PT_LOAD, PF_X);
    let data = extent(&file, loaded.bias, PT_LOAD, PF_W);
    let sealed = extent(&file, loaded.bias, PT_GNU_RELRO, PF_R);
    let mut image = Image {
        code: peek::bytes(code)?,
        code_address: code.begin,
        functions: functions(&file, loaded.bias, code),
        variables: Span::between(data.begin.max(sealed.end), data.end),
        ..Image::default()
    };
    for name in [".got", ".got.plt"] {
        let table = file.section_by_name(name);
        image
            .offset_tables
            .extend(table.map(|it| loaded.bias + it.address()));
    }
    add_relocations(&mut image, &file, loaded.bias);
    let sections = compiled_sections(&file, loaded.bias);
    image.discover_functions(&sections, |address| nameless(address - loaded.bias));
    image.catches = image
        .imports
        .values()
        .any(|it| it.name == "__cxa_end_catch");

    let mut variables = Vec::new();
    let mut statics = Vec::new();
    for symbol in file.symbols().filter(|it| it.kind() == SymbolKind::Data) {
        let span = Span::sized(loaded.bias + symbol.address(), symbol.size());
        variables.push(span);
        let name = symbol.name().unwrap_or_default();
        if symbol.is_local() && image.variables.covers(span) && is_the_programs_static(name) {
            statics.push(Static {
                span,
                name: name.into(),
                is_told: AtomicBool::new(false),
            });
        }
    }
    variables.sort();
    let mut bound = Map::default();
    for slot in image.imports.keys() {
        let target = peek::word(*slot).filter(|it| !loaded.span.contains(*it));
        bound.extend(target.map(|target| (target, *slot)));
    }
    Some(Parsed {
        image,
        variables,
        statics,
        bound,
    })
}

/// The others are a function's own, the compiler's or the Fortran runtime's.
fn is_the_programs_static(symbol: &str) -> bool {
    let is_of_cpp = symbol.starts_with("_ZL") || symbol.starts_with("_ZN");
    (is_of_cpp || !symbol.starts_with('_')) && !symbol.contains('.') && !symbol.contains("Fortran")
}

fn nameless(offset: u64) -> String {
    format!("the function at {offset:#x}")
}

/// The sections of code, without the linker's stubs.
fn compiled_sections(file: &File, bias: u64) -> Vec<Span> {
    let mut spans = Vec::new();
    for section in file.sections().filter(|it| it.kind() == SectionKind::Text) {
        let name = section.name().unwrap_or_default();
        if !name.contains("plt") && name != ".init" && name != ".fini" {
            spans.push(Span::sized(bias + section.address(), section.size()));
        }
    }
    spans
}

/// From the first to the last segment of a kind that has these flags.
fn extent(file: &File, bias: u64, kind: ProgramType, flags: ProgramFlags) -> Span {
    let mut spans = Vec::new();
    for segment in file.elf_program_headers() {
        let has_flags = segment.p_flags(NativeEndian).contains(flags);
        if segment.p_type(NativeEndian) == kind && has_flags {
            let begin = bias + segment.p_vaddr(NativeEndian);
            spans.push(Span::sized(begin, segment.p_memsz(NativeEndian)));
        }
    }
    match (spans.first(), spans.last()) {
        (Some(first), Some(last)) => Span::between(first.begin, last.end),
        _ => Span::default(),
    }
}

fn functions(file: &File, bias: u64, code: Span) -> Vec<Function> {
    let mut functions = Vec::new();
    for symbol in file.symbols().chain(file.dynamic_symbols()) {
        let span = Span::sized(bias + symbol.address(), symbol.size());
        if symbol.kind() == SymbolKind::Text && !span.is_empty() && code.covers(span) {
            let name = symbol.name().unwrap_or_default();
            functions.push(Function {
                name: name.to_owned(),
                span,
                is_kernel: name.starts_with(KERNEL_PREFIX) && symbol.is_global(),
            });
        }
    }
    for span in unwind_ranges(file).unwrap_or_default() {
        functions.push(Function {
            name: nameless(span.begin),
            span: Span::sized(bias + span.begin, span.len()),
            is_kernel: false,
        });
    }
    // This is stable, so a function that has a name keeps it.
    functions.sort_by_key(|it| (it.span.begin, !it.is_kernel));
    functions.dedup_by(|later, earlier| earlier.span.contains(later.span.begin));
    functions
}

/// The optimiser's private copies of `declare target` functions have no symbols.
fn unwind_ranges(file: &File) -> Option<Vec<Span>> {
    let compiled = compiled_sections(file, 0);
    let section = file.section_by_name(".eh_frame")?;
    let table = EhFrame::new(section.data().ok()?, gimli::NativeEndian);
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let mut entries = table.entries(&bases);
    let mut ranges = Vec::new();
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(EhFrame::cie_from_offset)
        {
            ranges.push(Span::sized(function.initial_address(), function.len()));
        }
    }
    ranges.retain(|range| !range.is_empty() && compiled.iter().any(|it| it.covers(*range)));
    Some(ranges)
}

fn add_relocations(image: &mut Image, file: &File, bias: u64) {
    let Some(symbols) = file.dynamic_symbol_table() else {
        return;
    };
    for (offset, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let slot = bias + offset;
        let symbol = match relocation.target() {
            RelocationTarget::Symbol(index) => symbols.symbol_by_index(index).ok(),
            _ => None,
        };
        match symbol {
            Some(symbol) if symbol.is_definition() => image.pointers.push(bias + symbol.address()),
            // Only the loader writes to an import. A variable may start with such an address too.
            Some(symbol) if is_import(&relocation) => {
                let name = symbol.name().unwrap_or_default().to_owned();
                let is_watched = !library::is_inert(&name);
                image.imports.insert(slot, Import { name, is_watched });
            }
            _ => image.pointers.extend(peek::word(slot)),
        }
    }
}

fn is_import(relocation: &object::Relocation) -> bool {
    relocation.kind() != object::RelocationKind::Absolute
}
