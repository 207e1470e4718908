//! Decodes the functions that kernels can reach.

use super::operand::Classifier;
use super::{Function, Image, Import, masks};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, BTreeSet};

/// Where a call or jump leads, as far as the instruction says.
#[derive(Clone, Copy)]
pub enum Destination<'a> {
    Code(u64),
    Import { slot: u64, import: &'a Import },
    Computed,
}

pub struct Decoded<'a> {
    pub function: &'a Function,
    pub instructions: Vec<Instruction>,
}

/// By their names.
pub struct Reached<'a> {
    pub functions: Vec<&'a str>,
    pub imports: BTreeSet<&'a str>,
}

pub struct Program<'a> {
    /// By address.
    pub functions: Vec<Decoded<'a>>,
    /// The functions with an instruction that cannot be moved or checked.
    pub refused: Vec<&'a Function>,
    /// The addresses that direct calls and jumps lead to.
    pub branch_targets: FxHashSet<u64>,
}

impl Image {
    pub(crate) fn bytes_from(&self, address: u64) -> &[u8] {
        let offset = address.wrapping_sub(self.code_address) as usize;
        self.code.get(offset..).unwrap_or_default()
    }

    pub(crate) fn decoder_at(&self, address: u64) -> Decoder<'_> {
        let bytes = self.bytes_from(address);
        Decoder::with_ip(u64::BITS, bytes, address, DecoderOptions::NONE)
    }

    pub(crate) fn instruction_at(&self, address: u64) -> Instruction {
        self.decoder_at(address).decode()
    }

    /// Whether it lies in a function, and is not its entry.
    pub(crate) fn is_inside_function(&self, address: u64) -> bool {
        self.function_at(address)
            .is_some_and(|it| it.span.begin != address)
    }

    /// Whether a function neither touches memory that could need a check, nor leads elsewhere.
    pub fn needs_no_check(&self, function: &Function) -> bool {
        Decoded::new(self, function).needs_no_check(self)
    }

    /// The addresses that an instruction names. For a 64-bit constant they are only guesses.
    pub(crate) fn addresses_in(&self, instruction: &Instruction) -> Vec<u64> {
        if instruction.op0_kind() == OpKind::NearBranch64 {
            vec![instruction.near_branch_target()]
        } else if instruction.is_ip_rel_memory_operand() {
            vec![instruction.ip_rel_memory_address()]
        } else if instruction.op1_kind() == OpKind::Immediate64 {
            let sum = |table: &u64| table.wrapping_add(instruction.immediate64());
            self.offset_tables.iter().map(sum).collect()
        } else {
            Vec::new()
        }
    }

    /// What a function can call, itself or through others.
    pub fn reached_from(&self, address: u64) -> Reached<'_> {
        let is_computed_call = |it: &Instruction| {
            it.is_call_near_indirect() && matches!(self.destination(it), Destination::Computed)
        };
        let mut found = reach(self, vec![address]);
        if found
            .iter()
            .flat_map(|it| &it.instructions)
            .any(is_computed_call)
        {
            found = reach(self, [&self.pointers[..], &[address]].concat());
        }
        let instructions = found.iter().flat_map(|it| &it.instructions);
        let addresses = instructions.flat_map(|it| self.addresses_in(it));
        let imports =
            addresses.filter_map(|it| self.imports.get(&it).or_else(|| self.import_of_stub(it)));
        Reached {
            functions: found.iter().map(|it| it.function.name.as_str()).collect(),
            imports: imports.map(|it| it.name.as_str()).collect(),
        }
    }

    /// How many bytes the instruction at an address loads, unless it is a call or a string instruction.
    pub fn size_loaded_at(&self, address: u64) -> Option<usize> {
        let instruction = self.instruction_at(address);
        let is_plain = !is_branch(&instruction) && !instruction.is_string_instruction();
        is_plain.then(|| instruction.memory_size().size())
    }

    /// Whether the function at an address makes a frame, saves hardly a register, and puts its first
    /// argument there, as only `-O0` does.
    pub fn is_unoptimised(&self, address: u64) -> bool {
        const PROLOGUE: usize = 12;
        const MOST_PUSHES: usize = 3;
        let Some(function) = self.function_at(address) else {
            return false;
        };
        let first = Vec::from_iter(
            self.decoder_at(function.span.begin)
                .into_iter()
                .take(PROLOGUE),
        );
        let makes_frame = |it: &Instruction| {
            it.op0_register() == Register::RBP && it.op1_register() == Register::RSP
        };
        let stores_argument = |it: &Instruction| {
            it.op0_kind() == OpKind::Memory
                && it.memory_base() == Register::RBP
                && [Register::RDI, Register::ZMM0].contains(&it.op1_register().full_register())
        };
        let pushes = first.iter().filter(|it| it.mnemonic() == Mnemonic::Push);
        first.iter().any(makes_frame)
            && first.iter().any(stores_argument)
            && pushes.count() <= MOST_PUSHES
    }

    /// Whether the function at an address turns a real number into an integer.
    pub fn truncates_near(&self, address: u64) -> bool {
        use Mnemonic::{
            Cvttpd2dq, Cvttps2dq, Cvttsd2si, Cvttss2si, Fistp, Fisttp, Vcvttpd2dq, Vcvttps2dq,
            Vcvttsd2si, Vcvttss2si,
        };
        let truncations = [
            Cvttsd2si, Cvttss2si, Cvttpd2dq, Cvttps2dq, Vcvttsd2si, Vcvttss2si, Vcvttpd2dq,
            Vcvttps2dq, Fistp, Fisttp,
        ];
        self.function_at(address).is_some_and(|function| {
            let instructions = Decoded::new(self, function).instructions;
            instructions
                .iter()
                .any(|it| truncations.contains(&it.mnemonic()))
        })
    }

    pub fn function_at(&self, address: u64) -> Option<&Function> {
        let after = self
            .functions
            .partition_point(|it| it.span.begin <= address);
        let function = &self.functions[after.checked_sub(1)?];
        function.span.contains(address).then_some(function)
    }

    pub(crate) fn destination(&self, branch: &Instruction) -> Destination<'_> {
        if branch.op0_kind() != OpKind::NearBranch64 {
            return self.import_read_by(branch).unwrap_or(Destination::Computed);
        }
        let address = branch.near_branch_target();
        self.import_behind(address)
            .unwrap_or(Destination::Code(address))
    }

    /// The import that a stub of the procedure linkage table jumps to.
    pub fn import_of_stub(&self, address: u64) -> Option<&Import> {
        match self.import_behind(address)? {
            Destination::Import { import, .. } => Some(import),
            _ => None,
        }
    }

    fn import_behind(&self, address: u64) -> Option<Destination<'_>> {
        if self.function_at(address).is_some() {
            return None;
        }
        let mut stub = self.decoder_at(address).into_iter();
        self.import_read_by(&stub.find(|it| it.mnemonic() != Mnemonic::Endbr64)?)
    }

    fn import_read_by(&self, branch: &Instruction) -> Option<Destination<'_>> {
        if !is_branch(branch) || !branch.is_ip_rel_memory_operand() {
            return None;
        }
        let slot = branch.ip_rel_memory_address();
        let import = self.imports.get(&slot)?;
        Some(Destination::Import { slot, import })
    }
}

