//! Tells unwinders that each frame in the copy is a signal handler on top of the original
//! instruction, with no stack of its own. From there the image's own tables take over, so
//! exceptions, backtraces and a debugger's variables all work as they do without the copy.

const VERSION: u8 = 1;
/// It has augmentation data, and its frames are signal frames.
const AUGMENTATION: &[u8] = b"zS\0";
const NO_AUGMENTATION_DATA: u8 = 0;
const CODE_ALIGNMENT: u8 = 1;
const DATA_ALIGNMENT: u8 = 1;
const STACK_POINTER: u8 = 7;
const RETURN_ADDRESS: u8 = 16;

const DW_CFA_ADVANCE_LOC4: u8 = 0x04;
const DW_CFA_DEF_CFA: u8 = 0x0c;
const DW_CFA_VAL_EXPRESSION: u8 = 0x16;
const DW_OP_CONST8U: u8 = 0x0e;
const CONSTANT_EXPRESSION_SIZE: u8 = 9;

/// From `position` in the copy on, the code stands for the instruction at `original`.
pub struct Origin {
    pub position: usize,
    pub original: u64,
}

/// The last origin of each function only marks its end.
pub fn table(code_address: u64, functions: &[Vec<Origin>]) -> Vec<u8> {
    let mut table = Vec::new();
    add_entry(&mut table, &common_entry());
    for origins in functions {
        let [first, .., last] = &origins[..] else {
            continue;
        };
        let back_to_common_entry = (table.len() + size_of::<u32>()) as u32;
        let mut entry = back_to_common_entry.to_le_bytes().to_vec();
        entry.extend((code_address + first.position as u64).to_le_bytes());
        entry.extend(((last.position - first.position) as u64).to_le_bytes());
        entry.push(NO_AUGMENTATION_DATA);
        for pair in origins.windows(2) {
            entry.extend([DW_CFA_VAL_EXPRESSION, RETURN_ADDRESS]);
            entry.extend([CONSTANT_EXPRESSION_SIZE, DW_OP_CONST8U]);
            entry.extend(pair[0].original.to_le_bytes());
            entry.push(DW_CFA_ADVANCE_LOC4);
            entry.extend(((pair[1].position - pair[0].position) as u32).to_le_bytes());
        }
        add_entry(&mut table, &entry);
    }
    // An entry of length 0 ends the table.
    table.extend(0u32.to_le_bytes());
    table
}

fn common_entry() -> Vec<u8> {
    let mut entry = 0u32.to_le_bytes().to_vec();
    entry.push(VERSION);
    entry.extend(AUGMENTATION);
    entry.extend([CODE_ALIGNMENT, DATA_ALIGNMENT, RETURN_ADDRESS]);
    entry.push(NO_AUGMENTATION_DATA);
    entry.extend([DW_CFA_DEF_CFA, STACK_POINTER, 0]);
    entry
}

/// With its length in front, and padded with instructions that do nothing, which are zeros.
fn add_entry(table: &mut Vec<u8>, entry: &[u8]) {
    let end = (table.len() + size_of::<u32>() + entry.len()).next_multiple_of(size_of::<u64>());
    let length = end - table.len() - size_of::<u32>();
    table.extend((length as u32).to_le_bytes());
    table.extend(entry);
    table.resize(end, 0);
}
