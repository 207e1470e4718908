//! Makes the checked copy of an image.

use crate::assembler::{self, Assembler, Label, Target};
use crate::checks::{AccessCheck, Emitter};
use crate::computed::BranchCheck;
use crate::data::{self, Controls};
use crate::patch::{Patch, Room};
use crate::plan::{self, Check};
use crate::program::{self, Decoded, Destination, Program};
use crate::site::{Kind, Site};
use crate::unwind::{self, Origin};
use crate::{Image, masked};
use iced_x86::{Instruction, OpKind};
use omplens_core::span::Span;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::atomic::AtomicU64;

/// Code that has yet to be given its address.
pub struct Rewritten {
    pub sites: Vec<Site>,
    code: Assembler,
    original: Span,
    /// The copy of each original instruction, by its address.
    copies: FxHashMap<u64, Label>,
    entries: Vec<Redirection>,
    /// For each function, what its stretches of new code stand for.
    origins: Vec<Vec<Origin>>,
}

struct Redirection {
    from: Room,
    to: Label,
}

pub fn rewrite(image: &Image) -> Rewritten {
    let program = Program::reachable(image);
    let mut translator = Translator {
        image,
        program: &program,
        out: Emitter::new(),
        sites: Vec::new(),
        copies: FxHashMap::default(),
        entries: Vec::new(),
        unpatched: FxHashSet::default(),
        origins: Vec::new(),
        postponed: Vec::new(),
    };
    for instruction in program.functions.iter().flat_map(|it| &it.instructions) {
        let label = translator.out.code.label();
        translator.copies.insert(instruction.ip(), label);
    }
    for decoded in &program.functions {
        let has_room = Room::find(image, &program, decoded.function).is_some();
        if !has_room && !decoded.needs_no_check(image) {
            translator.unpatched.insert(decoded.function.span.begin);
        }
    }
    let origins = program.functions.iter().map(|it| translator.function(it));
    Rewritten {
        origins: origins.collect(),
        sites: translator.sites,
        code: translator.out.code,
        original: image.code_span(),
        copies: translator.copies,
        entries: translator.entries,
    }
}

impl Rewritten {
    pub fn code_size(&self) -> usize {
        self.code.position()
    }

    pub fn control_words(&self) -> usize {
        data::word_count(self.sites.len())
    }

    /// One for each byte of the original code.
    pub fn distance_count(&self) -> usize {
        self.original.len() as usize
    }

    /// Fills in memory that is zero so far. `None` if it is too far from the image.
    pub fn link(
        &self,
        code: &mut [u8],
        distances: &mut [i32],
        words: &'static [AtomicU64],
    ) -> Option<Controls> {
        let places = assembler::Places {
            words: words.as_ptr() as u64,
            distances: distances.as_ptr() as u64,
        };
        let address = self.code.link(code, places)?;
        for (original, copy) in &self.copies {
            let distance = assembler::distance(*original, self.address_of(*copy, address))?;
            distances[(original - self.original.begin) as usize] = distance;
        }
        Some(Controls::new(words, self.original.begin))
    }

    /// For code that has been linked at `address`.
    pub fn patches(&self, address: u64) -> Option<Vec<Patch>> {
        let patch = |it: &Redirection| it.from.patch(self.address_of(it.to, address));
        self.entries.iter().map(patch).collect()
    }

    /// An `.eh_frame` section for code that has been linked at `address`.
    pub fn unwind_table(&self, address: u64) -> Vec<u8> {
        unwind::table(address, &self.origins)
    }

    fn address_of(&self, label: Label, code_address: u64) -> u64 {
        code_address + self.code.position_of(label) as u64
    }
}

enum Postponed {
    Access(AccessCheck),
    Branch(BranchCheck),
}

struct Translator<'a> {
    image: &'a Image,
    program: &'a Program<'a>,
    out: Emitter,
    sites: Vec<Site>,
    copies: FxHashMap<u64, Label>,
    entries: Vec<Redirection>,
    /// The functions that have a copy, to which a call from outside the image does not lead.
    unpatched: FxHashSet<u64>,
    /// Of the current function.
    origins: Vec<Origin>,
    /// The rarely run parts of its checks.
    postponed: Vec<Postponed>,
}

