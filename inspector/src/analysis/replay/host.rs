//! The host's bad accesses and the races of unfinished tasks, joined with their source and with the
//! mappings that they are about, which may have ended.

use super::catalog::Catalog;
use super::clause::{Clause, Clauses, Site};
use super::mapping::Mapping;
use super::touch::CodeSource;
use omplens_core::regions::RegionMap;
use omplens_core::span::Span;
use omplens_core::trace::{self, HostAccess, Party};
use rustc_hash::FxHashMap;
use std::rc::Rc;

pub struct HostTouch {
    pub seen: HostAccess,
    pub source: CodeSource,
    pub mapping: Option<Rc<Mapping>>,
    /// The latest copy to these bytes.
    pub fetch: Option<Clause>,
}

pub struct Race {
    pub seen: trace::Race,
    pub unfinished: Racer,
    pub other: Racer,
    pub mapping: Option<Rc<Mapping>>,
    /// The kernel's argument that leads to a block which is no mapping's.
    pub argument: Option<Clause>,
}

/// One side of a race.
pub struct Racer {
    /// Its construct, unless it is the host's own code or a routine.
    pub site: Option<Rc<Site>>,
    /// Its instruction or call, unless it is a directive's copy.
    pub source: Option<CodeSource>,
}

/// What is kept of earlier constructs while the host is checked. Its size follows the distinct
/// addresses that have been mapped and not freed.
#[derive(Default)]
pub struct Earlier {
    pub(super) ended: RegionMap<Rc<Mapping>>,
    pub(super) fetches: RegionMap<Clause>,
    /// Each launch's latest list, by its site's id.
    pub(super) lists: FxHashMap<usize, Rc<Clauses>>,
}

impl Earlier {
    pub(super) fn forget(&mut self, span: Span) {
        self.ended.remove_overlapping(span);
        self.fetches.remove_overlapping(span);
    }

    pub(super) fn argument_of(&self, racer: &Racer, party: &Party) -> Option<Clause> {
        let list = self.lists.get(&racer.site.as_ref()?.id)?;
        list.iter().nth(party.argument? as usize)
    }
}

impl Racer {
    pub(super) fn new(catalog: &Catalog, party: &Party) -> Self {
        let site = party.site.and_then(|it| catalog.site(it)).cloned();
        let source = (!party.stack.is_empty())
            .then(|| CodeSource::new(catalog, site.as_deref(), &party.stack));
        Self { site, source }
    }
}
