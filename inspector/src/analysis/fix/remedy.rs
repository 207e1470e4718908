//! What a rule proposes. It becomes an edit only once every run has been seen.

use super::hazards::{Hazard, Hazards};
use crate::analysis::replay::Clause;
use crate::input::directive::{Change, Directive, Header, ItemIndex};
use crate::input::place::Place;
use omplens_core::map::Flags;
use omplens_core::trace::Construct;

#[derive(Clone, Debug, PartialEq)]
pub struct Remedy {
    pub place: Place,
    /// The item whose runs decide.
    label: String,
    aim: Aim,
    /// What to try if a run forbids this.
    otherwise: Option<Box<Self>>,
}

#[derive(Clone, Debug, PartialEq)]
enum Aim {
    Always(Item),
    CopyIn(Item),
    CopyOut(Item),
    /// Leave out the copies that no run needs.
    Tighten(Item),
    /// `None` if the source does not list the items.
    Realign(Option<Vec<Change>>),
}

/// A list item, or a variable that a directive could list.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    text: String,
    listing: Listing,
    copies: Copies,
    is_in_exit_data: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Listing {
    At(ItemIndex),
    /// It is mapped implicitly, or needs no map.
    Absent,
    /// A macro or a mapper lists it, or the source is missing.
    Hidden,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Copies {
    pub to: bool,
    pub from: bool,
}

/// What the runs allow.
pub enum Verdict {
    Change(Plan),
    /// A run would break.
    Forbidden(Hazard),
    Needless,
}

pub struct Plan {
    /// `None` where the rule's own help says it.
    pub help: Option<String>,
    pub changes: Result<Vec<Change>, &'static str>,
    pub removes_copies: bool,
}

const UNLISTED: &str = "the directive does not list it in plain words";

impl Copies {
    pub const TO: Self = Self {
        to: true,
        from: false,
    };
    pub const FROM: Self = Self {
        to: false,
        from: true,
    };
    pub const NONE: Self = Self {
        to: false,
        from: false,
    };
}

impl std::ops::BitOr for Copies {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            to: self.to || other.to,
            from: self.from || other.from,
        }
    }
}

impl Clause {
    pub fn copies(&self) -> Copies {
        let map_type = self.map_type();
        Copies {
            to: map_type.starts_with("to"),
            from: map_type.ends_with("from"),
        }
    }

    /// A clause for it that makes these copies, and that its directive accepts.
    pub fn remapped(&self, copies: Copies) -> String {
        let item = Item::of(self);
        format!("map({}: {})", item.map_type(copies), item.text)
    }
}

impl Item {
    fn of(clause: &Clause) -> Self {
        let directive = clause.site().source();
        let is_written = |it: &ItemIndex| directive.is_some_and(|d| d.map_type(*it).is_some());
        let listing = match clause.listed().filter(is_written) {
            Some(index) => Listing::At(index),
            None if can_be_added(clause, directive) => Listing::Absent,
            None => Listing::Hidden,
        };
        Self {
            text: clause.listed_parts(),
            listing,
            copies: clause.copies(),
            is_in_exit_data: clause.is_in_exit_data(),
        }
    }

    fn map_type(&self, copies: Copies) -> &'static str {
        match (copies.to, copies.from) {
            (true, true) => "tofrom",
            (true, false) => "to",
            (false, true) => "from",
            (false, false) if self.is_in_exit_data => "release",
            (false, false) => "alloc",
        }
    }

    fn plan(&self, lead: &str, adds_always: bool, copies: Copies) -> Plan {
        let header = Header {
            adds_always,
            map_type: self.map_type(copies),
        };
        let always = if adds_always { "always, " } else { "" };
        let clause = format!("`map({always}{}: {})`", header.map_type, self.text);
        let (verb, changes) = match self.listing {
            Listing::At(index) => ("writing", Ok(vec![Change::Remap(index, header)])),
            Listing::Absent => ("adding", Ok(vec![Change::Add(header, self.text.clone())])),
            Listing::Hidden => ("writing", Err(UNLISTED)),
        };
        Plan {
            help: Some(format!("{lead} by {verb} {clause}")),
            changes,
            removes_copies: false,
        }
    }
}

/// A whole variable that the compiler maps by itself.
fn can_be_added(clause: &Clause, directive: Option<&Directive>) -> bool {
    let name = clause.text();
    clause.has(Flags::IMPLICIT)
        && clause.map().component.is_none()
        && clause.item().expression.is_some()
        && name.chars().all(|c| c.is_alphanumeric() || c == '_')
        && !clause.entry().span().is_empty()
        && directive.is_some_and(|it| !it.mentions(name))
}

impl Remedy {
    fn new(place: &Place, label: &str, aim: Aim) -> Self {
        Self {
            place: place.clone(),
            label: label.into(),
            aim,
            otherwise: None,
        }
    }

    fn of(clause: &Clause, aim: fn(Item) -> Aim) -> Self {
        Self::new(&clause.site().place, clause.label(), aim(Item::of(clause)))
    }

    pub fn always(clause: &Clause) -> Self {
        Self::of(clause, Aim::Always)
    }

    /// `None` if the clause has that copy, or is no directive's.
    pub fn copy_in(clause: &Clause) -> Option<Self> {
        let is_missing = !clause.copies().to && clause.entry().is_mapped();
        is_missing.then(|| Self::of(clause, Aim::CopyIn))
    }

