use super::*;

use iced_x86::code_asm::*;

const ADDRESS: u64 = Image::TEST_ADDRESS;

/// What becomes of what the first instruction loads.
fn use_of(loaded: Loaded, write: impl FnOnce(&mut CodeAssembler) -> Result<(), IcedError>) -> Use {
    let image = Image::of_one_kernel(write);
    follow(&image, &image.decoder_at(ADDRESS).decode(), loaded)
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
