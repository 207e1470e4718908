//! What a checked module's traps lead to.

use super::judge::{self, Actor};
use super::{calls, marks, moving, state};
use crate::base::guard::own;
use crate::base::{fault, own_heap, spare_stack};
use crate::process::unseen_writers;
use omplens_core::library::host::Glance;
use omplens_rewriter::{Callee, Handler, HostEvent, HostSite, Module, Trap};

pub struct Checked {
    pub module: Module,
    /// By their numbers.
    pub imports: Vec<Import>,
    /// The address and the number of each import to which the module can have a pointer, sorted.
    pub bound: Vec<(u64, u32)>,
}

pub struct Import {
    pub name: String,
    pub glance: Glance,
    /// It can write to memory that none of its arguments points to.
    pub may_write_anywhere: bool,
}

impl Handler for Checked {
    fn glance(&self, trap: &Trap) -> bool {
        let HostSite::Call { callee, prepared } = HostSite::of(trap) else {
            return true;
        };
        let import = self.import(callee);
        if import.is_none_or(|it| it.may_write_anywhere) {
            unseen_writers::library_called();
        }
        let registers = trap.arguments_of_call().registers;
        let is_marked = |span| marks::any_has(span, u64::MAX);
        import.is_some_and(|it| it.glance.finds(registers, prepared, is_marked))
    }

    fn handle(&self, trap: &Trap) {
        spare_stack::with_room(&mut || own_heap::using(|| self.handle_event(trap)));
    }
}

impl Checked {
    fn import(&self, callee: Callee) -> Option<&Import> {
        let number = match callee {
            Callee::Import(number) => number,
            Callee::Address(address) => {
                let position = self.bound.binary_search_by_key(&address, |it| it.0);
                self.bound[position.ok()?].1
            }
        };
        self.imports.get(number as usize)
    }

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
                callee,
                arguments,
                prepared,
            } => {
                if let Some(import) = self.import(callee) {
                    calls::judge(&Actor::library(place, &import.name), arguments, prepared);
                }
            }
            HostEvent::Return(stack_pointer) => judge::frame_ends(place, stack_pointer),
            HostEvent::Enter(_) => {}
        }
    }
}
