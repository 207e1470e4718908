//! A mapping, or a member in it, ends without ever having had data on the device.

use super::super::findings::Findings;
use crate::analysis::finding::{Finding, Likelihood};
use crate::analysis::remedy::Copies;
use crate::analysis::replay::{Clause, Mapping};
use crate::analysis::severity::Severity;
use omplens_core::POINTER_SIZE;
use omplens_core::map::Flags;
use omplens_core::trace::{Construct, Difference};

/// `user` is the latest kernel that received the mapping.
pub fn report(mapping: &Mapping, difference: &Difference, user: &Clause, findings: &mut Findings) {
    for clause in unsent_parts(mapping, difference) {
        findings.report(Severity::Note, clause.on(mapping.device), || {
            describe(&clause).also(user.site(), "used by this kernel")
        });
    }
}

fn unsent_parts(mapping: &Mapping, difference: &Difference) -> Vec<Clause> {
    let origin = mapping.origin();
    if mapping.is_pointer() {
        return Vec::new();
    }
    if difference.bytes == difference.span.len() {
        return vec![origin.clone()];
    }
    let members = origin.members();
    let is_unsent = |member: &&Clause| {
        let span = member.entry().span();
        !member.has(Flags::TO | Flags::FROM)
            && !member.item().is_pointer
            && !span.is_empty()
            && difference.runs.iter().any(|run| run.covers(span))
            && !aligns_the_others(member, &members)
    };
    members.iter().filter(is_unsent).cloned().collect()
}

/// Whether it is there only to start the block, as `misaligned` advises.
fn aligns_the_others(member: &Clause, members: &[Clause]) -> bool {
    let others = members.iter().filter(|other| other.index != member.index);
    let Some(next) = others.clone().map(|other| other.entry().begin).min() else {
        return false;
    };
    let would_be_misaligned = |other: &Clause| {
        let offset = other.entry().begin - next;
        other
            .object()
            .is_some_and(|it| offset % it.alignment != 0 && it.alignment.get() > POINTER_SIZE)
    };
    member.entry().begin < next && others.into_iter().any(would_be_misaligned)
}

fn describe(clause: &Clause) -> Finding {
    let site = clause.site();
    let help = if site.kind == Construct::Launch {
        let remapped = clause.remapped(clause.copies() | Copies::TO);
        format!("if it is an input, map it with `{remapped}`")
    } else {
        format!(
            "if it is an input, send it once the host has set it, with `{} target update to({})`",
            site.sentinel(),
            clause.listed_parts()
        )
    };
    Finding::new(
        format!(
            "`{}` was never copied to the device nor written there, so a kernel can only have \
             read garbage",
            clause.label()
        ),
        help,
    )
    .ranked(Likelihood::High, clause.entry().span().len())
}
