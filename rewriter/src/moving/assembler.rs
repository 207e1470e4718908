//! Collects machine code whose own address is not known yet.

use crate::image::Image;
use iced_x86::{ConditionCode, Encoder, IcedError, Instruction, MemoryOperand, Register};

const CALL: [u8; 1] = [0xe8];
pub const JUMP: [u8; 1] = [0xe9];
/// The second byte takes the condition's number.
const JUMP_IF: [u8; 2] = [0x0f, 0x80];
const DISTANCE_SIZE: usize = size_of::<i32>();

#[derive(Clone, Copy)]
pub struct Label(usize);

#[derive(Clone, Copy)]
pub enum Target {
    Label(Label),
    Address(u64),
    /// An offset in the control words.
    Word(usize),
    /// The table of distances from the original code to its copy.
    Distances,
}

/// The addresses of the data that goes with the code.
#[derive(Clone, Copy)]
pub struct Places {
    pub words: u64,
    pub distances: u64,
}

impl From<Label> for Target {
    fn from(label: Label) -> Self {
        Self::Label(label)
    }
}

/// A 32-bit distance from the end of an instruction.
struct Fixup {
    at: usize,
    instruction_end: usize,
    target: Target,
}

pub struct Assembler {
    bytes: Vec<u8>,
    labels: Vec<usize>,
    fixups: Vec<Fixup>,
    encoder: Encoder,
}

/// The operand to give [`Assembler::add_relative`].
pub fn relative() -> MemoryOperand {
    MemoryOperand::with_base_displ(Register::RIP, 0)
}

impl Assembler {
    pub fn new() -> Self {
        Self {
            bytes: Vec::new(),
            labels: Vec::new(),
            fixups: Vec::new(),
            encoder: Encoder::new(u64::BITS),
        }
    }

    pub fn position(&self) -> usize {
        self.bytes.len()
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    pub fn place(&mut self, label: Label) {
        self.labels[label.0] = self.position();
    }

    pub fn position_of(&self, label: Label) -> usize {
        self.labels[label.0]
    }

    pub fn add(&mut self, instruction: Result<Instruction, IcedError>) {
        self.encoder.set_buffer(std::mem::take(&mut self.bytes));
        instruction
            .and_then(|instruction| self.encoder.encode(&instruction, 0))
            .expect("checks are made of valid instructions");
        self.bytes = self.encoder.take_buffer();
    }

    /// For an instruction with the operand [`relative`].
    pub fn add_relative(&mut self, instruction: Result<Instruction, IcedError>, target: Target) {
        let start = self.position();
        self.add(instruction);
        let offset = self.encoder.get_constant_offsets().displacement_offset();
        self.refer(start + offset, target);
    }

    pub fn add_bytes(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// An instruction of an image that is no direct branch.
    pub fn copy(&mut self, image: &Image, instruction: &Instruction) {
        let start = self.position();
        self.add_bytes(&image.bytes_from(instruction.ip())[..instruction.len()]);
        if instruction.is_ip_rel_memory_operand() {
            let mut decoder = image.decoder_at(instruction.ip());
            let decoded = decoder.decode();
            let offset = decoder.get_constant_offsets(&decoded).displacement_offset();
            self.refer(
                start + offset,
                Target::Address(instruction.ip_rel_memory_address()),
            );
        }
    }

    /// Makes the distance at a position in the latest instruction lead to `target`.
    pub fn refer(&mut self, at: usize, target: Target) {
        self.fixups.push(Fixup {
            at,
            instruction_end: self.position(),
            target,
        });
    }

    /// A direct call or jump like `original`, to another target.
    pub fn branch_like(&mut self, original: &Instruction, target: Target) {
        if original.is_call_near() {
            self.call(target);
        } else if original.is_jcc_short_or_near() {
            self.jump_if(original.condition_code(), target);
        } else {
            self.jump(target);
        }
    }

    pub fn call(&mut self, target: impl Into<Target>) {
        self.branch(&CALL, target.into());
    }

    pub fn jump(&mut self, target: impl Into<Target>) {
        self.branch(&JUMP, target.into());
    }

    pub fn jump_if(&mut self, condition: ConditionCode, target: impl Into<Target>) {
        let mut opcode = JUMP_IF;
        opcode[1] += condition as u8 - ConditionCode::o as u8;
        self.branch(&opcode, target.into());
    }

    fn branch(&mut self, opcode: &[u8], target: Target) {
        self.add_bytes(opcode);
        self.add_bytes(&[0; DISTANCE_SIZE]);
        self.refer(self.position() - DISTANCE_SIZE, target);
    }

    /// The code as it must be at an address. `None` if a target is out of reach.
    pub fn linked(&self, code_address: u64, places: Places) -> Option<Vec<u8>> {
        let mut out = self.bytes.clone();
        for fixup in &self.fixups {
            let target = match fixup.target {
                Target::Label(label) => code_address + self.position_of(label) as u64,
                Target::Address(address) => address,
                Target::Word(offset) => places.words + offset as u64,
                Target::Distances => places.distances,
            };
            let distance = distance(code_address + fixup.instruction_end as u64, target)?;
            out[fixup.at..][..DISTANCE_SIZE].copy_from_slice(&distance.to_le_bytes());
        }
        Some(out)
    }
}

pub fn distance(from: u64, to: u64) -> Option<i32> {
    i32::try_from(to.wrapping_sub(from) as i64).ok()
}