    pub fn copy_out(clause: &Clause) -> Option<Self> {
        (!clause.copies().from).then(|| Self::of(clause, Aim::CopyOut))
    }

    /// `None` for an update, and for a copy that the program insists on.
    pub fn tighten(clause: &Clause) -> Option<Self> {
        let is_plain = clause.site().kind != Construct::Update
            && (clause.item().fortran || !clause.has(Flags::ALWAYS));
        is_plain.then(|| Self::of(clause, Aim::Tighten))
    }

    /// An `always` map on a kernel does what an update beside it would, and shares the kernel's
    /// `device`, `if` and `depend` clauses.
    pub fn update_at(kernel: &Place, name: &str, copies: Copies) -> Self {
        let directive = Directive::at(kernel);
        let listing = match &directive {
            Some(it) if !it.mentions(name) => Listing::Absent,
            Some(it) => it.find(name).map_or(Listing::Hidden, Listing::At),
            None => Listing::Hidden,
        };
        let item = Item {
            text: name.into(),
            listing,
            copies,
            is_in_exit_data: false,
        };
        Self::new(kernel, name, Aim::Always(item))
    }

    pub fn realign(place: &Place, label: &str, changes: Option<Vec<Change>>) -> Self {
        Self::new(place, label, Aim::Realign(changes))
    }

    pub fn or(mut self, otherwise: Option<Self>) -> Self {
        self.otherwise = otherwise.map(Box::new);
        self
    }

    /// Also gives the remedy that was judged last.
    pub fn judge(&self, hazards: &Hazards) -> (&Self, Verdict) {
        let verdict = self.own_verdict(&|hazard| hazards.has(&self.place, &self.label, hazard));
        match (&verdict, &self.otherwise) {
            (Verdict::Forbidden(_), Some(otherwise)) => otherwise.judge(hazards),
            _ => (self, verdict),
        }
    }

    fn own_verdict(&self, has: &dyn Fn(Hazard) -> bool) -> Verdict {
        use Hazard::*;
        let mut forbidding = Vec::new();
        let mut needed = None;
        let mut plan = match &self.aim {
            Aim::Always(item) => {
                if item.copies.to {
                    forbidding.push(DeviceIsNewer);
                    needed = Some(NotCompared);
                }
                if item.copies.from && !item.copies.to {
                    forbidding.extend([HostIsNewer, HasUnsetBytes]);
                    needed = Some(NotChecked);
                }
                forbidding.push(SharesObject);
                item.plan("make it copy", true, item.copies)
            }
            Aim::CopyIn(item) => {
                let copies = item.copies | Copies::TO;
                item.plan("if it is an input, send it", false, copies)
            }
            Aim::CopyOut(item) => {
                forbidding.extend([HostIsNewer, HasUnsetBytes, IsScratch, HasOtherReferences]);
                needed = Some(NotChecked);
                let copies = item.copies | Copies::FROM;
                item.plan("unless it is scratch space, copy it back", false, copies)
            }
            Aim::Tighten(item) => return tightened(item, has),
            Aim::Realign(changes) => {
                forbidding.push(SharesObject);
                Plan {
                    help: None,
                    changes: changes.clone().ok_or(UNLISTED),
                    removes_copies: false,
                }
            }
        };
        if let Some(hazard) = forbidding.into_iter().find(|hazard| has(*hazard)) {
            return Verdict::Forbidden(hazard);
        }
        if let Some(missing) = needed.filter(|hazard| has(*hazard)) {
            plan.changes = Err(missing.explanation());
        }
        Verdict::Change(plan)
    }
}

fn tightened(item: &Item, has: &dyn Fn(Hazard) -> bool) -> Verdict {
    let is_partly_present = item.listing == Listing::Absent && has(Hazard::SharesObject);
    if has(Hazard::NotChecked) || is_partly_present {
        return Verdict::Needless;
    }
    let from = item.copies.from && has(Hazard::NeedsCopyOut);
    let to = item.copies.to && (has(Hazard::NeedsCopyIn) || from && has(Hazard::ReturnsInput));
    let copies = Copies { to, from };
    if copies == item.copies {
        let hazard = if to {
            Hazard::NeedsCopyIn
        } else {
            Hazard::NeedsCopyOut
        };
        return Verdict::Forbidden(hazard);
    }
    Verdict::Change(Plan {
        removes_copies: true,
        ..item.plan("if every run is like these, save the copy", false, copies)
    })
}

impl Hazard {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::NotCompared => "only a run with --deep shows whether it is safe",
            Self::NotChecked => "only a run with --sanitize shows whether it is safe",
            Self::NeedsCopyIn | Self::NeedsCopyOut | Self::ReturnsInput => {
                "some runs of the directive need the copy"
            }
            Self::DeviceIsNewer => "a copy of all of it could overwrite what kernels have written",
            Self::HostIsNewer => "a copy of all of it could overwrite what the host has written",
            Self::HasUnsetBytes => {
                "a copy of all of it would bring back bytes that nothing has set"
            }
            Self::IsScratch => "some runs of the directive use it as scratch space",
            Self::HasOtherReferences => "the `delete` also ends other references to it",
            Self::SharesObject => "another mapping holds part of the same object",
        }
    }
}
