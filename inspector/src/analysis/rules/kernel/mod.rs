//! What the rules share about the accesses that `--sanitize` records.

mod advice;
pub mod arguments;
pub mod freed;
pub mod host_memory;
pub mod overrun;
pub mod pointer;

use super::findings::{Findings, Reported, Subject};
use crate::analysis::finding::Finding;
use crate::analysis::remedy::{Copies, Remedy};
use crate::analysis::replay::{Clause, CodeSource, Mapping, Process, Site, Step, Touch};
use crate::analysis::severity::Severity;
use crate::text::words;
use omplens_core::map::Flags;
use omplens_core::model::Tenure;
use omplens_core::trace::{Fault, Operation};
use pointer::Pointer;
use std::rc::Rc;

impl Step {
    pub(super) fn touches_with(&self, fault: Fault) -> impl Iterator<Item = &Touch> {
        self.touches.iter().filter(move |it| it.seen.fault == fault)
    }

    /// For a finding that is about this kernel.
    pub(super) fn about<'a>(&'a self, name: &'a Rc<str>) -> Subject<'a> {
        Subject {
            site: self.site(),
            name,
            device: Some(self.device),
        }
    }
}

impl Findings {
    /// The finding points at its first access. Later ones, and each kernel, are related to it.
    pub fn report_touch(
        &mut self,
        severity: Severity,
        subject: Subject,
        step: &Step,
        touch: &Touch,
        describe: impl FnOnce() -> Finding,
    ) -> Reported {
        let reported = self.report_seen(severity, subject, describe);
        let finding = &mut self[reported];
        if finding.count == 1 {
            finding.point_at(&touch.source);
        } else {
            finding.relate_touch(touch);
        }
        finding.relate_kernel(step);
        // Unrolled and vectorised code has many instructions for one access.
        if self.latest_launch.insert(reported, step.at) == Some(step.at) {
            self[reported].count -= 1;
        }
        reported
    }
}

impl Finding {
    pub(super) fn point_at(&mut self, source: &CodeSource) {
        self.place = source.place.clone();
        for call in &source.calls {
            self.relate(&call.place, &format!("calls `{}`", call.callee));
        }
    }

    pub(super) fn relate_touch(&mut self, touch: &Touch) {
        let place = &touch.source.place;
        if !self.mentions(place) {
            self.relate(place, &format!("{} it here", action(touch)));
        }
    }

    pub(super) fn relate_kernel(&mut self, step: &Step) {
        let place = &step.site().place;
        if self.related.iter().all(|it| it.place != *place) {
            self.relate(place, "the kernel");
        }
    }
}

/// "the kernel writes"
pub fn action(touch: &Touch) -> String {
    let verb = match touch.seen.operation {
        Operation::Read => "reads",
        Operation::Write => "writes",
        Operation::Update => "updates",
        Operation::Call => "calls",
    };
    let inner = touch.source.callee.as_ref();
    match inner.or(touch.seen.function.as_ref()) {
        Some(function) => format!("the kernel, in `{function}`, {verb}"),
        None => format!("the kernel {verb}"),
    }
}

/// What to call the block of an access.
pub fn block_name(step: &Step, touch: &Touch) -> Rc<str> {
    if let Some(mapping) = &touch.mapping {
        return naming_clause(step, mapping).item().label.clone();
    }
    if let Some(pointer) = Pointer::behind(step, touch) {
        return pointer.name();
    }
    let size = touch.seen.block.map(|block| block.span.len());
    let private: Vec<Clause> = step
        .clauses
        .iter()
        .filter(|it| it.has(Flags::PRIVATE))
        .collect();
    let fitting = private
        .iter()
        .find(|it| Some(it.entry().span().len()) == size);
    match fitting.or(private.first()) {
        Some(clause) => clause.item().label.clone(),
        None => "a device block".into(),
    }
}

/// The clause that made a mapping, or one of the kernel's own if only that has a name.
fn naming_clause(step: &Step, mapping: &Mapping) -> Clause {
    let is_named = |clause: &Clause| clause.item().expression.is_some();
    let origin = mapping.origin();
    if is_named(origin) && !matches!(mapping.tenure, Tenure::Associated { .. }) {
        return origin.clone();
    }
    let mut own = step.clauses.iter();
    let named = own.find(|it| is_named(it) && mapping.span.contains(it.entry().begin));
    named.unwrap_or_else(|| origin.clone())
}

/// Points at the directive or the call that made the block of an access.
pub fn with_maker(finding: Finding, process: &Process, touch: &Touch) -> Finding {
    if let Some(mapping) = &touch.mapping {
        return super::wording::with_origin(finding, mapping.origin());
    }
    with_allocation(finding, process, touch)
}

fn with_allocation(finding: Finding, process: &Process, touch: &Touch) -> Finding {
    let allocation = touch
        .seen
        .block
        .and_then(|it| process.allocation(it.span.begin));
    match allocation {
        Some(site) => finding.also(&site, "allocated it"),
        None => finding,
    }
}

/// For a `declare target` variable that a kernel accesses.
pub fn update_of(
    process: &Process,
    variable: &Mapping,
    launch: &Site,
    access: &CodeSource,
    copies: Copies,
) -> Remedy {
    let origin = variable.origin();
    let name = origin.own_name();
    // Only the kernel's own statement shows that the name is in scope, and is no one's secret.
    let statement = access.place.source.as_deref().unwrap_or_default();
    let is_spelled = access.calls.is_empty()
        && access.place.function == launch.place.function
        && words(statement).any(|word| word.eq_ignore_ascii_case(name));
    let is_in_view = if launch.is_fortran {
        !launch.may_rename(name)
    } else {
        process.catalog.can_name(launch, name)
    };
    // A function's own static variable has that function in its name.
    let listed = if launch.is_fortran {
        name
    } else {
        origin.label()
    };
    let is_plain = listed
        .chars()
        .all(|c| c.is_alphanumeric() || "_:".contains(c));
    if !(is_spelled && is_in_view && is_plain) {
        return Remedy::none("its name may mean something else at the kernel's directive");
    }
    Remedy::update_at(&launch.place, origin, listed, copies)
}
