//! A loaded module's machine code, and what can be told from reading it.

pub mod discovery;
pub mod liveness;
pub mod masks;
pub mod operand;
mod origins;
pub mod program;
pub mod references;

use omplens_core::span::Span;
use rustc_hash::FxHashMap;
use std::borrow::Cow;

/// A loaded device image, executable or library. All addresses are those of the running process.
#[derive(Default)]
pub struct Image {
    /// Its executable bytes, as they were before any patch.
    pub code: Cow<'static, [u8]>,
    pub code_address: u64,
    /// In the order of their addresses.
    pub functions: Vec<Function>,
    /// What other libraries give it, by the address of the word that holds each one.
    pub imports: FxHashMap<u64, Import>,
    /// Addresses in its data that may be those of functions.
    pub pointers: Vec<u64>,
    /// Where its table of global offsets may begin. In the large code model, code makes an address
    /// by adding a constant to that.
    pub offset_tables: Vec<u64>,
    /// The data that its code can change.
    pub variables: Span,
    /// It has exception handlers, which run in the original code.
    pub catches: bool,
    /// In the order of their functions and offsets, with one for each place.
    pub local_arrays: Vec<LocalArray>,
}

/// As the debug information describes it.
pub struct LocalArray {
    /// The address of the function in whose frame it lies.
    pub function: u64,
    /// From the frame pointer.
    pub offset: i64,
    pub size: u64,
    pub name: String,
}

pub struct Function {
    pub name: String,
    pub span: Span,
    pub is_kernel: bool,
}

pub struct Import {
    pub name: String,
    /// Its position among the module's imports.
    pub number: u32,
    /// Calls of it trap.
    pub is_watched: bool,
}

impl Image {
    pub fn code_span(&self) -> Span {
        Span::sized(self.code_address, self.code.len() as u64)
    }
}

#[cfg(test)]
impl Image {
    pub(crate) const TEST_ADDRESS: u64 = 0x1000;

    pub(crate) fn of_one_kernel(
        write: impl FnOnce(&mut iced_x86::code_asm::CodeAssembler) -> Result<(), iced_x86::IcedError>,
    ) -> Self {
        let mut assembler = iced_x86::code_asm::CodeAssembler::new(u64::BITS).unwrap();
        write(&mut assembler).unwrap();
        assembler.ret().unwrap();
        let code = assembler.assemble(Self::TEST_ADDRESS).unwrap();
        Self {
            functions: vec![Function {
                name: "kernel".into(),
                span: Span::sized(Self::TEST_ADDRESS, code.len() as u64),
                is_kernel: true,
            }],
            code: code.into(),
            code_address: Self::TEST_ADDRESS,
            ..Self::default()
        }
    }
}
