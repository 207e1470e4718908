//! The words of a misalignment.

use super::advice;
use crate::analysis::finding::Finding;
use crate::analysis::layout::{Demand, Layout};
use crate::analysis::replay::{Clause, Mapping};
use crate::text::counted;
use omplens_core::llvm::{Behaviour, Llvm};
use omplens_core::model::Tenure;
use omplens_core::padding::GPU_BLOCK_ALIGNMENT;
use omplens_core::span::alignment_of;

/// The start of each message.
pub fn needs(clause: &Clause, demand: Demand) -> String {
    format!(
        "`{}` needs {}-byte alignment but",
        clause.label(),
        demand.alignment
    )
}

pub fn misplaced(
    behaviour: &Behaviour,
    clause: &Clause,
    mapping: &Mapping,
    demand: Demand,
    offset: i64,
) -> Finding {
    let side = if offset < 0 { "before" } else { "into" };
    let message = format!(
        "{}{} lands {} {side} its device block",
        needs(clause, demand),
        demanding_part(clause, demand),
        counted(offset.unsigned_abs(), "byte")
    );
    if matches!(mapping.tenure, Tenure::Associated { .. }) {
        let help = format!(
            "give `omp_target_associate_ptr` a device offset that is a multiple of {}",
            demand.alignment
        );
        return Finding::new(message, help).note(consequence(offset));
    }
    let creator = mapping.origin();
    let advice = advice::suggest(clause, creator, demand, behaviour);
    let finding = Finding {
        layout: Layout::of(creator, behaviour),
        ..Finding::new(message, advice.help)
    };
    finding
        .mended_by(advice.remedy)
        .note(cause(creator, behaviour))
        .note(consequence(offset))
        .maybe_note(advice.caveat)
        .maybe_note(upgrade(|newer| {
            demand.is_met_by(newer.block_for(creator.map()).origin)
        }))
}

/// For an address that the padding rule does not explain.
pub fn observed(clause: &Clause, creator: &Clause, demand: Demand, offset: i64) -> Finding {
    let message = format!(
        "{} its device address is {} past a multiple of that",
        needs(clause, demand),
        counted(offset as u64 % demand.alignment, "byte")
    );
    let help = format!(
        "map all of it, `map({}: {})`, so that it starts its block",
        creator.map_type(),
        creator.label()
    );
    Finding::new(message, help)
        .note("this address was observed; how this runtime pads is not known")
        .note(consequence(offset))
}

/// Where in an aligned array the alignment is owed; nothing for any other item.
fn demanding_part(clause: &Clause, demand: Demand) -> String {
    if !demand.of_array {
        return String::new();
    }
    if let Some(object) = clause.object()
        && let Some(start) = object.start(clause.entry())
        && let Some(byte) = demand.address.checked_sub(start)
    {
        let size = object.r#type.size;
        if byte.is_multiple_of(size) {
            return format!(" element {}", byte / size);
        }
        return format!(" byte {byte}");
    }
    " its first aligned element".into()
}

fn cause(creator: &Clause, behaviour: &Behaviour) -> String {
    let members = creator.members();
    let Some(first) = members.iter().min_by_key(|member| member.entry().begin) else {
        return format!(
            "the block starts at `{}`; the runtime pads only partly mapped structs",
            creator.text()
        );
    };
    let padding = match behaviour.block_for(creator.map()).padding {
        0 => "no padding".into(),
        size => format!("only {} of padding", counted(size, "byte")),
    };
    let container = first.object().and_then(|object| object.container.as_ref());
    let prefix = container.map_or("", |container| &container.prefix);
    let name = first.text().strip_prefix(prefix).unwrap_or(first.text());
    format!(
        "the block starts at `{name}`; {} keeps at most {}-byte alignment, so it added {padding}",
        behaviour.llvm,
        behaviour.padding.limit()
    )
}

pub fn consequence(offset: i64) -> String {
    let kept = counted(alignment_of(offset as u64, GPU_BLOCK_ALIGNMENT), "byte");
    format!(
        "a GPU would misalign it too, and traps if it is read or written more than {kept} at a \
         time"
    )
}

/// Says so if the runtimes with the newest padding rule would align it.
pub fn upgrade(aligns: impl Fn(&Behaviour) -> bool) -> Option<String> {
    let newest = Llvm::NEWEST.behaviour();
    if !aligns(&newest) {
        return None;
    }
    let first = Llvm::first_that(|it| it.padding == newest.padding);
    Some(format!(
        "{first} and later align it, with no change to the code"
    ))
}

pub fn over_aligned(allocator: u64, clause: &Clause, creator: &Clause, demand: Demand) -> Finding {
    let message = format!(
        "{} this device aligns its blocks to only {allocator} bytes",
        needs(clause, demand)
    );
    let finding = Finding::new(message, advice::place_by_hand(creator, demand)).note(
        "the runtime is never told a type's alignment, so each block is aligned or not by chance",
    );
    if demand.alignment > GPU_BLOCK_ALIGNMENT {
        return finding;
    }
    finding.note(format!(
        "a GPU aligns its blocks to {GPU_BLOCK_ALIGNMENT} bytes and is not affected"
    ))
}
