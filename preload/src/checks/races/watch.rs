//! Looks for races in one launch, within a limit, and writes them to the trace.

use super::kernel::Kernel;
use crate::base::linker::objects;
use crate::base::{memory, peek, stacks};
use crate::process::device_memory::{MEMORY, arena};
use crate::process::{debugger, settings, trace};
use omplens_core::races::{Detector, Found, Lock, Logged, Memory, Side, Strand, Who};
use omplens_core::span::Span;
use omplens_core::trace::{Conflict, Excuse, Operation, RaceCheck, RaceReach, Rival};
use omplens_rewriter::Loaded;

/// In accesses.
const WORK_FOR_FIRST_LAUNCH: u64 = 4 << 20;
const WORK_FOR_LATER_LAUNCH: u64 = 1 << 20;
/// The detector takes at most so many bytes for one unit of its work.
const BYTES_FOR_WORK: u64 = 16;

pub struct Watch {
    pub detector: Detector,
    kernel: &'static Kernel,
    most_work: u64,
    /// Up to so much work, there is known to be memory for it.
    funded_work: u64,
}

struct Process;

impl Memory for Process {
    fn is_teams_own(&self, address: u64) -> bool {
        !arena::holds(address) && stacks::fibre_area_at(address).is_some()
    }

    fn value_of(&self, span: Span) -> Option<u64> {
        let mut bytes = [0; size_of::<u64>()];
        let head = &mut bytes[..span.len() as usize];
        if arena::covers(span) {
            arena::bytes(span).copy_to(head);
        } else if !stacks::read_fibre_stack(span.begin, head) && !peek::into(span.begin, head) {
            return None;
        }
        Some(u64::from_le_bytes(bytes))
    }
}

impl Watch {
    pub fn new(kernel: &'static Kernel) -> Self {
        let most_work = match kernel.is_in_first_launch() {
            _ if settings::get().is_exhaustive => u64::MAX,
            true => WORK_FOR_FIRST_LAUNCH,
            false => WORK_FOR_LATER_LAUNCH,
        };
        Self {
            detector: Detector::default(),
            kernel,
            most_work,
            funded_work: WORK_FOR_FIRST_LAUNCH,
        }
    }

    /// Tells whether it goes on.
    pub fn examine(
        &mut self,
        strand: &mut Strand,
        who: &Who,
        batch: &[Logged],
        count: usize,
    ) -> bool {
        self.detector.examine(strand, who, batch, count, &Process);
        for found in std::mem::take(&mut self.detector.found) {
            self.write(&found);
        }
        let work = self.detector.work();
        if work > self.funded_work && memory::can_spare(BYTES_FOR_WORK * WORK_FOR_FIRST_LAUNCH) {
            self.funded_work = work + WORK_FOR_FIRST_LAUNCH;
        }
        work < self.most_work.min(self.funded_work + 1)
            && self.detector.has_room_for(2 * omplens_rewriter::BATCH)
    }

    pub fn finish(self, is_whole: bool) {
        trace::write(RaceCheck {
            thread: trace::thread(),
            reach: if is_whole {
                RaceReach::Whole
            } else {
                RaceReach::Start
            },
            function: None,
            has_tasks: self.kernel.has_tasks,
        });
    }

    fn write(&self, found: &Found) {
        let Found { earlier, later, .. } = found;
        if self.is_only_apparent(found) {
            return;
        }
        let block = MEMORY
            .lock()
            .blocks
            .holding(found.span.begin)
            .map(|it| it.describe());
        let is_made_up = self.may_be_made_up(earlier) || self.may_be_made_up(later);
        let excuse = found.excuse.or(is_made_up.then_some(Excuse::MadeUp));
        if !self
            .kernel
            .is_news(earlier.instruction, later.instruction, excuse)
        {
            return;
        }
        let loop_of =
            |side: &Side, other: &Side| side.who.turn_beside(&other.who).map(|it| it.r#loop);
        let own_loop = loop_of(later, earlier);
        trace::write(Conflict {
            thread: trace::thread(),
            span: found.span,
            block,
            earlier: self.rival(earlier, later),
            later: self.rival(later, earlier),
            is_same_loop: own_loop.is_some() && own_loop == loop_of(earlier, later),
            habit: found.habit,
            may_truncate: self.kernel.image.truncates_near(self.address_of(later)),
            excuse,
        });
        if excuse.is_none() {
            debugger::omplens_bad_access(found.span.begin);
        }
    }

    fn is_only_apparent(&self, found: &Found) -> bool {
        if arena::holds(found.span.begin) {
            return false;
        }
        // Fortran's runtime guards its own tables with locks of its own.
        let is_runtimes = |side| self.function_of(side).contains("Fortran");
        if is_runtimes(&found.earlier) && is_runtimes(&found.later) {
            return true;
        }
        // Real threads each have their own `errno`, but fibres share that of the thread below them.
        objects::is_thread_local(found.span.begin)
    }

    fn address_of(&self, side: &Side) -> u64 {
        self.kernel.image.code_address + u64::from(side.instruction)
    }

    fn function_of(&self, side: &Side) -> &str {
        let function = self.kernel.image.function_at(self.address_of(side));
        function.map_or("", |it| &it.name)
    }

    /// A compiler loads a value before it knows that it is wanted, and more of a vector than is.
    fn may_be_made_up(&self, side: &Side) -> bool {
        let (image, address) = (self.kernel.image, self.address_of(side));
        self.size_loaded_by(side).is_some_and(|size| {
            let is_widened =
                size > size_of::<u64>() && !image.use_of(address, Loaded::Part).may_matter;
            is_widened || image.use_of(address, Loaded::Whole).is_selected
        })
    }

    fn size_loaded_by(&self, side: &Side) -> Option<usize> {
        let size = self.kernel.image.size_loaded_at(self.address_of(side));
        size.filter(|_| side.operation == Operation::Read)
    }

    fn rival(&self, side: &Side, other: &Side) -> Rival {
        Rival {
            // A frame is named by a return address, which lies past the instruction's start.
            code: self.kernel.loaded.code(self.address_of(side) + 1),
            operation: side.operation,
            team: side.who.team,
            member: side.who.thread,
            iteration: side.who.turn_beside(&other.who).and_then(|it| it.iteration),
            is_atomic: side.is_atomic,

            may_be_unused: self.size_loaded_by(side).is_some()
                && !self
                    .kernel
                    .image
                    .use_of(self.address_of(side), Loaded::Whole)
                    .is_used,
            is_reducing: side.who.holds(Lock::Reduction),
        }
    }
}
