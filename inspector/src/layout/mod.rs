//! A mapped struct as it lies on the host and in its device block.

pub mod collector;
mod demand;

pub use demand::{Demand, allocator_alignment};

use crate::debuginfo::model::{Member, Role, Type};
use crate::place::Place;
use crate::replay::Clause;
use crate::text::counted;
use omplens_core::llvm::Llvm;
use omplens_core::padding::PaddingRule;
use omplens_core::span::Span;
use serde::Serialize;
use std::sync::Arc;

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Layout {
    #[serde(flatten)]
    pub place: Place,
    pub subject: String,
    /// The type's name, size and alignment are unknown without debug information.
    pub r#type: Option<String>,
    pub size: Option<u64>,
    pub alignment: Option<u64>,
    pub llvm: u32,
    pub padding: u64,
    /// The padding's arithmetic.
    pub why: String,
    /// The bytes that the directive names.
    pub mapped: u64,
    /// The bytes of the device block, padding included.
    pub block_size: u64,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Row {
    /// A member's declaration; `None` for a hole.
    pub member: Option<String>,
    /// How deep in nested structs it lies.
    pub depth: usize,
    pub offset: u64,
    pub size: u64,
    /// Its offset in the device block.
    pub device_offset: Option<i64>,
    pub needs: Option<u64>,
    pub state: State,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Mapped,
    Misaligned,
    PartlyMapped,
    /// Between mapped members, so it is allocated but never copied.
    Gap,
    NotMapped,
    Hole,
}

/// The struct that an entry maps, or maps part of.
pub struct Whole {
    pub r#type: Arc<Type>,
    pub address: u64,
}

impl Whole {
    pub fn of(clause: &Clause) -> Option<Self> {
        let as_member = |part: &Clause| {
            let (object, entry) = (part.object()?, part.entry());
            let container = object.container.as_ref()?;
            Some(Self {
                r#type: container.r#type.clone(),
                address: object.start(entry)?.wrapping_sub(container.offset),
            })
        };
        let as_itself = |part: &Clause| {
            let r#type = part.object()?.r#type.element().clone();
            (!r#type.members().is_empty()).then(|| Self {
                r#type,
                address: part.entry().begin,
            })
        };
        let parts = clause.parts();
        parts
            .iter()
            .find_map(as_member)
            .or_else(|| parts.iter().find_map(as_itself))
    }
}

/// The padding that an entry gets if it is the one to allocate.
pub fn padding(clause: &Clause, rule: PaddingRule) -> u64 {
    if clause.map().combined {
        rule.padding(clause.entry().base(), clause.entry().begin)
    } else {
        0
    }
}

impl Layout {
    /// The block that an entry allocates under a version, if it maps a struct or part of one.
    pub fn of(clause: &Clause, llvm: Llvm) -> Option<Self> {
        let (entry, whole, parts) = (clause.entry(), Whole::of(clause), clause.parts());
        if whole.is_none() && !clause.map().combined {
            return None;
        }
        let padding = padding(clause, llvm.padding_rule());
        let address = whole
            .as_ref()
            .map_or(entry.object_base(), |whole| whole.address);
        let block = Span {
            begin: entry.begin - padding,
            ..entry.span()
        };
        let mapped = covered(parts.iter().map(|part| part.entry().span()).collect());
        let mut drawing = Drawing {
            address,
            block,
            parts,
            rows: Vec::new(),
        };
        match &whole {
            Some(whole) => drawing.members(&whole.r#type, 0, 0),
            None => drawing.untyped(),
        }
        let r#type = whole.as_ref().map(|whole| &whole.r#type);
        Some(Self {
            place: clause.site().place.clone(),
            subject: clause.label().into(),
            size: r#type.map(|it| it.size),
            alignment: r#type.map(|it| it.alignment.get()),
            r#type: r#type.map(|it| it.name.clone()),
            llvm: llvm.major(),
            padding,
            why: arithmetic(clause, llvm, padding),
            mapped,
            block_size: block.len(),
            rows: drawing.rows,
        })
    }

    pub fn is_misaligned(&self) -> bool {
        self.rows.iter().any(|row| row.state == State::Misaligned)
    }
}

/// The bytes in any of the spans; flang's entries overlap.
pub fn covered(mut spans: Vec<Span>) -> u64 {
    spans.sort();
    let add = |(total, reached): (u64, u64), span: Span| {
        (
            total
                + Span {
                    begin: span.begin.max(reached),
                    ..span
                }
                .len(),
            reached.max(span.end),
        )
    };
    spans.into_iter().fold((0, 0), add).0
}

fn arithmetic(clause: &Clause, llvm: Llvm, padding: u64) -> String {
    if !clause.map().combined {
        return "a single item starts its block, with no padding".into();
    }
    let (rule, entry) = (llvm.padding_rule(), clause.entry());
    let kept = rule.alignment(entry.base());
    let modulus = match rule {
        PaddingRule::Fixed8 => "8".into(),
        PaddingRule::Base16 => format!("min(16, the alignment of the base) = {kept}"),
    };
    let start = (entry.base() % kept).wrapping_add(entry.offset as u64) as i64;
    format!(
        "{llvm} keeps the first mapped address modulo {modulus}: {start} mod {kept} = {} of padding",
        counted(padding, "byte")
    )
}

struct Drawing {
    address: u64,
    /// The host bytes that correspond to the device block.
    block: Span,
    parts: Vec<Clause>,
    rows: Vec<Row>,
}

impl Drawing {
    fn span(&self, offset: u64, size: u64) -> Span {
        Span::sized(self.address.wrapping_add(offset), size)
    }

