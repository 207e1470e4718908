//! A kernel uses device bytes that nothing has copied or written.

use super::findings::Findings;
use super::rule::{Check, Needs, Rule};
use super::{content, kernel};
use crate::analysis::finding::Finding;
use crate::analysis::remedy::Remedy;
use crate::analysis::replay::{Event, Mapping, Process, Step, Topic, Touch};
use crate::analysis::severity::Severity;
use omplens_core::map::Flags;
use omplens_core::model::Action;
use omplens_core::trace::Fault;
use std::rc::Rc;

pub static RULE: Rule = Rule {
    name: "uninitialized-read",
    manual: include_str!("manual/uninitialized-read.md"),
    needs: Needs::Sanitize,
    rests_on: &[Topic::Device],
    new: || Box::new(UninitializedRead),
};

struct UninitializedRead;

impl Check for UninitializedRead {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        for touch in step.touches_with(Fault::Unset) {
            let block = kernel::block_name(step, touch);
            let member = left_out_member(process, touch);
            let value = member
                .clone()
                .unwrap_or_else(|| content::value_name(touch, &block));
            let name = member.as_deref().map_or(block.clone(), Rc::from);
            let mut subject = step.about(&name);
            if let Some(mapping) = &touch.mapping {
                subject.site = mapping.site();
            }
            let reported = findings.report_touch(Severity::Warning, subject, step, touch, || {
                let help = match (&touch.mapping, &member) {
                    (Some(mapping), Some(member)) => add_member(mapping, member),
                    (Some(mapping), None) => send(step, mapping),
                    (None, _) => "set it first, in a kernel or with `omp_target_memcpy`".into(),
                };
                let copy = touch.unset_copy.as_ref();
                let what = match copy.map(|it| it.to.as_ref()) {
                    Some(Some(to)) => format!("`{}`, a copy of `{value}`", to.label()),
                    Some(None) => format!("a copy of `{value}`"),
                    None => format!("`{value}`"),
                };
                let message = format!(
                    "{} {what}, which nothing has copied to the device or written there",
                    kernel::action(touch)
                );
                let mut finding = Finding::new(message, help);
                if let Some(copy) = copy {
                    finding.relate(&copy.place, "a kernel copied it here");
                }
                kernel::with_maker(finding, process, touch)
            });
            if let Some(remedy) = remedy(step, touch) {
                findings[reported].add_remedy(remedy);
            }
        }
    }
}

/// A member that lies in its struct's block only because it is between two that are mapped.
fn left_out_member(process: &Process, touch: &Touch) -> Option<String> {
    let origin = touch.mapping.as_ref()?.origin();
    let address = touch.host_address()?;
    let is_listed = origin
        .members()
        .iter()
        .any(|it| it.entry().span().contains(address));
    if !origin.map().combined || is_listed {
        return None;
    }
    let whole = process.catalog.type_of(origin.site(), origin.text())?;
    let offset = address.wrapping_sub(origin.entry().base());
    let member = whole.members().iter().rfind(|it| it.offset <= offset)?;
    Some(format!("{}.{}", origin.text(), member.name))
}

fn add_member(mapping: &Mapping, member: &str) -> String {
    format!(
        "map `{member}` beside the other members of `{}`, with a section if it is a pointer",
        mapping.label()
    )
}

fn send(step: &Step, mapping: &Mapping) -> String {
    format!(
        "if it is an input, send it once the host has set it, with `{} target update to({})`; \
         otherwise set it in a kernel first",
        step.site().sentinel(),
        mapping.origin().listed_parts()
    )
}

/// A kernel's own `to` shows that the host has its values by then, and maybe no sooner.
fn remedy(step: &Step, touch: &Touch) -> Option<Remedy> {
    let address = touch.host_address()?;
    let origin = touch.mapping.as_ref()?.origin().part_at(address)?;
    let asked = step
        .with(Action::Found)
        .map(|it| &it.clause)
        .find(|clause| {
            clause.has(Flags::TO)
                && !clause.has(Flags::IMPLICIT)
                && clause.entry().span().contains(address)
        });
    match asked {
        Some(clause) => Some(Remedy::always(clause).or(Remedy::copy_in(&origin))),
        None => Remedy::copy_in(&origin),
    }
}
