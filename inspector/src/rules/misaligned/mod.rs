//! A typed object's device address breaks its alignment.
//!
//! The verdict comes from the object's offset in its block, never from this run's addresses.

mod remedy;

use super::{Check, Rule};
use crate::finding::{Finding, Findings, Fix, Severity, Subject};
use crate::layout::{Demand, Layout, allocator_alignment};
use crate::replay::{Change, Clause, Event, PerMapping, Process, Step};
use crate::text::counted;
use omplens_core::llvm::Llvm;
use omplens_core::map::Flags;
use omplens_core::padding::{GPU_BLOCK_ALIGNMENT, PaddingRule};
use omplens_core::span::{Span, alignment_of};
use omplens_core::table::Action;

pub static RULE: Rule = Rule {
    name: "misaligned",
    manual: include_str!("../manual/misaligned.md"),
    needs_deep: false,
    needs_history: false,
    new: || Box::<Misaligned>::default(),
};

#[derive(Default)]
struct Misaligned {
    /// The bytes of each mapping that were reported, with the finding's position.
    reported: PerMapping<Vec<(Span, Severity, usize)>>,
}

impl Check for Misaligned {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        let Event::Step(step) = event else { return };
        for change in &step.changes {
            if matches!(change.action, Action::Created | Action::Found) {
                self.check_mapped(process, step, change, findings);
                self.note_use(process, step, change, findings);
            }
        }
        if step.is_launch()
            && process.offloads_to(step.device)
            && step.clauses.maps.iter().any(|map| !map.entry.is_mapped())
        {
            self.check_captures(process, step, findings);
            check_private(process, step, findings);
        }
    }
}

/// An error if a GPU's blocks would break the alignment, a warning if only a weaker allocator can.
fn severity(offset: i64, demand: Demand, allocator: u64) -> Option<Severity> {
    if !(offset as u64).is_multiple_of(demand.alignment.min(GPU_BLOCK_ALIGNMENT)) {
        Some(Severity::Error)
    } else {
        (demand.alignment > allocator).then_some(Severity::Warning)
    }
}

