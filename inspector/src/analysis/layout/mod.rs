//! A mapped struct as it lies on the host and in its device block.

pub mod collector;
mod demand;
mod rows;

pub use demand::Demand;
pub use rows::{Row, State};

use super::replay::Clause;
use crate::input::debuginfo::model::Type;
use crate::input::place::Place;
use crate::text::counted;
use omplens_core::llvm::Behaviour;
use omplens_core::padding::PaddingRule;
use omplens_core::span::{Span, covered};
use rows::Drawing;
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

/// The struct that an entry maps, or maps part of.
pub struct Whole {
    pub r#type: Arc<Type>,
    pub address: u64,
}

impl Whole {
    pub fn of(clause: &Clause) -> Option<Self> {
        let parts = clause.parts();
        parts
            .iter()
            .find_map(Self::around)
            .or_else(|| parts.iter().find_map(Self::itself))
    }

    fn around(member: &Clause) -> Option<Self> {
        let object = member.object()?;
        let container = object.container.as_ref()?;
        Some(Self {
            r#type: container.r#type.clone(),
            address: object.start(member.entry())?.wrapping_sub(container.offset),
        })
    }

    fn itself(part: &Clause) -> Option<Self> {
        let r#type = part.object()?.r#type.element();
        if r#type.members().is_empty() {
            return None;
        }
        Some(Self {
            r#type: r#type.clone(),
            address: part.entry().begin,
        })
    }
}

impl Layout {
    /// The block that an entry allocates on a runtime, if it maps a struct or part of one.
    pub fn of(clause: &Clause, behaviour: &Behaviour) -> Option<Self> {
        let whole = Whole::of(clause);
        if whole.is_none() && !clause.map().combined {
            return None;
        }
        let entry = clause.entry();
        let parts = clause.parts();
        let block = behaviour.block_for(clause.map());
        let drawing = Drawing {
            address: whole.as_ref().map_or(entry.object_base(), |it| it.address),
            block: Span::between(block.origin, entry.span().end),
            parts: &parts,
        };
        let r#type = whole.as_ref().map(|whole| &whole.r#type);
        Some(Self {
            place: clause.site().place.clone(),
            subject: clause.label().into(),
            size: r#type.map(|it| it.size),
            alignment: r#type.map(|it| it.alignment.get()),
            r#type: r#type.map(|it| it.name.clone()),
            llvm: behaviour.llvm.major(),
            padding: block.padding,
            why: arithmetic(clause, behaviour, block.padding),
            // flang's entries overlap.
            mapped: covered(parts.iter().map(|part| part.entry().span()).collect()),
            block_size: drawing.block.len(),
            rows: match r#type {
                Some(r#type) => drawing.typed(r#type),
                None => drawing.untyped(),
            },
        })
    }

    pub fn is_misaligned(&self) -> bool {
        self.rows.iter().any(|row| row.state == State::Misaligned)
    }
}

fn arithmetic(clause: &Clause, behaviour: &Behaviour, padding: u64) -> String {
    if !clause.map().combined {
        return "a single item starts its block, with no padding".into();
    }
    let entry = clause.entry();
    let rule = behaviour.padding;
    let kept = rule.alignment(entry.base());
    let modulus = match rule {
        PaddingRule::Fixed8 => kept.to_string(),
        PaddingRule::Base16 => format!("min({}, the alignment of the base) = {kept}", rule.limit()),
    };
    let start = (entry.base() % kept).wrapping_add_signed(entry.offset) as i64;
    format!(
        "{} keeps the first mapped address modulo {modulus}: {start} mod {kept} = {} of padding",
        behaviour.llvm,
        counted(padding, "byte")
    )
}
