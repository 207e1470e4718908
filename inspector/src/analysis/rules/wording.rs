//! What several rules need to say about ranges and counts.

use super::indexing::Indexing;
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Clause, Past, Process, Site};
use crate::input::debuginfo::model::Shape;
use crate::text::{bytes, counted};
use omplens_core::model::Action;
use omplens_core::span::Span;

const COUNT_CHANGES_SHOWN: usize = 8;

/// Consecutive elements or bytes of an item.
struct Run {
    first: i64,
    count: u64,
}

/// "elements 1 to 32 of `grid`", or the same in bytes without a type.
pub fn range(clause: &Clause, span: Span) -> String {
    if let Some(indexing) = Indexing::of_clause(clause).filter(|_| clause.item().fortran) {
        return indexing.range(span);
    }
    let entry = clause.entry();
    let has_base = entry.has_object_base();
    if let Some(run) = in_elements(clause, span).filter(|_| has_base) {
        let counting = if clause.item().fortran {
            " (counted from 0)"
        } else {
            ""
        };
        return format!("{}{counting} of `{}`", run.name("element"), clause.label());
    }
    let start = match clause.object() {
        None if has_base => entry.object_base(),
        _ => entry.begin,
    };
    let run = Run {
        first: span.begin.wrapping_sub(start) as i64,
        count: span.len(),
    };
    format!("{} of `{}`", run.name("byte"), clause.label())
}

fn in_elements(clause: &Clause, span: Span) -> Option<Run> {
    let object = clause.object()?;
    let size = match object.r#type.shape {
        _ if object.is_section => object.r#type.size,
        Shape::Array(_) => object.r#type.element().size,
        _ => return None,
    };
    let offset = span.begin.wrapping_sub(object.start(clause.entry())?) as i64;
    if size == 0 || !offset.unsigned_abs().is_multiple_of(size) || !span.len().is_multiple_of(size)
    {
        return None;
    }
    Some(Run {
        first: offset / size as i64,
        count: span.len() / size,
    })
}

impl Run {
    fn name(&self, unit: &str) -> String {
        let first = self.first;
        if self.count <= 1 {
            return format!("{unit} {first}");
        }
        let last = i128::from(first) + i128::from(self.count) - 1;
        format!("{unit}s {first} to {last}")
    }
}

/// Points at the directive that made a mapping.
pub fn with_origin(finding: Finding, origin: &Clause) -> Finding {
    finding.also(origin.site(), format!("mapped `{}`", origin.text()))
}

/// The changes at one directive.
struct Repeated<'a> {
    latest: &'a Past,
    times: u64,
}

/// What has changed the count since the mapping at `span` was last made. A directive stands once,
/// where it last ran.
pub fn count_history(process: &Process, device: i64, span: Span) -> Option<String> {
    let mut changes: Vec<Repeated> = Vec::new();
    for past in process.recent_counts.overlapping(device, span) {
        let is_same = |it: &&mut Repeated| {
            it.latest.action == past.action && it.latest.site.id == past.site.id
        };
        match changes.iter_mut().find(is_same) {
            Some(known) => known.times += 1,
            None => changes.push(Repeated {
                latest: past,
                times: 1,
            }),
        }
        if past.action == Action::Created || changes.len() == COUNT_CHANGES_SHOWN {
            break;
        }
    }
    let steps: Vec<String> = changes.iter().rev().map(count_change).collect();
    (!steps.is_empty()).then(|| format!("its count: {}", steps.join(", ")))
}

fn count_change(change: &Repeated) -> String {
    let past = change.latest;
    let mut place = past.site.place.brief();
    if change.times > 1 {
        place += &format!(" {} times", change.times);
    }
    match past.action {
        Action::Created => format!("made at {place} (1)"),
        Action::Found => format!("entered at {place} ({})", past.count),
        Action::Removed if past.deletes => format!("deleted at {place}"),
        Action::Removed => format!("removed at {place}"),
        _ => format!("released at {place} ({})", past.count),
    }
}

/// "4 bytes of 64"
pub fn share(part: u64, whole: Span) -> String {
    if part == whole.len() {
        format!("all {}", bytes(part))
    } else {
        format!("{} of {}", counted(part, "byte"), whole.len())
    }
}

/// Anywhere later, or with more bytes, the update could overwrite what kernels have written.
pub fn send_help(site: &Site, items: &str) -> String {
    format!(
        "put `{} target update to({items})` right after the host's change; name only the changed \
         part if kernels write to the rest",
        site.sentinel()
    )
}

pub fn fetch_help(site: &Site, items: &str) -> String {
    format!(
        "put `{} target update from({items})` after the kernel, before the host reads it; name only \
         what kernels wrote if the host writes to the rest",
        site.sentinel()
    )
}

/// The help for a clause such as `map(a[n])`, where the elements before `a[n]` were wanted.
pub fn missing_colon(clause: &Clause) -> Option<String> {
    let text = clause.text();
    let (array, length) = text.strip_suffix(']')?.split_once('[')?;
    if length.contains([':', '[']) {
        return None;
    }
    Some(format!(
        "`{text}` maps that one element, and `{array}[0:{length}]` was probably meant"
    ))
}