impl Translator<'_> {
    fn function(&mut self, decoded: &Decoded) -> Vec<Origin> {
        let function = decoded.function;
        let entry = self.out.code.label();
        self.out.code.place(entry);
        self.stand_for(function.span.begin);
        if function.is_kernel {
            let site = self.site(&decoded.instructions[0], Kind::KernelEntry);
            self.out.trap(site);
        }

        let checks = plan::checks(self.image, self.program, decoded);
        for (instruction, check) in decoded.instructions.iter().zip(checks) {
            self.out.code.place(self.copies[&instruction.ip()]);
            self.stand_for(instruction.ip());
            if let Some(check) = check {
                self.check(instruction, check);
            }
            if program::is_branch(instruction) {
                self.branch(instruction);
            } else {
                self.note_taken_address(instruction);
                self.copy(instruction);
            }
        }
        self.out.code.jump(self.target(function.span.end));
        self.finish_checks();

        if let Some(from) = Room::find(self.image, self.program, function) {
            self.entries.push(Redirection { from, to: entry });
        }
        self.stand_for(function.span.end);
        std::mem::take(&mut self.origins)
    }

    fn check(&mut self, instruction: &Instruction, check: Check) {
        match check {
            Check::Inline { operand, scratch } => {
                let site = self.site(instruction, Kind::Plain(operand));
                let check = self.out.access(site, operand, scratch);
                self.postponed.push(Postponed::Access(check));
            }
            Check::Masked { operand, scratch } => {
                let first_site = self.sites.len();
                let elements = masked::elements(instruction, &operand);
                for element in &elements {
                    self.site(instruction, Kind::Plain(*element));
                }
                for check in self
                    .out
                    .masked_access(first_site, instruction, &elements, scratch)
                {
                    self.postponed.push(Postponed::Access(check));
                }
            }
            Check::Trap(kind) => {
                let site = self.site(instruction, kind);
                self.out.trap(site);
            }
        }
    }

    /// A library may call the address, and then no check of ours comes first.
    fn note_taken_address(&mut self, instruction: &Instruction) {
        for address in self.image.addresses_in(instruction) {
            let is_refused = self
                .program
                .refused
                .iter()
                .any(|it| it.span.begin == address);
            if is_refused || self.unpatched.contains(&address) {
                let site = self.site(instruction, Kind::Unchecked(address));
                self.out.trap(site);
            }
        }
    }

    fn finish_checks(&mut self) {
        for check in std::mem::take(&mut self.postponed) {
            let site = match &check {
                Postponed::Access(check) => check.site,
                Postponed::Branch(check) => check.site,
            };
            self.stand_for(self.sites[site].address());
            match check {
                Postponed::Access(check) => self.out.rest_of_access(&check),
                Postponed::Branch(check) => self.out.rest_of_branch(&check),
            }
        }
    }

    fn branch(&mut self, branch: &Instruction) {
        match self.image.destination(branch) {
            Destination::Import { slot, import } if import.is_watched => {
                self.trapping_branch(branch, Kind::Import { slot })
            }
            Destination::Code(address) if self.lacks_a_copy(address) => {
                self.trapping_branch(branch, Kind::Unchecked(address))
            }
            Destination::Import { .. } | Destination::Code(_) => self.known_branch(branch),
            Destination::Computed => {
                let site = self.site(branch, Kind::Computed);
                let check = self
                    .out
                    .computed_branch(site, branch, self.image.code.len());
                self.postponed.push(Postponed::Branch(check));
            }
        }
    }

    /// What lies in no function is a stub of the linker's, which leads to a patched entry.
    fn lacks_a_copy(&self, address: u64) -> bool {
        !self.copies.contains_key(&address) && self.image.function_at(address).is_some()
    }

    fn trapping_branch(&mut self, branch: &Instruction, kind: Kind) {
        let not_taken = self.out.code.label();
        if branch.is_jcc_short_or_near() {
            let mut opposite = *branch;
            opposite.negate_condition_code();
            self.out.code.jump_if(opposite.condition_code(), not_taken);
        }
        let site = self.site(branch, kind);
        self.out.trap(site);
        self.known_branch(branch);
        self.out.code.place(not_taken);
    }

    fn known_branch(&mut self, branch: &Instruction) {
        if branch.op0_kind() != OpKind::NearBranch64 {
            self.copy(branch);
            return;
        }
        let target = self.target(branch.near_branch_target());
        if branch.is_call_near() {
            self.out.code.call(target);
        } else if branch.is_jcc_short_or_near() {
            self.out.code.jump_if(branch.condition_code(), target);
        } else {
            self.out.code.jump(target);
        }
    }

    fn copy(&mut self, instruction: &Instruction) {
        let start = self.out.code.position();
        let bytes = &self.image.bytes_from(instruction.ip())[..instruction.len()];
        self.out.code.add_bytes(bytes);
        if instruction.is_ip_rel_memory_operand() {
            let mut decoder = self.image.decoder_at(instruction.ip());
            let decoded = decoder.decode();
            let offset = decoder.get_constant_offsets(&decoded).displacement_offset();
            let target = Target::Address(instruction.ip_rel_memory_address());
            self.out.code.refer(start + offset, target);
        }
    }

    fn target(&self, original: u64) -> Target {
        match self.copies.get(&original) {
            Some(copy) => Target::Label(*copy),
            None => Target::Address(original),
        }
    }

    fn site(&mut self, instruction: &Instruction, kind: Kind) -> usize {
        let number = self.sites.len();
        self.sites.push(Site {
            number,
            instruction: *instruction,
            kind,
        });
        number
    }

    /// The code from here on stands for an original instruction.
    fn stand_for(&mut self, original: u64) {
        self.origins.push(Origin {
            position: self.out.code.position(),
            original,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use iced_x86::code_asm::*;

    fn sites(write: impl FnOnce(&mut CodeAssembler) -> Result<(), IcedError>) -> usize {
        let rewritten = rewrite(&Image::of_one_kernel(write));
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
    fn each_element_under_a_mask_is_a_site() {
        assert_eq!(sites(|a| a.vmovdqu8(ptr(rdi).k1(), zmm0)), 64);
        assert_eq!(sites(|a| a.vmaskmovpd(ymm0, ymm1, ptr(rdi))), 4);
        assert_eq!(
            sites(|a| a.vgatherqps_3(xmm0, ptr(rdi + ymm1 * 4), xmm2)),
            4
        );
        assert_eq!(sites(|a| a.vscatterdpd(ptr(rdi + ymm17 * 8).k1(), zmm2)), 8);
    }
}
