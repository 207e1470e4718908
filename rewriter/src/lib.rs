//! Everything that `--sanitize` knows about an instruction set, which today is x86-64 alone.
//!
//! [`rewrite`] copies an image's functions with a check before each access. A check that finds
//! nothing unusual updates the bytes' marks by itself. Any other traps into a [`Handler`], which
//! sees the instruction as an [`Event`]. The crate is internal to omplens.

mod assembler;
mod checks;
mod computed;
mod data;
mod discovery;
mod effects;
mod fate;
mod liveness;
mod masked;
mod patch;
mod plan;
mod program;
mod references;
mod site;
mod translate;
#[allow(unsafe_code)]
mod trap;
mod unwind;
mod width;

pub use data::Controls;
pub use effects::Event;
pub use fate::{Fate, Loaded};
pub use patch::Patch;
pub use references::Reference;
pub use site::Site;
pub use translate::{Rewritten, rewrite};
pub use trap::{Allowance, Handler, Trap, is_supported};

use omplens_core::span::Span;
use rustc_hash::FxHashMap;

/// An arena of device blocks has this many address bits, and is aligned to twice its size.
pub const ARENA_BITS: u32 = 41;
/// From a byte in an arena to its mark. The odd part keeps the two apart in the processor's caches.
pub const TO_MARK: u64 = (1 << ARENA_BITS) + MARK_SKEW;
const MARK_SKEW: u64 = 0x840;
/// The most bytes that a check looks at by itself. So many marks may be read past a range's end.
pub const WIDEST_ACCESS: u64 = 64;

/// A loaded device image. All addresses are those of the running process.
#[derive(Default)]
pub struct Image {
    /// Its executable bytes, as they were before any patch.
    pub code: Vec<u8>,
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
    /// The data that kernels can change.
    pub variables: Span,
    /// It has exception handlers, which run in the original code.
    pub catches: bool,
}

pub struct Function {
    pub name: String,
    pub span: Span,
    pub is_kernel: bool,
}

pub struct Import {
    pub name: String,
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
    const TEST_ADDRESS: u64 = 0x1000;

    fn of_one_kernel(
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
            code,
            code_address: Self::TEST_ADDRESS,
            ..Self::default()
        }
    }
}