impl Misaligned {
    fn check_mapped(
        &mut self,
        process: &Process,
        step: &Step,
        change: &Change,
        findings: &mut Findings,
    ) -> Option<()> {
        let (clause, mapping, origin) = (
            &change.clause,
            &process.table[change.slot],
            process.origin(change.slot),
        );
        let demand = Demand::of(clause)?;
        // A pointer stands for one element. An implicit map may be larger than what is really there.
        let span = Span::sized(
            clause.entry().begin,
            clause
                .entry()
                .span()
                .len()
                .max(clause.object()?.r#type.size),
        );
        let is_there = mapping.span.covers(span)
            || (clause.has(Flags::IMPLICIT)
                && clause.entry().size == 0
                && points_before(mapping.span, span));
        if !is_there || origin.clause.site().contradicted.get() {
            return None;
        }
        let offset = match origin.associated_at {
            Some(placed) => associated_offset(
                process,
                placed.wrapping_add(mapping.device_offset(demand.address) as u64),
                demand,
            )?,
            // The device's linker placed it.
            None if mapping.permanent => return None,
            None => mapping.device_offset(demand.address),
        };
        let severity = severity(offset, demand, allocator_alignment(process, step.device))?;

        // A pointer into a block that is known to be at risk is only another name for it.
        let reported = self.reported.at(process, change.slot);
        let is_alias = clause.entry().size == 0 && severity == Severity::Warning;
        if !reported
            .iter()
            .any(|(known, grade, _)| *grade >= severity && (is_alias || known.overlaps(span)))
        {
            let subject = Subject {
                site: origin.clause.site(),
                ..clause.on(step.device)
            };
            let position = findings.report(severity, subject, || match severity {
                Severity::Error => misplaced(
                    process,
                    clause,
                    &origin.clause,
                    demand,
                    offset,
                    origin.associated_at.is_some(),
                ),
                _ => over_aligned(process, step.device, clause, &origin.clause, demand),
            });
            reported.push((span, severity, position));
        }
        Some(())
    }

    fn note_use(
        &mut self,
        process: &Process,
        step: &Step,
        change: &Change,
        findings: &mut Findings,
    ) {
        if step.is_launch() && step.site().id != process.origin(change.slot).clause.site().id {
            let reaches = |span: &Span| change.span.is_empty() || change.span.overlaps(*span);
            for (.., position) in self
                .reported
                .at(process, change.slot)
                .iter()
                .filter(|(span, ..)| reaches(span))
            {
                findings.found[*position].relate(&step.site().place, "used by this kernel");
            }
        }
    }

    /// A lambda's pointers and references reach mapped memory without a map of their own.
    fn check_captures(&mut self, process: &Process, step: &Step, findings: &mut Findings) {
        for clause in step
            .clauses
            .iter()
            .filter(|clause| clause.entry().is_lambda_capture())
        {
            let span = clause.entry().span();
            let made_here = step
                .with(Action::Created)
                .find(|change| change.span.contains(span.begin))
                .map(|change| change.slot);
            if let Some(slot) = made_here.or(process.table.find(step.device, span.begin)) {
                self.check_mapped(
                    process,
                    step,
                    &Change {
                        action: Action::Found,
                        clause,
                        slot,
                        span,
                        count: 0,
                    },
                    findings,
                );
            }
        }
    }
}

/// A pointer to the start of an array of which only a later section is mapped, by whole elements.
fn points_before(mapped: Span, element: Span) -> bool {
    element.end <= mapped.begin && mapped.len() >= 2 * element.len()
}

/// The program chose this address, and may have aligned it by hand; if not, its offset in its block decides.
fn associated_offset(process: &Process, address: u64, demand: Demand) -> Option<i64> {
    let block = process
        .regions
        .get(address)
        .map_or(0, |(region, _)| region.begin);
    (!address.is_multiple_of(demand.alignment)).then(|| (address - block) as i64)
}

/// Firstprivate items are not in the table: small ones share a buffer, and others get a block each.
fn check_private(process: &Process, step: &Step, findings: &mut Findings) {
    if !step
        .clauses
        .maps
        .iter()
        .any(|map| map.entry.has(Flags::PRIVATE))
    {
        return;
    }
    let pack = |rule: PaddingRule| rule.pack(step.clauses.maps.iter().map(|map| &map.entry));
    let (llvm, offsets) = (
        process.table.llvm(),
        pack(process.table.llvm().padding_rule()),
    );
    for clause in step
        .clauses
        .iter()
        .filter(|clause| clause.has(Flags::PRIVATE))
    {
        let Some(demand) = Demand::of(&clause) else {
            continue;
        };
        let offset = offsets[clause.index].unwrap_or(0);
        let Some(severity) = severity(
            offset as i64,
            demand,
            allocator_alignment(process, step.device),
        ) else {
            continue;
        };
        findings.report(severity, clause.on(step.device), || {
            if severity == Severity::Warning {
                return over_aligned(process, step.device, &clause, &clause, demand);
            }
            let describe = |other: Clause| {
                Some(format!(
                    "`{}` ({}) at +{}",
                    other.label(),
                    counted(other.entry().size, "byte"),
                    offsets[other.index]?
                ))
            };
            let packed: Vec<String> = step.clauses.iter().filter_map(describe).collect();
            let fix = Fix {
                remove: vec![clause.text().into()],
                add: format!("map(to: {})", clause.text()),
            };
            let message = format!(
                "{} lands {} into the buffer of firstprivate items",
                needs(&clause, demand),
                counted(offset, "byte")
            );
            let help = format!(
                "pass it with `{}` instead, which gives it a block of its own",
                fix.add
            );
            let newer = pack(PaddingRule::Base16)[clause.index]
                .is_some_and(|offset| offset.is_multiple_of(demand.alignment));
            let finding = Finding {
                fixes: vec![fix],
                ..Finding::new(message, help)
            };
            with_consequence(
                finding.note(format!(
                    "{llvm} packs them without regard to their types: {}",
                    packed.join(", ")
                )),
                offset as i64,
                newer,
            )
        });
    }
}

fn needs(clause: &Clause, demand: Demand) -> String {
    format!(
        "`{}` needs {}-byte alignment but",
        clause.label(),
        demand.alignment
    )
}

fn misplaced(
    process: &Process,
    clause: &Clause,
    creator: &Clause,
    demand: Demand,
    offset: i64,
    associated: bool,
) -> Finding {
    let llvm = process.table.llvm();
    let position = clause.object().and_then(|it| {
        Some((
            demand.address.checked_sub(it.start(clause.entry())?)?,
            it.r#type.size,
        ))
    });
    let what = match position {
        _ if !demand.of_array => String::new(),
        Some((byte, size)) if byte.is_multiple_of(size) => format!(" element {}", byte / size),
        Some((byte, _)) => format!(" byte {byte}"),
        None => " its first aligned element".into(),
    };
    let side = if offset < 0 { "before" } else { "into" };
    let message = format!(
        "{}{what} lands {} {side} its device block",
        needs(clause, demand),
        counted(offset.unsigned_abs(), "byte")
    );
    if associated {
        let help = format!(
            "give `omp_target_associate_ptr` a device offset that is a multiple of {}",
            demand.alignment
        );
        return with_consequence(Finding::new(message, help), offset, false);
    }
    let (help, fixes) = remedy::suggest(clause, creator, demand, llvm.padding_rule());
    let finding = Finding {
        fixes,
        layout: Layout::of(creator, llvm),
        ..Finding::new(message, help)
    }
    .note(cause(creator, llvm));
    let newer = remedy::aligns(
        creator.entry().begin - crate::layout::padding(creator, PaddingRule::Base16),
        demand,
    );
    with_consequence(finding, offset, newer)
}

fn cause(creator: &Clause, llvm: Llvm) -> String {
    let Some(first) = creator.members().min_by_key(|member| member.entry().begin) else {
        return format!(
            "the block starts at `{}`; the runtime pads only partly mapped structs",
            creator.text()
        );
    };
    let rule = llvm.padding_rule();
    let padding = match crate::layout::padding(creator, rule) {
        0 => "no padding".into(),
        bytes => format!("only {} of padding", counted(bytes, "byte")),
    };
    let prefix = first
        .object()
        .and_then(|object| Some(object.container.as_ref()?.prefix.as_str()))
        .unwrap_or_default();
    let first = first.text().strip_prefix(prefix).unwrap_or(first.text());
    format!(
        "the block starts at `{first}`; {llvm} keeps at most {}-byte alignment, so it added {padding}",
        rule.limit()
    )
}

fn with_consequence(finding: Finding, offset: i64, newer_llvm_aligns: bool) -> Finding {
    let kept = counted(alignment_of(offset as u64, GPU_BLOCK_ALIGNMENT), "byte");
    let finding = finding.note(format!(
        "a GPU would misalign it too, and traps if it is read or written more than {kept} at a time"
    ));
    match newer_llvm_aligns {
        true => finding.note(format!(
            "{} and later align it, with no change to the code",
            Llvm::BETTER_PADDING
        )),
        false => finding,
    }
}

fn over_aligned(
    process: &Process,
    device: i64,
    clause: &Clause,
    creator: &Clause,
    demand: Demand,
) -> Finding {
    let allocator = allocator_alignment(process, device);
    let message = format!(
        "{} this device aligns its blocks to only {allocator} bytes",
        needs(clause, demand)
    );
    let finding = Finding::new(message, remedy::place_by_hand(creator, demand));
    let finding = finding.note(
        "the runtime is never told a type's alignment, so each block is aligned or not by chance",
    );
    match demand.alignment <= GPU_BLOCK_ALIGNMENT {
        true => finding.note(format!(
            "a GPU aligns its blocks to {GPU_BLOCK_ALIGNMENT} bytes and is not affected"
        )),
        false => finding,
    }
}
