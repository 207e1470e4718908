//! The host reads bytes that a kernel has changed.

use super::super::findings::{Findings, Reported};
use super::super::wording::{count_history, fetch_help};
use super::super::{content, host, kernel};
use super::{Course, bytes};
use crate::analysis::finding::Finding;
use crate::analysis::remedy::{Copies, Remedy};
use crate::analysis::replay::{Change, Clause, HostTouch, Known, Mapping, Process, Topic};
use crate::analysis::severity::Severity;
use omplens_core::model::{PerMapping, Tenure};
use omplens_core::regions::RegionMap;
use omplens_core::trace::{Difference, DifferenceKind, HostFault, Newer, Usage};
use std::collections::BTreeSet;
use std::rc::Rc;

const BOTH_SIDES: &str = "both the host and kernels change it";
const PRISTINE: &str = "kernels worked in place and delivered their result in another variable, so the host may \
                        want its original; on shared memory the program would give another answer";

#[derive(Default)]
pub struct Reads {
    /// The mappings that ended after kernels had written them.
    ended: RegionMap<Ended>,
    /// The findings about each live mapping.
    reported: PerMapping<Vec<Reported>>,
    labels: BTreeSet<Rc<str>>,
}

struct Ended {
    mapping: Rc<Mapping>,
    remover: Clause,
    course: Course,
    difference: Option<Difference>,
}

impl Reads {
    pub fn has_named(&self, mapping: &Mapping) -> bool {
        self.labels.contains(&mapping.item().label)
    }

    pub fn remember(
        &mut self,
        process: &Process,
        removal: &Change,
        course: &Course,
        usage: &Usage,
    ) {
        if usage.wrote && process.ledger.knows(Topic::Host) != Known::Unknown {
            let ended = Ended {
                mapping: removal.mapping.clone(),
                remover: removal.clause.clone(),
                course: course.clone(),
                difference: removal.difference(DifferenceKind::DeviceNewer).cloned(),
            };
            self.ended.insert(removal.mapping.span, ended);
        }
    }

    pub fn mapping_ends(&mut self, mapping: &Mapping, usage: &Usage, findings: &mut Findings) {
        for reported in self.reported.remove(mapping.id).unwrap_or_default() {
            if usage.host_changed {
                blame_both_sides(&mut findings[reported], mapping.origin());
            }
        }
    }

    pub fn check(
        &mut self,
        process: &Process,
        touch: &HostTouch,
        course: Option<&Course>,
        findings: &mut Findings,
    ) {
        let (HostFault::Outdated, Some(newer)) = (touch.seen.fault, touch.seen.newer) else {
            return;
        };
        let address = touch.seen.span.begin;
        let ended = self
            .ended
            .get(address)
            .map(|it| &it.value)
            .filter(|_| newer.is_lost);
        let Some(mapping) = ended.map(|it| &it.mapping).or(touch.mapping.as_ref()) else {
            return host::report_nameless(
                process,
                touch,
                "that a kernel has changed on the device",
                findings,
            );
        };
        if mapping.is_pointer() {
            return;
        }
        let origin = mapping.origin();
        let part = origin.part_at(address).unwrap_or_else(|| origin.clone());
        let severity =
            Severity::Warning.given(Known::seen_unless(newer.is_pristine || touch.seen.is_guess));
        let reported = findings.report_host(severity, part.on(mapping.device), touch, || {
            let element = content::name_at(mapping, address);
            let message = format!(
                "{} `{element}`, but a kernel has changed it on the device",
                host::action(touch)
            );
            let finding = Finding::new(message, String::new());
            let finding = finding.maybe_note(newer.is_pristine.then(|| PRISTINE.into()));
            match ended {
                Some(ended) => after_end(finding, ended, address),
                None => while_mapped(finding, process, mapping, course),
            }
        });

        let finding = &mut findings[reported];
        let writer = host::relate_writer(finding, process, newer);
        if ended.is_none() {
            let by_kernel = writer.map(|(launch, source)| {
                kernel::update_of(process, mapping, &launch, &source, Copies::FROM)
            });
            let remedy = match mapping.tenure {
                Tenure::Global => by_kernel,
                _ => Some(update_before(process, touch, mapping, course, newer)),
            };
            finding.add_remedy(remedy.unwrap_or(Remedy::none(UNCERTAIN_PLACE)));
            self.reported.at(mapping.id).push(reported);
        }
        if newer.has_host_changed {
            blame_both_sides(finding, origin);
        }
        self.labels.insert(origin.item().label.clone());
    }
}

