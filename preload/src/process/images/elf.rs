//! Reads what the rewriter needs to know about a device image, or about one of the host's modules.

use super::{Loaded, locals};
use crate::base::lock::Map;
use crate::base::peek;
use gimli::{BaseAddresses, CieOrFde, EhFrame, UnwindSection};
use object::elf::{PF_R, PF_W, PF_X, PT_GNU_RELRO, PT_LOAD, ProgramFlags, ProgramType};
use object::read::elf::{ElfFile64, ElfSymbol64, ProgramHeader};
use object::{
    NativeEndian, Object, ObjectSection, ObjectSegment, ObjectSymbol, ObjectSymbolTable,
    Relocation, RelocationKind, RelocationTarget, SectionKind, SymbolKind,
};
use omplens_core::library;
use omplens_core::offload_entry::KERNEL_PREFIX;
use omplens_core::span::{self, Span};
use omplens_rewriter::{Function, Image, Import};
use std::sync::atomic::AtomicBool;

pub(super) type File<'a> = ElfFile64<'a, NativeEndian>;

pub struct Parsed {
    pub image: Image,
    /// Those that the symbol table names, in the order of their addresses.
    variables: Vec<Symbol>,
    /// The slot of each import that is bound already, by the address that it leads to.
    bound: Map<u64, u64>,
}

pub struct Symbol {
    pub span: Span,
    pub name: String,
    /// The program has declared it `static` outside any function.
    pub is_static: bool,
    pub is_told: AtomicBool,
}

impl Parsed {
    pub fn variable_at(&self, address: u64) -> Option<&Symbol> {
        let after = self
            .variables
            .partition_point(|it| it.span.begin <= address);
        self.variables[..after]
            .last()
            .filter(|it| it.span.contains(address))
    }

    /// From an address in no variable to the next one.
    pub fn gap_after(&self, address: u64) -> Span {
        let after = self
            .variables
            .partition_point(|it| it.span.begin <= address);
        let end = self.variables.get(after).map(|it| it.span.begin);
        Span::between(
            address,
            end.unwrap_or(self.image.variables.end).max(address + 1),
        )
    }

    /// The name of the import that a call of this address reaches.
    pub fn import_at(&self, address: u64) -> Option<&str> {
        let import = match self.bound.get(&address) {
            Some(slot) => &self.image.imports[slot],
            None => self.image.import_of_stub(address)?,
        };
        Some(&import.name)
    }
}

/// One of the host's modules.
pub struct HostCode {
    pub image: Image,
    /// The table of each function's exception handlers, by the function's address.
    pub handler_areas: Map<u64, &'static [u8]>,
    /// Of the stretches of code that lie in no function.
    pub longest_nameless: Span,
}

/// An entry of an unwind table, with the file's addresses.
struct Unwound {
    span: Span,
    handlers: Option<u64>,
}

fn writable_data(file: &File, bias: u64) -> Span {
    let data = extent(file, bias, PT_LOAD, PF_W);
    let sealed = extent(file, bias, PT_GNU_RELRO, PF_R);
    Span::between(data.begin.max(sealed.end), data.end)
}

