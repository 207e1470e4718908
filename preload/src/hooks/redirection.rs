//! The redirection of an import whose real function we cannot name ourselves.
//!
//! It is carried out after the walk over the loaded objects, because finding that function needs the
//! loader's lists too.

use crate::base::arch::Caller;
use crate::base::linker;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The real function behind a redirected import.
pub struct Real(pub AtomicU64);

/// An import, and what it is to lead to.
pub struct Redirection {
    pub slot: u64,
    pub name: &'static str,
    pub replacement: u64,
    pub real: &'static Real,
}

impl Redirection {
    pub fn carry_out(self) {
        let Some(real) = linker::definition(Caller::at(self.slot), self.name) else {
            return;
        };
        // A second copy of libomp keeps its own calls.
        let known = self.real.0.compare_exchange(0, real, Relaxed, Relaxed);
        if known.is_ok() || known == Err(real) {
            linker::with_object_at(self.slot, |object| {
                let import = object
                    .tables()
                    .imports()
                    .find(|it| it.slot() == self.slot)?;
                Some(object.redirect(&import, real, self.replacement))
            });
        }
    }
}