pub fn is_branch(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Call | Mnemonic::Jmp)
        || instruction.is_jcc_short_or_near()
}

impl<'a> Program<'a> {
    pub fn branches_to(&self, function: &Function) -> bool {
        self.branch_targets.contains(&function.span.begin)
    }

    /// A Fortran image holds megabytes of its runtime, most of which no kernel uses.
    pub fn reachable(image: &'a Image) -> Self {
        let kernels = image.functions.iter().filter(|it| it.is_kernel);
        let mut waiting: Vec<u64> = kernels.map(|kernel| kernel.span.begin).collect();
        waiting.extend(&image.pointers);
        let found = reach(image, waiting);
        let instructions = found.iter().flat_map(|it| &it.instructions);
        let branches = instructions.filter(|it| it.op0_kind() == OpKind::NearBranch64);
        let branch_targets = branches.map(Instruction::near_branch_target).collect();
        let (functions, refused): (Vec<_>, Vec<_>) =
            found.into_iter().partition(Decoded::can_be_moved);
        Self {
            functions,
            refused: refused.iter().map(|it| it.function).collect(),
            branch_targets,
        }
    }
}

/// The functions at these addresses, and all that they call or take the address of. By address.
pub fn reach(image: &Image, mut waiting: Vec<u64>) -> Vec<Decoded<'_>> {
    let mut found = BTreeMap::new();
    while let Some(address) = waiting.pop() {
        let Some(function) = image.function_at(address) else {
            continue;
        };
        if found.contains_key(&function.span.begin) {
            continue;
        }
        let decoded = Decoded::new(image, function);
        for instruction in &decoded.instructions {
            waiting.extend(image.addresses_in(instruction));
        }
        found.insert(function.span.begin, decoded);
    }
    found.into_values().collect()
}

