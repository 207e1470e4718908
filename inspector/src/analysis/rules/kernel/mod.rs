//! What the rules share about the accesses that `--sanitize` records.

pub mod element;
pub mod freed;
pub mod host_memory;
pub mod overrun;

use super::content::{self, Content};
use super::findings::{Findings, Reported, Subject};
use crate::analysis::finding::{Finding, Severity};
use crate::analysis::replay::{Clause, KernelSource, Process, Step, Touch};
use omplens_core::map::Flags;
use omplens_core::trace::{Fault, Operation, Provenance};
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
        let reported = self.report(severity, subject, describe);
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
    pub(super) fn point_at(&mut self, source: &KernelSource) {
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

/// The pointer that led to an access, as the source would spell it.
pub fn pointer_path(step: &Step, touch: &Touch) -> Option<String> {
    match touch.seen.pointer? {
        Provenance::Argument(index) => Some(argument_name(&step.clause(index as usize)?)),
        Provenance::HeldAt(address) => {
            let holds_it = |clause: &Clause| clause.entry().span().contains(address);
            let mut clauses = step.clauses.iter().filter(holds_it);
            let user = clauses.find(|it| it.object().is_some() || it.has(Flags::PRIVATE));
            let owner = user.or(touch.holder.as_ref().map(|it| it.origin.clone()))?;
            Some(match content::in_clause(&owner, address) {
                Some(Content::Leaf(leaf)) => leaf.path,
                _ => owner.label().into(),
            })
        }
    }
}

pub fn argument_name(clause: &Clause) -> String {
    match clause.map().parent {
        Some(lambda) if clause.entry().is_lambda_capture() => {
            format!("{}.{}", clause.list.get(lambda).label(), clause.label())
        }
        _ => clause.label().into(),
    }
}

/// What to call the block of an access.
pub fn block_name(step: &Step, touch: &Touch) -> Rc<str> {
    if let Some(mapping) = &touch.mapping {
        return naming_clause(step, mapping.span, &mapping.origin)
            .item()
            .label
            .clone();
    }
    if let Some(path) = pointer_path(step, touch) {
        return content::without_indices(&path).into();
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
fn naming_clause(step: &Step, span: omplens_core::span::Span, origin: &Clause) -> Clause {
    let is_named = |clause: &Clause| clause.item().expression.is_some();
    if is_named(origin) {
        return origin.clone();
    }
    let mut own = step.clauses.iter();
    let named = own.find(|it| is_named(it) && span.contains(it.entry().begin));
    named.unwrap_or_else(|| origin.clone())
}

/// Points at the directive or the call that made the block of an access.
pub fn with_maker(finding: Finding, process: &Process, touch: &Touch) -> Finding {
    if let Some(mapping) = &touch.mapping {
        return super::wording::with_origin(finding, &mapping.origin);
    }
    let allocation = touch
        .seen
        .block
        .and_then(|it| process.allocation(it.span.begin));
    match allocation {
        Some(site) => finding.also(&site, "allocated it"),
        None => finding,
    }
}
