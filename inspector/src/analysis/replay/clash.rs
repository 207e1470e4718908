//! A conflict between a kernel's threads, joined with its source and its mapping.

use super::catalog::Catalog;
use super::clause::Site;
use super::mapping::Mapping;
use super::touch::CodeSource;
use crate::input::syntax::Statement;
use omplens_core::trace::{Conflict, Rival};
use std::rc::Rc;

pub struct Clash {
    pub seen: Conflict,
    pub earlier: Contender,
    pub later: Contender,
    pub mapping: Option<Rc<Mapping>>,
}

pub struct Contender {
    pub seen: Rival,
    pub source: CodeSource,
    /// `None` without its source file.
    pub statement: Option<Statement>,
    /// The source's place is only that of the code nearby.
    pub has_lost_its_line: bool,
}

impl Contender {
    pub(super) fn new(catalog: &Catalog, launch: &Site, seen: Rival) -> Self {
        let source = CodeSource::new(catalog, Some(launch), &[seen.code]);
        Self {
            statement: catalog.statement(launch, &source.place),
            has_lost_its_line: source.place.line.is_some() && catalog.has_lost_its_line(seen.code),
            source,
            seen,
        }
    }

    pub fn writes(&self) -> bool {
        self.seen.operation.writes()
    }

    /// It stands at a directive or at the head of a loop.
    pub fn is_generated(&self) -> bool {
        self.statement.as_ref().is_some_and(|it| it.is_generated)
    }

    /// An atomic load or store is a plain move, which only the source tells.
    pub fn is_atomic(&self) -> bool {
        self.seen.is_atomic
            || self.statement.as_ref().is_some_and(|it| it.is_atomic)
            || self
                .source
                .callee
                .as_ref()
                .is_some_and(|it| it.contains("atomic"))
    }
}

impl Clash {
    pub fn sides(&self) -> [&Contender; 2] {
        [&self.earlier, &self.later]
    }

    /// The later one, if both write.
    pub fn writer(&self) -> &Contender {
        if self.later.writes() {
            &self.later
        } else {
            &self.earlier
        }
    }

    pub fn is_within_a_team(&self) -> bool {
        self.seen.earlier.team == self.seen.later.team
    }

    pub fn host_address(&self) -> Option<u64> {
        self.seen.block?.to_host(self.seen.span.begin)
    }
}