impl<'a> Decoded<'a> {
    pub fn new(image: &Image, function: &'a Function) -> Self {
        let instructions = image.decoder_at(function.span.begin).into_iter();
        let inside = instructions.take_while(|it| it.ip() < function.span.end);
        Self {
            function,
            instructions: inside.collect(),
        }
    }

    pub fn index_of(&self, address: u64) -> Option<usize> {
        let found = self
            .instructions
            .binary_search_by_key(&address, |it| it.ip());
        found.ok()
    }

    /// If so, everything that it reaches through `rbp` is its own. Without symbols, several
    /// functions can be taken for one, so each of their prologues must agree.
    pub fn has_frame_pointer(&self) -> bool {
        let is_on = |instruction: &Instruction, mnemonic| {
            instruction.mnemonic() == mnemonic && instruction.op0_register() == Register::RBP
        };
        let pairs = self.instructions.windows(2);
        let mut prologues = pairs
            .filter(|pair| is_on(&pair[0], Mnemonic::Push))
            .peekable();
        prologues.peek().is_some()
            && prologues.all(|pair| {
                is_on(&pair[1], Mnemonic::Mov) && pair[1].op1_register() == Register::RSP
            })
    }

    /// Whether it may take the address of one of its locals. Only then can those be mapped.
    pub fn lends_locals(&self) -> bool {
        let has_frame_pointer = self.has_frame_pointer();
        let is_of_frame = |register| {
            register == Register::RSP || (register == Register::RBP && has_frame_pointer)
        };
        self.instructions.iter().any(|it| {
            let pushes_stack_pointer =
                it.mnemonic() == Mnemonic::Push && it.op0_register() == Register::RSP;
            let source = match it.mnemonic() {
                Mnemonic::Lea => it.memory_base(),
                _ => it.op1_register(),
            };
            pushes_stack_pointer || (is_of_frame(source) && !is_of_frame(it.op0_register()))
        })
    }

    /// Whether its original can run in place of its copy, with no check lost.
    pub fn needs_no_check(&self, image: &Image) -> bool {
        let mut classifier = Classifier::new(image, self.has_frame_pointer());
        let mut instructions = self.instructions.iter();
        instructions.all(|it| classifier.access_by(it).is_none() && !is_branch(it))
    }

    fn can_be_moved(&self) -> bool {
        self.has_movable_code() && !self.instructions.iter().any(masks::is_packing)
    }

    pub fn has_movable_code(&self) -> bool {
        let is_movable = |instruction: &Instruction| {
            // `loop` and its like have no form that reaches far enough.
            let is_odd_branch = match instruction.flow_control() {
                FlowControl::ConditionalBranch => !is_branch(instruction),
                FlowControl::XbeginXabortXend => true,
                _ => instruction.is_call_far_indirect() || instruction.is_jmp_far_indirect(),
            };
            !instruction.is_invalid() && !is_odd_branch
        };
        let last = self.instructions.last();
        last.is_some_and(|last| last.next_ip() == self.function.span.end)
            && self.instructions.iter().all(is_movable)
    }
}
