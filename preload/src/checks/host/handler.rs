//! What a checked module's traps lead to.

use super::judge::{self, Actor};
use super::{calls, marks, moving, state};
use crate::base::guard::own;
use crate::base::{fault, own_heap, spare_stack};
use crate::process::unseen_writers;
use omplens_core::library::host::Glance;
use omplens_rewriter::{Handler, HostEvent, HostSite, Module, Trap};

pub struct Checked {
    pub module: Module,
    /// By their numbers.
    pub imports: Vec<(String, Glance)>,
}

impl Handler for Checked {
    fn glance(&self, trap: &Trap) -> bool {
        let HostSite::Call { import, prepared } = HostSite::of(trap) else {
            return true;
        };
        let registers = trap.arguments_of_call().registers;
        let (_, glance) = self.imports[import as usize];
        if matches!(glance, Glance::Pointers | Glance::Always) {
            unseen_writers::library_called();
        }
        glance.finds(registers, prepared, |span| marks::any_has(span, u64::MAX))
    }

    fn handle(&self, trap: &Trap) {
        spare_stack::with_room(&mut || own_heap::using(|| self.handle_event(trap)));
    }
}

impl Checked {
    fn handle_event(&self, trap: &Trap) {
        match HostSite::of(trap).event(&self.module.image, trap) {
            HostEvent::Enter(address) => {
                if let Some(cause) = moving::move_at(&self.module, address) {
                    own(|| state::note_unchecked_function(cause, address));
                }
            }
            _ if fault::has_stopped() => {
                marks::switch_off();
                omplens_rewriter::watch_stack_from(u64::MAX);
            }
            event => {
                own(|| self.judge(trap.place(), event));
            }
        }
    }
    fn judge(&self, place: u64, event: HostEvent) {
        match event {
            HostEvent::Access {
                instruction,
                effects,
            } => {
                let actor = Actor::instruction(place, &self.module.image, instruction);
                judge::effects(&actor, &effects);
            }
            HostEvent::Call {
                import,
                arguments,
                prepared,
            } => {
                let (name, _) = &self.imports[import];
                calls::judge(&Actor::library(place, name), arguments, prepared);
            }
            HostEvent::Return(stack_pointer) => judge::frame_ends(place, stack_pointer),
            HostEvent::Enter(_) => {}
        }
    }
}
