//! Tells unwinders that each frame in the copy is a signal handler on top of the original
//! instruction, with no stack of its own. From there the image's own tables take over, so
//! exceptions, backtraces and a debugger's variables all work as they do without the copy.

use gimli::write::CallFrameInstruction::{Cfa, ValExpression};
use gimli::write::{
    Address, CommonInformationEntry, EhFrame, EndianVec, Expression, FrameDescriptionEntry,
    FrameTable,
};
use gimli::{Encoding, Format, LittleEndian, X86_64};

const ENCODING: Encoding = Encoding {
    address_size: size_of::<u64>() as u8,
    format: Format::Dwarf32,
    version: 1,
};
/// An entry of length 0 ends a table.
const END: [u8; 4] = [0; 4];

/// From `position` in the copy on, the code stands for the instruction at `original`.
pub struct Origin {
    pub position: usize,
    pub original: u64,
}

/// The last origin of each function only marks its end.
pub fn table(code_address: u64, functions: &[Vec<Origin>]) -> Vec<u8> {
    let mut entries = Vec::new();
    for origins in functions {
        let Some((end, stretches @ [first, ..])) = origins.split_last() else {
            continue;
        };
        let begin = Address::Constant(code_address + first.position as u64);
        let mut entry = FrameDescriptionEntry::new(begin, (end.position - first.position) as u32);
        for origin in stretches {
            let mut original = Expression::new();
            original.op_constu(origin.original);
            let offset = (origin.position - first.position) as u32;
            entry.add_instruction(offset, ValExpression(X86_64::RA, original));
        }
        entries.push(entry);
    }
    of_signal_frames(entries)
}

pub fn of_signal_frames(entries: Vec<FrameDescriptionEntry>) -> Vec<u8> {
    let mut common = CommonInformationEntry::new(ENCODING, 1, 1, X86_64::RA);
    common.signal_trampoline = true;
    common.add_instruction(Cfa(X86_64::RSP, 0));
    let mut table = FrameTable::default();
    let common = table.add_cie(common);
    for entry in entries {
        table.add_fde(common, entry);
    }
    let mut section = EhFrame(EndianVec::new(LittleEndian));
    table
        .write_eh_frame(&mut section)
        .expect("every address is a constant");
    [section.0.slice(), &END].concat()
}
