//! The host sends its old bytes in place of a kernel's newer ones.

use super::super::findings::Findings;
use super::super::{content, host};
use super::reads::Reads;
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Clause, Known, Mapping, Process, Step};
use crate::analysis::severity::Severity;
use omplens_core::model::Action;
use omplens_core::trace::{Newer, Usage};
use std::rc::Rc;

const RESET: &str = "a result of the kernels was used, so this may be a reset before each repetition; on shared \
                     memory the program would give another answer";

#[derive(Default)]
pub struct Sends(Vec<Send>);

/// All the runs of one item that sent old bytes.
struct Send {
    clause: Clause,
    mapping: Rc<Mapping>,
    address: u64,
    newer: Newer,
    /// A kernel read what was sent, or it came back.
    matters: bool,
    /// The kernel that wrote the newer bytes has run since the latest mapping of them was made.
    is_repeated: bool,
    /// Any kernel has run since. Without one, nothing was reset for a repetition.
    has_kernel_followed: bool,
    is_reset: bool,
}

impl Sends {
    pub fn follow(&mut self, step: &Step) {
        for resent in &step.resent {
            let Some(copy) = step
                .with(Action::CopiedIn)
                .find(|it| it.span.overlaps(resent.span) && !it.is_pointer())
            else {
                continue;
            };
            match self
                .0
                .iter_mut()
                .find(|it| it.clause.item().id == copy.clause.item().id)
            {
                Some(known) => known.is_reset |= resent.newer.is_pristine,
                None => self.0.push(Send {
                    clause: copy.clause.clone(),
                    mapping: copy.mapping.clone(),
                    address: resent.span.begin,
                    newer: resent.newer,
                    matters: false,
                    is_repeated: false,
                    has_kernel_followed: false,
                    is_reset: resent.newer.is_pristine,
                }),
            }
        }
        for send in &mut self.0 {
            if step
                .with(Action::Created)
                .any(|it| it.mapping.span.contains(send.address))
            {
                send.is_repeated = false;
            }
            send.has_kernel_followed |= step.is_launch();
            send.is_repeated |= send
                .newer
                .writer
                .is_some_and(|it| Some(it.site) == step.site().number);
        }
    }

    pub fn mapping_ends(&mut self, mapping: &Mapping, usage: &Usage) {
        for send in self
            .0
            .iter_mut()
            .filter(|it| mapping.span.contains(it.address))
        {
            // Another variable may have the address by now.
            let is_own = send.mapping.id == mapping.id;
            if is_own {
                send.matters = usage.read_input || usage.returned_input;
            }
            let is_used = usage.returned_results || usage.reread;
            let is_for_another_kernel = is_own && send.has_kernel_followed && !send.newer.is_lost;
            send.is_reset |= is_used && (send.is_repeated || is_for_another_kernel);
        }
    }

    pub fn report(&self, process: &Process, reads: &Reads, findings: &mut Findings) {
        for send in self
            .0
            .iter()
            .filter(|it| it.matters && !reads.has_named(&it.mapping))
        {
            let severity = Severity::Warning.given(Known::seen_unless(send.is_reset));
            let reported = findings.report(severity, send.clause.on(send.mapping.device), || {
                describe(send)
            });
            host::relate_writer(&mut findings[reported], process, send.newer);
        }
    }
}

fn describe(send: &Send) -> Finding {
    let element = content::name_at(&send.mapping, send.address);
    let items = send.clause.listed_parts();
    let finding = if send.newer.is_lost {
        Finding::new(
            format!(
                "this sends the host's old `{element}`, because a kernel's change to it was never copied back"
            ),
            format!(
                "map `{items}` with `tofrom` where that kernel changes it, or keep it mapped in between"
            ),
        )
    } else {
        Finding::new(
            format!("this sends the host's old `{element}` over a kernel's newer value"),
            format!(
                "if the host is to get the kernel's values, write `from({items})`; otherwise send only the part that the host has changed"
            ),
        )
    };
    finding.maybe_note(send.is_reset.then(|| RESET.into()))
}
