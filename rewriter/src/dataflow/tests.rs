use super::*;

use iced_x86::code_asm::*;

const ADDRESS: u64 = Image::TEST_ADDRESS;

/// What becomes of what the first instruction loads.
fn use_of(loaded: Loaded, write: impl FnOnce(&mut CodeAssembler) -> Result<(), IcedError>) -> Use {
    Image::of_one_kernel(write).use_of(ADDRESS, loaded)
}

const STACK: u64 = 0x7000;
const DATA: u64 = 0x9000;

/// Every word of it has this value.
struct Uniform(u64);

impl Memory for Uniform {
    fn read(&self, span: Span) -> Option<Vec<u8>> {
        Some(self.0.to_le_bytes()[..span.len() as usize].to_vec())
    }
}

/// The same for a thread that has `edx` and `word` for all of its memory.
fn use_with(
    (value, word): (u64, u64),
    followed: Followed,
    write: impl FnOnce(&mut CodeAssembler) -> Result<(), IcedError>,
) -> Use {
    use Register::{RBP, RDI, RDX, RSI, RSP};
    let thread = Thread {
        registers: vec![
            (RSP, STACK),
            (RBP, STACK + 64),
            (RDI, DATA),
            (RSI, DATA + 64),
            (RDX, value),
        ],
        memory: &Uniform(word),
        original_of: &|address| (address > ADDRESS).then_some(address),
    };
    Image::of_one_kernel(write).use_by(&thread, ADDRESS, followed)
}

const WHOLE: Followed = Followed::Loaded(Loaded::Whole);

#[test]
fn a_thread_is_followed_through_the_branches_that_it_takes() {
    let is_used = |value, word| {
        let found = use_with((value, word), WHOLE, |a| {
            let mut skip = a.create_label();
            a.imul_3(ecx, dword_ptr(rdi), 3)?;
            a.lea(eax, ptr(rdx * 2 - 5))?;
            a.mov(ptr(rbp - 8), eax)?;
            a.mov(r8d, ptr(rsi + 8))?;
            a.cmp(dword_ptr(rbp - 8), r8d)?;
            a.jl(skip)?;
            a.mov(ptr(rsi), ecx)?;
            a.set_label(&mut skip)
        });
        found.is_used
    };
    assert!(is_used(4, 3));
    assert!(!is_used(4, 4));
    assert!(!is_used(1, 0));
}

#[test]
fn a_conditional_move_passes_on_what_it_picks() {
    let is_used = |value| {
        let found = use_with((value, 0), WHOLE, |a| {
            a.mov(ecx, ptr(rdi))?;
            a.xor(eax, eax)?;
            a.test(edx, edx)?;
            a.cmovne(eax, ecx)?;
            a.add(dword_ptr(rsi), eax)
        });
        found.is_used
    };
    assert!(is_used(1) && !is_used(0));
}

#[test]
fn a_returned_value_is_followed_into_the_caller() {
    const LOAD_AND_RETURN: u64 = 3;
    let returning_to = |address| {
        use_with((0, address), WHOLE, |a| {
            a.mov(eax, ptr(rdi))?;
            a.ret()?;
            a.add(dword_ptr(rsi), eax)
        })
    };
    assert!(returning_to(ADDRESS + LOAD_AND_RETURN).is_used);
    assert!(!returning_to(0).is_used);
}

#[test]
fn only_the_unset_member_of_a_copied_struct_counts() {
    let using_member_at = |offset: i32| {
        use_with((0, 0), Followed::Piece(Span::sized(4, 4)), |a| {
            a.mov(rax, ptr(rdi))?;
            a.mov(ptr(rsi), rax)?;
            a.imul_3(ecx, dword_ptr(rsi + offset), 3)?;
            a.mov(ptr(rdi), ecx)
        })
    };
    assert!(using_member_at(4).is_used);
    assert!(!using_member_at(0).is_used);
    assert_eq!(using_member_at(0).copied_to, Some(DATA + 64));
}

