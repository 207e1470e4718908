//! The redirection of an import whose real function we cannot name ourselves.
//!
//! It is carried out after the walk over the loaded objects, because finding that function needs the
//! loader's lists too.

use crate::base::arch::Caller;
use crate::base::linker::{self, Object};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The real function behind a redirected import.
pub struct Real(pub AtomicU64);

/// A function's name, the address of our hook, and where the real one is kept.
pub type Replacement = (&'static str, u64, &'static Real);

/// An import, and what it is to lead to.
pub struct Redirection {
    pub slot: u64,
    pub name: &'static str,
    pub replacement: u64,
    pub real: &'static Real,
}

impl Redirection {
    /// For each of an object's imports that `choose` has a replacement for.
    pub fn all(object: &Object, choose: fn(&[u8]) -> Option<Replacement>) -> Vec<Self> {
        let mut found = Vec::new();
        for import in object.tables().imports() {
            if let Some((name, replacement, real)) = choose(import.name()) {
                found.push(Self {
                    slot: import.slot(),
                    name,
                    replacement,
                    real,
                });
            }
        }
        found
    }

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
