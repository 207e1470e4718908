//! A kernel's bad access, joined with its source and with the mappings as they were.

use super::catalog::Catalog;
use super::clause::Site;
use super::mapping::Mapping;
use crate::input::debuginfo::model::Type;
use crate::input::names::is_outlined;
use crate::input::place::Place;
use omplens_core::trace::{Access, Code};
use std::rc::Rc;
use std::sync::Arc;

pub struct Touch {
    pub seen: Access,
    pub source: CodeSource,
    /// The live mapping whose block it is about.
    pub mapping: Option<Rc<Mapping>>,
    /// The mapping that holds the pointer which led there.
    pub holder: Option<Rc<Mapping>>,
    /// The type of the mapped variable, where its clause has none: it is global, or of variable
    /// length.
    pub variable_type: Option<Arc<Type>>,
    /// It really reads a copy of these bytes.
    pub unset_copy: Option<Box<UnsetCopy>>,
}

pub struct UnsetCopy {
    /// Where a kernel made it.
    pub place: Place,
    pub to: Option<Rc<Mapping>>,
}

/// An instruction, in the user's terms.
pub struct CodeSource {
    /// The innermost line that is the user's own.
    pub place: Place,
    /// The library function that was called there, if the instruction lies inside one.
    pub callee: Option<String>,
    /// The calls that led to `place`, inlined or not, from the innermost outwards.
    pub calls: Vec<Call>,
}

pub struct Call {
    pub place: Place,
    pub callee: String,
}

impl Touch {
    /// The host address that corresponds to its first byte.
    pub fn host_address(&self) -> Option<u64> {
        self.seen.block?.to_host(self.seen.span.begin)
    }
}

impl CodeSource {
    /// `launch` is that of a kernel's instruction.
    pub fn new(catalog: &Catalog, launch: Option<&Site>, stack: &[Code]) -> Self {
        let frames = catalog.frames_with_source(stack);
        let own = frames.iter().position(Place::is_users).unwrap_or(0);
        let mut place = frames.get(own).cloned().unwrap_or_default();
        let mut calls = Vec::new();
        for pair in frames.get(own..).unwrap_or_default().windows(2) {
            match &pair[0].function {
                Some(callee)
                    if !is_outlined(callee)
                        && !["main", "main program"].contains(&callee.as_str())
                        && (launch.is_some() || pair[1].is_users()) =>
                {
                    calls.push(Call {
                        place: pair[1].clone(),
                        callee: callee.clone(),
                    })
                }
                _ => break,
            }
        }
        if place.line.is_some() && place.function.as_deref().is_some_and(is_outlined) {
            place.function = launch.and_then(|it| it.place.function.clone());
        }
        let callee = own
            .checked_sub(1)
            .and_then(|it| frames[it].function.clone());
        Self {
            place,
            callee: callee.filter(|it| !is_outlined(it)),
            calls,
        }
    }
}
