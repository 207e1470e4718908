//! A struct's members and holes, each with its place in the device block.

use super::demand::Demand;
use crate::analysis::replay::Clause;
use crate::input::debuginfo::model::{Member, Role, Type};
use omplens_core::span::Span;
use serde::Serialize;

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

pub struct Drawing<'a> {
    /// The struct's host address.
    pub address: u64,
    /// The host bytes that correspond to the device block.
    pub block: Span,
    pub parts: &'a [Clause],
}

impl Drawing<'_> {
    pub fn typed(&self, r#type: &Type) -> Vec<Row> {
        self.members(r#type, 0, 0)
    }

    /// Without a type, only the parts that the directive names are known.
    pub fn untyped(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        for part in self.parts {
            let span = part.entry().span();
            if span.is_empty() {
                continue;
            }
            rows.push(Row {
                member: Some(part.text().into()),
                depth: 0,
                offset: span.begin.wrapping_sub(self.address),
                size: span.len(),
                device_offset: self.device_offset(span),
                needs: None,
                state: State::Mapped,
            });
        }
        rows.sort_by_key(|row| row.offset);
        rows
    }

    fn members(&self, r#type: &Type, start: u64, depth: usize) -> Vec<Row> {
        let mut rows = Vec::new();
        // Nothing is known to follow a member of unknown size.
        let mut end = Some(0);
        for member in r#type.members() {
            if let Some(end) = end
                && end < member.offset
            {
                rows.push(self.hole(start.wrapping_add(end), member.offset - end, depth));
            }
            rows.extend(self.member(member, start.wrapping_add(member.offset), depth));
            let own_end = member.offset.saturating_add(member.size);
            end = (member.size > 0).then_some(own_end.max(end.unwrap_or(0)));
        }
        if let Some(end) = end
            && end < r#type.size
        {
            rows.push(self.hole(start.wrapping_add(end), r#type.size - end, depth));
        }
        rows
    }

    fn hole(&self, offset: u64, size: u64, depth: usize) -> Row {
        Row {
            member: None,
            depth,
            offset,
            size,
            device_offset: self.device_offset(self.span(offset, size)),
            needs: None,
            state: State::Hole,
        }
    }

    /// A struct that is only partly mapped is followed by its own members.
    fn member(&self, member: &Member, offset: u64, depth: usize) -> Vec<Row> {
        let span = self.span(offset, member.size.max(1));
        let needs = (member.role != Role::BitField).then_some(member.alignment.get());
        let is_struct = !member.r#type.members().is_empty();
        let opens = is_struct && !self.is_whole(span) && self.parts_in(span).next().is_some();
        let state = if opens {
            State::PartlyMapped
        } else {
            self.state(span, needs)
        };
        let name = match member.role {
            Role::Base => "(base)",
            _ => &member.name,
        };
        let device_offset = match state {
            State::NotMapped => None,
            _ => self.device_offset(span),
        };
        let mut rows = vec![Row {
            member: Some(member.r#type.declare(name)),
            depth,
            offset,
            size: member.size,
            device_offset,
            needs,
            state,
        }];
        if opens {
            rows.extend(self.members(&member.r#type, offset, depth + 1));
        }
        rows
    }

    fn state(&self, span: Span, needs: Option<u64>) -> State {
        if self.is_whole(span) {
            let needs = needs.unwrap_or(1);
            if span.begin.is_multiple_of(needs) && !self.block.begin.is_multiple_of(needs) {
                return State::Misaligned;
            }
            return State::Mapped;
        }
        let mut demands = self.parts_in(span).filter_map(Demand::of);
        let follows_a_part = self.parts.iter().any(|it| it.entry().begin < span.begin);
        if demands.any(|demand| !demand.is_met_by(self.block.begin)) {
            State::Misaligned
        } else if self.parts_in(span).next().is_some() {
            State::PartlyMapped
        } else if follows_a_part && self.block.covers(span) {
            State::Gap
        } else {
            State::NotMapped
        }
    }

    fn is_whole(&self, span: Span) -> bool {
        self.parts.iter().any(|it| it.entry().span().covers(span))
    }

    fn parts_in(&self, span: Span) -> impl Iterator<Item = &Clause> {
        self.parts
            .iter()
            .filter(move |part| part.entry().span().overlaps(span))
    }

    fn span(&self, offset: u64, size: u64) -> Span {
        Span::sized(self.address.wrapping_add(offset), size)
    }

    fn device_offset(&self, span: Span) -> Option<i64> {
        let offset = span.begin.wrapping_sub(self.block.begin) as i64;
        self.block.overlaps(span).then_some(offset)
    }
}
