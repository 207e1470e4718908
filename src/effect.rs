//! What an instruction or a library call does to memory.

use crate::span::Span;
use crate::trace::Operation;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Access {
    pub operation: Operation,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Access(Access),
    Copy { from: Span, to: Span },
}

impl Effect {
    pub fn new(operation: Operation, begin: u64, size: u64) -> Self {
        let span = Span::sized(begin, size);
        Self::Access(Access { operation, span })
    }

    pub fn read(begin: u64, size: u64) -> Self {
        Self::new(Operation::Read, begin, size)
    }

    pub fn write(begin: u64, size: u64) -> Self {
        Self::new(Operation::Write, begin, size)
    }

    pub fn update(begin: u64, size: u64) -> Self {
        Self::new(Operation::Update, begin, size)
    }

    pub fn copy(from: u64, to: u64, size: u64) -> Self {
        Self::Copy {
            from: Span::sized(from, size),
            to: Span::sized(to, size),
        }
    }

    pub fn accesses(self) -> impl Iterator<Item = Access> {
        let access = |operation, span| Some(Access { operation, span });
        let accesses = match self {
            Self::Access(only) => [Some(only), None],
            Self::Copy { from, to } => {
                [access(Operation::Read, from), access(Operation::Write, to)]
            }
        };
        accesses.into_iter().flatten()
    }
}
