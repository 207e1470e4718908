//! The places at which a lazily made copy can trap. A site is a number that says all that is needed,
//! so there is no table that would have to grow.

use crate::image::Image;
use crate::image::operand::{Access as Form, Classifier};
use crate::trap::{self, Trap};
use iced_x86::{Instruction, OpKind};
use omplens_core::effect::Effect;
use omplens_core::library::Arguments;
use std::cell::Cell;

const KIND_BITS: u32 = 3;
/// One for each register that can hold an integer argument.
const ARGUMENT_BITS: u32 = 6;
/// The largest offset in a module's code.
pub const LARGEST_NUMBER: u64 = (u32::MAX >> KIND_BITS) as u64;

thread_local! {
    /// Where this thread's latest call through a pointer leads.
    pub(super) static CALLED: Cell<u64> = const { Cell::new(0) };
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Callee {
    /// By its number.
    Import(u32),
    /// Something outside the module, through a pointer.
    Address(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Site {
    /// The function with this index has no copy yet.
    Entry(u32),
    /// The computed jump at this offset in the code leads to where nothing is known yet.
    Jump(u32),
    /// The instruction at this offset touches marked bytes.
    Access(u32),
    /// A call is about to leave the module. `prepared` has a bit for each argument register that was
    /// set just for it.
    Call { callee: Callee, prepared: u8 },
    /// A function is about to return, and its frame has marked bytes.
    Return,
}

/// What a trapped thread is about to do.
pub enum Event {
    /// It needs a copy of the code at this address.
    Enter(u64),
    Access {
        instruction: u64,
        effects: Vec<Effect>,
    },
    Call {
        callee: Callee,
        arguments: Arguments,
        prepared: u8,
    },
    /// The stack below this address is dead.
    Return(u64),
}

impl Site {
    pub(crate) fn number(self) -> u32 {
        let (kind, detail) = match self {
            Self::Entry(function) => (0, function),
            Self::Jump(offset) => (1, offset),
            Self::Access(offset) => (2, offset),
            Self::Call { callee, prepared } => match callee {
                Callee::Import(import) => (3, import << ARGUMENT_BITS | u32::from(prepared)),
                Callee::Address(_) => (4, prepared.into()),
            },
            Self::Return => (5, 0),
        };
        detail << KIND_BITS | kind
    }

    pub fn of(trap: &Trap) -> Self {
        let number = trap.site() as u32;
        let detail = number >> KIND_BITS;
        match number % (1 << KIND_BITS) {
            0 => Self::Entry(detail),
            1 => Self::Jump(detail),
            2 => Self::Access(detail),
            3 => Self::Call {
                callee: Callee::Import(detail >> ARGUMENT_BITS),
                prepared: (detail % (1 << ARGUMENT_BITS)) as u8,
            },
            4 => Self::Call {
                callee: Callee::Address(CALLED.get()),
                prepared: detail as u8,
            },
            _ => Self::Return,
        }
    }

    /// Only an access allocates.
    pub fn event(self, image: &Image, trap: &Trap) -> Event {
        let instruction_at = |offset| image.instruction_at(image.code_address + u64::from(offset));
        match self {
            Self::Entry(function) => Event::Enter(image.functions[function as usize].span.begin),
            Self::Jump(offset) => Event::Enter(target(&instruction_at(offset), trap)),
            Self::Access(offset) => {
                let instruction = instruction_at(offset);
                Event::Access {
                    instruction: instruction.ip(),
                    effects: effects(image, &instruction, trap),
                }
            }
            Self::Call { callee, prepared } => Event::Call {
                callee,
                arguments: trap.arguments_of_call(),
                prepared,
            },
            Self::Return => Event::Return(trap.stack_pointer()),
        }
    }
}

fn target(jump: &Instruction, trap: &Trap) -> u64 {
    if jump.op0_kind() == OpKind::Register {
        return trap.general(jump.op0_register());
    }
    let address = jump.virtual_address(0, 0, |register, _, _| Some(trap.general(register)));
    trap::word_read_by_jump(address.unwrap_or(0))
}

fn effects(image: &Image, instruction: &Instruction, trap: &Trap) -> Vec<Effect> {
    match Classifier::with_locals(image).access_by(instruction) {
        Some(Form::String) => trap.string_effects(instruction),
        Some(Form::Plain(operand) | Form::Wide(operand)) => {
            vec![Effect::Access(trap.access(&operand))]
        }
        Some(Form::Masked(_)) | None => Vec::new(),
    }
}
