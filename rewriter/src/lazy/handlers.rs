//! Finds a function's exception handlers in its language-specific data area, which GCC and clang
//! write alike.

use gimli::{DwEhPe, EndianSlice, LittleEndian, Reader, constants};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// The landing pads' distances from the function's start. `None` for a form that is not known.
pub fn landing_pads(area: &[u8]) -> Option<Vec<u64>> {
    let mut area = Bytes::new(area, LittleEndian);
    if encoding(&mut area)? != constants::DW_EH_PE_omit {
        // They count from another address, as with -fbasic-block-sections.
        return None;
    }
    if encoding(&mut area)? != constants::DW_EH_PE_omit {
        let _types = area.read_uleb128().ok()?;
    }
    let form = encoding(&mut area)?;
    let length = area.read_uleb128().ok()?;
    let mut calls = area.split(length as usize).ok()?;
    let mut pads = Vec::new();
    while !calls.is_empty() {
        let _start = number(&mut calls, form)?;
        let _length = number(&mut calls, form)?;
        let pad = number(&mut calls, form)?;
        let _action = calls.read_uleb128().ok()?;
        if pad != 0 {
            pads.push(pad);
        }
    }
    Some(pads)
}

fn encoding(bytes: &mut Bytes) -> Option<DwEhPe> {
    bytes.read_u8().ok().map(DwEhPe)
}

fn number(bytes: &mut Bytes, form: DwEhPe) -> Option<u64> {
    match form {
        constants::DW_EH_PE_uleb128 => bytes.read_uleb128().ok(),
        constants::DW_EH_PE_udata4 => bytes.read_u32().ok().map(u64::from),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_without_a_handler_has_no_pad() {
        let area = [0xff, 0x9b, 0x15, 0x01, 9, 4, 5, 0x90, 0x01, 1, 20, 5, 0, 0];
        assert_eq!(landing_pads(&area), Some(vec![0x90]));
        assert_eq!(landing_pads(&area[..8]), None);
    }
}