#[test]
fn a_copy_is_no_use() {
    let found = use_of(Loaded::Whole, |a| {
        a.movups(xmm0, ptr(rdi))?;
        a.movups(ptr(rsi), xmm0)
    });
    assert!(!found.is_used && found.may_matter);
}

#[test]
fn a_stored_sum_is_a_use_even_by_way_of_a_local() {
    let found = use_of(Loaded::Whole, |a| {
        a.movsd_2(xmm0, qword_ptr(rdi))?;
        a.movsd_2(qword_ptr(rbp - 8), xmm0)?;
        a.movsd_2(xmm0, qword_ptr(rbp - 16))?;
        a.addsd(xmm0, qword_ptr(rbp - 8))?;
        a.movsd_2(qword_ptr(rsi), xmm0)
    });
    assert!(found.is_used);
}

#[test]
fn addresses_and_branches_are_uses() {
    let followed = use_of(Loaded::Whole, |a| {
        a.mov(rax, ptr(rdi))?;
        a.mov(ecx, ptr(rax))
    });
    let tested = use_of(Loaded::Whole, |a| {
        a.cmp(dword_ptr(rdi), 0)?;
        a.jne(ADDRESS)
    });
    assert!(followed.is_used && tested.is_used);
}

#[test]
fn a_result_that_one_path_drops_is_no_use() {
    let found = use_of(Loaded::Whole, |a| {
        let mut skip = a.create_label();
        a.imul_3(ecx, dword_ptr(rdi), 3)?;
        a.test(edx, edx)?;
        a.je(skip)?;
        a.mov(ptr(rsi), ecx)?;
        a.set_label(&mut skip)
    });
    assert!(!found.is_used && found.may_matter);
}

#[test]
fn a_result_that_may_be_blended_away_is_no_use() {
    let found = use_of(Loaded::Whole, |a| {
        a.vmulpd(ymm1, ymm2, ptr(rdi))?;
        a.vblendvpd(ymm1, ymm3, ymm1, ymm4)?;
        a.vmovupd(ptr(rsi), ymm1)
    });
    assert!(!found.is_used && found.is_selected);
}

#[test]
fn setting_a_bit_field_is_no_use() {
    let in_place = use_of(Loaded::Whole, |a| a.or(byte_ptr(rdi), 1));
    let merged = use_of(Loaded::Whole, |a| {
        a.mov(ecx, ptr(rdi))?;
        a.and(ecx, -8)?;
        a.add(ecx, edx)?;
        a.mov(ptr(rdi), ecx)
    });
    assert!(!in_place.is_used && !merged.is_used);
}

#[test]
fn a_comparison_that_is_kept_as_a_truth_value_is_a_use() {
    let found = use_of(Loaded::Whole, |a| {
        a.movsd_2(xmm1, qword_ptr(rdi))?;
        a.ucomisd(xmm1, xmm2)?;
        a.seta(al)?;
        a.and(al, 1)?;
        a.mov(ptr(rsi), al)
    });
    assert!(found.is_used);
}

#[test]
fn a_leftover_under_a_conversion_is_no_use() {
    let found = use_of(Loaded::Whole, |a| {
        a.movsd_2(xmm1, qword_ptr(rdi))?;
        a.cvtsi2sd(xmm1, ecx)?;
        a.movsd_2(qword_ptr(rsi), xmm1)
    });
    assert!(!found.is_used && !found.may_matter);
}

#[test]
fn part_of_a_vector_is_used_only_if_all_of_it_is() {
    let all = use_of(Loaded::Part, |a| {
        a.movupd(xmm1, ptr(rdi))?;
        a.addpd(xmm1, xmm2)?;
        a.movupd(ptr(rsi), xmm1)
    });
    let low_half = use_of(Loaded::Part, |a| {
        a.movupd(xmm1, ptr(rdi))?;
        a.addsd(xmm1, xmm2)?;
        a.movupd(ptr(rsi), xmm1)
    });
    assert!(all.is_used);
    assert!(!low_half.is_used && !low_half.may_matter);
}
