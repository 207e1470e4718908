use super::*;
use iced_x86::code_asm::*;

fn sites(write: impl FnOnce(&mut CodeAssembler) -> Result<(), IcedError>) -> usize {
    let rewritten = with_kernel_checks(&Image::of_one_kernel(write));
    // One is the kernel's entry.
    rewritten.sites.len() - 1
}

#[test]
fn every_form_of_address_and_width_gets_a_check() {
    let count = sites(|a| {
        a.mov(al, ptr(r13))?;
        a.mov(word_ptr(rax * 8 + 16), 1)?;
        a.mov(eax, ptr(8))?;
        a.fld(tword_ptr(r12 + r11 * 2 - 0x1234_5678))?;
        a.vmovups(ptr(rdi), zmm20)?;
        a.fxsave(ptr(rsi))?;
        a.call(qword_ptr(rbx))
    });
    // The call is checked as a read and as a branch.
    assert_eq!(count, 8);
}

#[test]
fn locals_and_mere_addresses_get_none() {
    let count = sites(|a| {
        a.push(rbp)?;
        a.mov(rbp, rsp)?;
        a.mov(ptr(rbp - 8), rax)?;
        a.mov(rax, ptr(rsp + rcx * 8))?;
        a.lea(rax, ptr(rdi + 8))?;
        a.prefetcht0(ptr(rdi))?;
        a.pop(rbp)
    });
    assert_eq!(count, 0);
}

#[test]
fn a_read_and_a_write_share_a_check_unless_the_address_changes() {
    let update = |step: i32| {
        sites(|a| {
            a.mov(eax, ptr(rdi))?;
            a.add(if step == 0 { rsi } else { rdi }, step)?;
            a.mov(ptr(rdi), eax)
        })
    };
    assert_eq!(update(0), 1);
    assert_eq!(update(4), 2);
}

#[test]
fn any_lane_of_its_mask_makes_a_broadcast_read() {
    let bits = |position, elements, write: fn(&mut CodeAssembler) -> Result<(), IcedError>| {
        let instruction = Image::of_one_kernel(write).instruction_at(Image::TEST_ADDRESS);
        masks::selecting_bits(&instruction, position, elements)
    };
    assert_eq!(
        bits(0, 1, |a| a.vaddpd(zmm0.k1(), zmm1, qword_bcst(rdi))),
        0xff
    );
    assert_eq!(bits(0, 1, |a| a.vbroadcastss(ymm0.k1(), ptr(rdi))), 0xff);
    assert_eq!(bits(1, 2, |a| a.vbroadcastf64x2(zmm0.k1(), ptr(rdi))), 0xaa);
    assert_eq!(bits(3, 8, |a| a.vaddpd(zmm0.k1(), zmm1, ptr(rdi))), 0x08);
}

#[test]
fn each_element_under_a_mask_is_a_site() {
    assert_eq!(sites(|a| a.vmovdqu8(ptr(rdi).k1(), zmm0)), 64);
    assert_eq!(sites(|a| a.vmaskmovpd(ymm0, ymm1, ptr(rdi))), 4);
    assert_eq!(
        sites(|a| a.vgatherqps_3(xmm0, ptr(rdi + ymm1 * 4), xmm2)),
        4
    );
    assert_eq!(sites(|a| a.vscatterdpd(ptr(rdi + ymm17 * 8).k1(), zmm2)), 8);
}
