//! What a binary's symbol table says about its functions and variables.

use crate::input::elf::Elf;
use crate::input::names::demangled;
use object::{Object, ObjectSymbol, SymbolKind, SymbolMap, SymbolMapName};
use omplens_core::offload_entry::KERNEL_PREFIX;
use std::collections::{BTreeMap, HashMap, HashSet};

pub type Symbols = SymbolMap<SymbolMapName<'static>>;

pub fn of_kind(elf: &Elf, kind: SymbolKind) -> Symbols {
    let mut symbols = Vec::new();
    for symbol in elf.file.symbols().chain(elf.file.dynamic_symbols()) {
        if symbol.kind() == kind
            && symbol.size() > 0
            && let Ok(name) = symbol.name()
        {
            symbols.push(SymbolMapName::new(symbol.address(), symbol.size(), name));
        }
    }
    SymbolMap::new(symbols)
}

pub fn kernels(functions: &Symbols) -> HashMap<&'static str, u64> {
    let all = functions.symbols().iter();
    let kernels = all.filter(|it| it.name().starts_with(KERNEL_PREFIX));
    kernels.map(|it| (it.name(), it.address())).collect()
}

/// Their names are as the source spells them, without modules and namespaces.
#[derive(Default)]
pub struct Variables {
    pub names: HashSet<String>,
    /// By address.
    pub of_fortran: BTreeMap<u64, String>,
}

impl Variables {
    pub fn new(elf: &Elf) -> Self {
        let mut variables = Self::default();
        for symbol in of_kind(elf, SymbolKind::Data).symbols() {
            let qualified = demangled(symbol.name());
            let name = qualified.rsplit("::").next().unwrap_or_default();
            if is_fortran_variable(symbol.name(), name) {
                variables.of_fortran.insert(symbol.address(), name.into());
            }
            variables.names.insert(name.into());
        }
        variables
    }
}

/// flang's own tables have other letters in front of their names.
fn is_fortran_variable(symbol: &str, name: &str) -> bool {
    let scope = symbol.strip_suffix(name);
    scope.is_some_and(|scope| scope.starts_with("_Q") && scope.ends_with('E'))
}