const UNCERTAIN_PLACE: &str =
    "it is not certain where an update belongs, or what it would have to list there";

fn update_before(
    process: &Process,
    touch: &HostTouch,
    mapping: &Mapping,
    course: Option<&Course>,
    newer: Newer,
) -> Remedy {
    let origin = mapping.origin();
    let skipped = course.and_then(|it| it.skipped.as_ref());
    let always = skipped
        .filter(|it| bytes::lies_within(None, mapping, it))
        .map(Remedy::always);
    let read = &touch.source.place;
    let is_plain =
        origin.listed().is_some() && origin.map().component.is_none() && !newer.has_host_changed;
    let point = is_plain
        .then(|| process.catalog.update_point(origin, read))
        .flatten();
    match point {
        Some(point) => Remedy::fetch_at(origin, read, point).or(always),
        None => always.unwrap_or(Remedy::none(UNCERTAIN_PLACE)),
    }
}

fn while_mapped(
    mut finding: Finding,
    process: &Process,
    mapping: &Mapping,
    course: Option<&Course>,
) -> Finding {
    let origin = mapping.origin();
    if mapping.is_permanent() {
        finding.help = fetch_help(origin.site(), origin.own_name());
        return finding.note("it is a `declare target` variable, which a plain map does not copy");
    }
    finding.help = fetch_help(origin.site(), &origin.listed_parts());
    let message = format!(
        "mapped `{}`, and no map copies it back while that lasts",
        origin.text()
    );
    finding.relate(&origin.site().place, &message);
    match course.and_then(|it| it.skipped.as_ref()) {
        Some(skipped) => with_skipped(finding, skipped).maybe_note(count_history(
            process,
            mapping.device,
            mapping.span,
        )),
        None => finding,
    }
}

fn with_skipped(finding: Finding, skipped: &Clause) -> Finding {
    let message = format!(
        "this `from` copied nothing, because `{}` stayed mapped",
        skipped.label()
    );
    finding.also(skipped.site(), message)
}

fn after_end(mut finding: Finding, ended: &Ended, address: u64) -> Finding {
    let Ended {
        mapping,
        remover,
        course,
        difference,
    } = ended;
    let remover = remover.part_at(address).unwrap_or_else(|| remover.clone());
    let items = mapping.origin().listed_parts();
    finding.help = format!(
        "copy it back before its mapping ends: give its last map a `from`, or put `{} target update from({items})` after the kernel",
        remover.site().sentinel()
    );
    let why = if remover.copies().from {
        format!(
            "ended its mapping, and copied back only `{}`",
            remover.text()
        )
    } else {
        format!(
            "ended its mapping, and copied nothing back, because the map of `{}` has no `from`",
            remover.label()
        )
    };
    finding.relate(&remover.site().place, &why);
    if !mapping
        .origin()
        .site()
        .place
        .is_same_line(&remover.site().place)
    {
        finding.relate(&mapping.site().place, "mapped it");
    }
    let skipped = course
        .skipped
        .as_ref()
        .filter(|it| it.entry().span().contains(address));
    let remedy = match skipped {
        _ if !bytes::lies_within(difference.as_ref(), mapping, skipped.unwrap_or(&remover)) => {
            Some(Remedy::none(bytes::LISTS_A_PART))
        }
        Some(skipped) => Some(Remedy::always(skipped)),
        None => Remedy::copy_out(&remover),
    };
    match skipped {
        Some(skipped) => with_skipped(finding, skipped).mended_by(remedy),
        None => finding.mended_by(remedy),
    }
}

fn blame_both_sides(finding: &mut Finding, origin: &Clause) {
    let sentinel = origin.site().sentinel();
    let items = if origin.item().expression.is_some() {
        origin.listed_parts()
    } else {
        origin.own_name().into()
    };
    finding.help = format!(
        "{BOTH_SIDES}: put `{sentinel} target update from({items})` before the host's work, and `{sentinel} target update to({items})` after it"
    );
    finding.remedies = vec![Remedy::none(
        "both sides change it, so one copy could undo the other's work",
    )];
}

/// Where both sides change a variable, the kernels' old bytes are the same bug as the host's.
pub fn drop_explained(findings: &mut Vec<Finding>) {
    let is_about_both =
        |it: &&Finding| it.help.starts_with(BOTH_SIDES) && it.severity > Severity::Note;
    let subjects = Vec::from_iter(
        findings
            .iter()
            .filter(is_about_both)
            .map(|it| it.subject.clone()),
    );
    findings.retain(|it| it.rule != "stale-on-device" || !subjects.contains(&it.subject));
}
