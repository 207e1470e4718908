//! The code that is being written, with the sites at which it can trap.

use super::assembler::{Assembler, Target, relative};
use super::spill::Registers;
use super::unwind::Origin;
use crate::image::operand::Operand;
use crate::trap::{self, Handler, Kind, Offsets, Site};
use iced_x86::Register::{self, FS, RSP};
use iced_x86::{Code, IcedError, Instruction, MemoryOperand, UsedMemory};

pub const ADDRESS_SIZE: u32 = 8;
/// As the size of a displacement, this lets the encoder choose.
const SHORTEST_FORM: u32 = 1;

/// The first of the words that go with the code. The checks' own follow.
#[derive(Clone, Copy)]
pub enum Word {
    Handler,
    TrapEntry,
    GlanceEntry,
    CodeAddress,
}

pub const OWN_WORDS: usize = Word::CodeAddress as usize + 1;

impl From<Word> for Target {
    fn from(word: Word) -> Self {
        Self::Word(word as usize * size_of::<u64>())
    }
}

pub struct Output {
    pub code: Assembler,
    pub thread: Offsets,
    pub(super) sites: Vec<Site>,
    /// Of the current function.
    pub(super) origins: Vec<Origin>,
}

impl Output {
    pub(super) fn new() -> Self {
        Self {
            code: Assembler::new(),
            thread: Offsets::of_this_library(),
            sites: Vec::new(),
            origins: Vec::new(),
        }
    }

    /// Gives the new site's number.
    pub fn site(&mut self, instruction: &Instruction, kind: Kind) -> usize {
        let number = self.sites.len();
        self.sites.push(Site {
            number,
            instruction: *instruction,
            kind,
            scratch: [Register::None; 2],
        });
        number
    }

    /// A site's check has these in use when it traps.
    pub fn note_scratch(&mut self, site: usize, scratch: Registers) {
        self.sites[site].scratch = [scratch.address, scratch.value];
    }

    /// Calls the handler, and keeps every register and flag.
    pub fn trap(&mut self, site: usize) {
        // Before a call of a library, the handler may be content with a glance.
        let entry = match self.sites[site].kind {
            Kind::Import { .. } => Word::GlanceEntry,
            _ => Word::TrapEntry,
        };
        self.skip_red_zone();
        let push = Instruction::with1(Code::Push_rm64, relative());
        self.code.add_relative(push, Word::Handler.into());
        self.call_handler(site, entry);
    }

    /// The same for another handler than the module's, at the cost of a register.
    pub fn trap_into(&mut self, handler: &'static &'static dyn Handler, scratch: Register) {
        self.skip_red_zone();
        self.add(Instruction::with2(
            Code::Mov_r64_imm64,
            scratch,
            std::ptr::from_ref(handler) as u64,
        ));
        self.add(Instruction::with1(Code::Push_r64, scratch));
        self.call_handler(0, Word::TrapEntry);
    }

    fn skip_red_zone(&mut self) {
        let below = MemoryOperand::with_base_displ(RSP, -trap::RED_ZONE);
        self.add(Instruction::with2(Code::Lea_r64_m, RSP, below));
    }

    fn call_handler(&mut self, site: usize, entry: Word) {
        self.add(Instruction::with1(Code::Pushq_imm32, site as i32));
        let call = Instruction::with1(Code::Call_rm64, relative());
        self.code.add_relative(call, entry.into());
    }

    /// The same for a site of its own. Before a conditional jump, it traps only if that is taken.
    pub fn trap_before(&mut self, instruction: &Instruction, kind: Kind) {
        let passed = self.code.label();
        if instruction.is_jcc_short_or_near() {
            let mut opposite = *instruction;
            opposite.negate_condition_code();
            self.code.jump_if(opposite.condition_code(), passed);
        }
        let site = self.site(instruction, kind);
        self.trap(site);
        self.code.place(passed);
    }

    /// The code from here on stands for an original instruction.
    pub fn stand_for(&mut self, original: u64) {
        self.origins.push(Origin {
            position: self.code.position(),
            original,
        });
    }

    pub fn stand_for_site(&mut self, site: usize) {
        self.stand_for(self.sites[site].address());
    }

    pub fn load_address(&mut self, register: Register, operand: &Operand) {
        let memory = &operand.memory;
        let mut index = memory.index();
        if index.is_vector_register() {
            let size = memory.vsib_size() as usize;
            let place = own(self.thread.indices + (operand.position * size) as i64);
            let code = if size == size_of::<u64>() {
                Code::Mov_r64_rm64
            } else {
                Code::Movsxd_r64_rm32
            };
            self.add(Instruction::with2(code, register, place));
            index = register;
        }
        self.add(address_of(register, memory, index, 0));
    }

    pub fn with_word(&mut self, code: Code, register: Register, word: Target) {
        let instruction = Instruction::with2(code, register, relative());
        self.code.add_relative(instruction, word);
    }

    pub fn add(&mut self, instruction: Result<Instruction, IcedError>) {
        self.code.add(instruction);
    }
}

/// The instruction that puts an operand's address, plus `shift`, in a register.
pub fn address_of(
    register: Register,
    memory: &UsedMemory,
    index: Register,
    shift: i64,
) -> Result<Instruction, IcedError> {
    let displacement = memory.displacement().wrapping_add_signed(shift);
    if memory.base() == Register::None && index == Register::None {
        return Instruction::with2(Code::Mov_r64_imm64, register, displacement);
    }
    let sum = MemoryOperand::with_base_index_scale_displ_size(
        memory.base(),
        index,
        memory.scale(),
        displacement as i64,
        SHORTEST_FORM,
    );
    Instruction::with2(Code::Lea_r64_m, register, sum)
}

/// A word of the thread's own memory.
pub fn own(offset: i64) -> MemoryOperand {
    let mut operand = MemoryOperand::with_displ(offset as u64, ADDRESS_SIZE);
    operand.segment_prefix = FS;
    operand
}