    fn members(&mut self, r#type: &Type, start: u64, depth: usize) {
        // Nothing is known to follow a member of unknown size.
        let mut end = Some(0);
        for member in r#type.members() {
            self.hole(start, end.unwrap_or(member.offset), member.offset, depth);
            self.member(member, start.wrapping_add(member.offset), depth);
            end = (member.size > 0).then(|| {
                end.unwrap_or(0)
                    .max(member.offset.saturating_add(member.size))
            });
        }
        self.hole(start, end.unwrap_or(r#type.size), r#type.size, depth);
    }

    fn hole(&mut self, start: u64, from: u64, to: u64, depth: usize) {
        if from < to {
            let (offset, size) = (start.wrapping_add(from), to - from);
            let device_offset = self.device_offset(self.span(offset, size));
            self.rows.push(Row {
                member: None,
                depth,
                offset,
                size,
                device_offset,
                needs: None,
                state: State::Hole,
            });
        }
    }

    fn member(&mut self, member: &Member, offset: u64, depth: usize) {
        let span = self.span(offset, member.size.max(1));
        let needs = (member.role != Role::BitField).then_some(member.alignment.get());
        let is_whole = self
            .parts
            .iter()
            .any(|part| part.entry().span().covers(span));
        let inside: Vec<&Clause> = self
            .parts
            .iter()
            .filter(|part| part.entry().span().overlaps(span))
            .collect();
        let state = if is_whole {
            let is_broken = |needs: u64| {
                span.begin.is_multiple_of(needs) && !self.block.begin.is_multiple_of(needs)
            };
            if needs.is_some_and(is_broken) {
                State::Misaligned
            } else {
                State::Mapped
            }
        } else if inside.iter().any(|part| {
            Demand::of(part)
                .is_some_and(|demand| !self.block.begin.is_multiple_of(demand.alignment))
        }) {
            State::Misaligned
        } else if !inside.is_empty() {
            State::PartlyMapped
        } else if self
            .parts
            .iter()
            .any(|part| part.entry().begin < span.begin)
            && self.block.covers(span)
        {
            State::Gap
        } else {
            State::NotMapped
        };
        let opens = !member.r#type.members().is_empty() && !is_whole && !inside.is_empty();
        let state = if opens { State::PartlyMapped } else { state };
        let name = if member.role == Role::Base {
            "(base)"
        } else {
            &member.name
        };
        let device_offset = self
            .device_offset(span)
            .filter(|_| state != State::NotMapped);
        self.rows.push(Row {
            member: Some(member.r#type.declare(name)),
            depth,
            offset,
            size: member.size,
            device_offset,
            needs,
            state,
        });
        if opens {
            self.members(&member.r#type, offset, depth + 1);
        }
    }

    fn untyped(&mut self) {
        for part in self
            .parts
            .clone()
            .iter()
            .filter(|part| part.entry().size > 0)
        {
            let span = part.entry().span();
            let (member, offset) = (
                Some(part.text().into()),
                span.begin.wrapping_sub(self.address),
            );
            let device_offset = self.device_offset(span);
            self.rows.push(Row {
                member,
                depth: 0,
                offset,
                size: span.len(),
                device_offset,
                needs: None,
                state: State::Mapped,
            });
        }
        self.rows.sort_by_key(|row| row.offset);
    }

    fn device_offset(&self, span: Span) -> Option<i64> {
        self.block
            .overlaps(span)
            .then(|| span.begin.wrapping_sub(self.block.begin) as i64)
    }
}
