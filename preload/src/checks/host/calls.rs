//! Judges what a library is about to do for the program.

use super::judge::{self, Actor};
use super::mpi;
use crate::base::peek;
use omplens_core::library::{Arguments, Call, host};

/// `prepared` has a bit for each register that was set for the call.
pub fn judge(actor: &Actor, arguments: Arguments, prepared: u8) {
    let name = actor.function.unwrap_or_default();
    let call = Call {
        arguments,
        memory: &peek::Process,
    };
    match mpi::effects(name, &call).or_else(|| host::effects(name, &call, prepared)) {
        Some(effects) => judge::effects(actor, &effects),
        None => {
            for pointer in host::pointers(arguments.registers, prepared) {
                judge::lent(actor, pointer);
            }
        }
    }
}