/// From an address of the file's to the end of its segment.
fn bytes_at(bytes: &'static [u8], file: &File, address: u64) -> Option<&'static [u8]> {
    file.segments().find_map(|segment| {
        let (offset, size) = segment.file_range();
        let skipped = address
            .checked_sub(segment.address())
            .filter(|it| *it < size)?;
        bytes.get((offset + skipped) as usize..(offset + size) as usize)
    })
}

/// It may be huge, so its functions get no names. The inspector finds those.
pub fn parse_host(bytes: &'static [u8], bias: u64) -> Option<HostCode> {
    let file = File::parse(bytes).ok()?;
    let code = extent(&file, bias, PT_LOAD, PF_X);
    let sections = compiled_sections(&file, bias);
    let mut spans = Vec::new();
    let mut handler_areas = Map::default();
    for Unwound { span, handlers } in unwind_entries(&file).unwrap_or_default() {
        spans.push(Span::sized(bias + span.begin, span.len()));
        if let Some(address) = handlers {
            handler_areas.insert(bias + span.begin, bytes_at(bytes, &file, address)?);
        }
    }
    let symbols = file.symbols().chain(file.dynamic_symbols());
    let functions = symbols.filter(|it| it.kind() == SymbolKind::Text && it.size() > 0);
    spans.extend(functions.map(|it| Span::sized(bias + it.address(), it.size())));
    spans.retain(|span| sections.iter().any(|it| it.covers(*span)));
    // This is stable, so the unwind table has the last word.
    spans.sort_by_key(|it| it.begin);
    spans.dedup_by_key(|it| it.begin);
    // A function with a second entry is left alone.
    let mut kept: Vec<Span> = Vec::new();
    let mut reached = 0;
    for span in spans {
        if span.begin >= reached {
            kept.push(span);
        } else {
            kept.pop_if(|it| it.end > span.begin);
        }
        reached = reached.max(span.end);
    }

    let gaps = sections.iter().flat_map(|it| span::gaps(*it, kept.clone()));
    let longest_nameless = gaps.max_by_key(|it| it.len()).unwrap_or_default();
    (!sections.is_empty()).then_some(())?;
    let function = |span| Function {
        name: String::new(),
        span,
        is_kernel: false,
    };
    let image = Image {
        code: bytes_at(bytes, &file, code.begin - bias)?
            .get(..code.len() as usize)?
            .into(),
        code_address: code.begin,
        functions: kept.into_iter().map(function).collect(),
        imports: imports(&file, bias),
        variables: writable_data(&file, bias),
        ..Image::default()
    };
    Some(HostCode {
        image,
        handler_areas,
        longest_nameless,
    })
}

/// Before any patch.
pub fn parse(loaded: &Loaded) -> Option<Parsed> {
    let bytes = peek::bytes(loaded.embedded)?;
    let file = File::parse(&*bytes).ok()?;
    let code = extent(&file, loaded.bias, PT_LOAD, PF_X);
    let mut image = Image {
        code: peek::bytes(code)?.into(),
        code_address: code.begin,
        functions: functions(&file, loaded.bias, code),
        imports: imports(&file, loaded.bias),
        variables: writable_data(&file, loaded.bias),
        ..Image::default()
    };
    for name in [".got", ".got.plt"] {
        let table = file.section_by_name(name);
        image
            .offset_tables
            .extend(table.map(|it| loaded.bias + it.address()));
    }
    add_pointers(&mut image, &file, loaded.bias);
    image.local_arrays = locals::arrays(&file, loaded.bias);
    let sections = compiled_sections(&file, loaded.bias);
    image.discover_functions(&sections, |address| nameless(address - loaded.bias));
    image.catches = image
        .imports
        .values()
        .any(|it| it.name == "__cxa_end_catch");

    let mut variables = Vec::new();
    for symbol in file.symbols() {
        let span = Span::sized(loaded.bias + symbol.address(), symbol.size());
        let name = symbol.name().unwrap_or_default();
        if symbol.kind() == SymbolKind::Data && !span.is_empty() {
            let is_own = symbol.is_local() && image.variables.covers(span);
            variables.push(Symbol {
                span,
                name: name.into(),
                is_static: is_own && is_the_programs_static(name),
                is_told: AtomicBool::new(false),
            });
        }
    }
    variables.sort_by_key(|it| it.span);
    let mut bound = Map::default();
    for slot in image.imports.keys() {
        let target = peek::word(*slot).filter(|it| !loaded.span.contains(*it));
        bound.extend(target.map(|target| (target, *slot)));
    }
    Some(Parsed {
        image,
        variables,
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
    for Unwound { span, .. } in unwind_entries(file).unwrap_or_default() {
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
fn unwind_entries(file: &File) -> Option<Vec<Unwound>> {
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
            ranges.push(Unwound {
                span: Span::sized(function.initial_address(), function.len()),
                handlers: function.lsda().map(|it| it.pointer()).filter(|it| *it != 0),
            });
        }
    }
    ranges
        .retain(|range| !range.span.is_empty() && compiled.iter().any(|it| it.covers(range.span)));
    Some(ranges)
}

/// Each with its slot, and its symbol if it has one.
fn relocations<'a>(
    file: &'a File<'a>,
    bias: u64,
) -> impl Iterator<Item = (u64, Relocation, Option<ElfSymbol64<'a, 'a, NativeEndian>>)> {
    let symbols = file.dynamic_symbol_table();
    file.dynamic_relocations()
        .into_iter()
        .flatten()
        .map(move |(offset, relocation)| {
            let symbol = match relocation.target() {
                RelocationTarget::Symbol(index) => {
                    symbols.and_then(|it| it.symbol_by_index(index).ok())
                }
                _ => None,
            };
            (bias + offset, relocation, symbol)
        })
}

fn imports(file: &File, bias: u64) -> Map<u64, Import> {
    let mut imports = Map::default();
    for (slot, relocation, symbol) in relocations(file, bias) {
        // Only the loader writes to an import. A variable may start with such an address too.
        if let Some(symbol) = symbol.filter(|it| !it.is_definition())
            && relocation.kind() != RelocationKind::Absolute
        {
            let name = symbol.name().unwrap_or_default().to_owned();
            let is_watched = !library::is_inert(&name);
            let number = imports.len() as u32;
            imports.insert(
                slot,
                Import {
                    name,
                    number,
                    is_watched,
                },
            );
        }
    }
    imports
}

fn add_pointers(image: &mut Image, file: &File, bias: u64) {
    for (slot, _, symbol) in relocations(file, bias) {
        match symbol {
            Some(symbol) if symbol.is_definition() => image.pointers.push(bias + symbol.address()),
            _ if image.imports.contains_key(&slot) => {}
            _ => image.pointers.extend(peek::word(slot)),
        }
    }
}
