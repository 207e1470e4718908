//! What a rule proposes. It becomes an edit only once every run has been seen.

use super::hazards::{Hazard, Hazards};
use crate::analysis::replay::Clause;
use crate::input::directive::{Change, Directive, Header, ItemIndex};
use crate::input::place::Place;
use crate::input::syntax::UpdatePoint;
use omplens_core::map::Flags;
use omplens_core::trace::Construct;

#[derive(Clone, Debug, PartialEq)]
pub struct Remedy {
    pub place: Place,
    /// The item whose runs decide.
    label: String,
    /// The `declare target` variable whose runs decide too.
    variable: Option<String>,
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
    /// Put this directive on a line of its own.
    Insert {
        at: Box<Place>,
        directive: String,
        indent: String,
    },
    /// `None` if the source does not list the items.
    Realign(Option<Vec<Change>>),
    /// Add a `reduction` clause with this operator, for this scalar.
    Reduce(String, String),
    /// This occurrence has no edit, for that reason, so the others' edits would leave the bug.
    Nothing(&'static str),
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
#[derive(PartialEq)]
pub struct Plan {
    /// `None` where the rule's own help says it.
    pub help: Option<String>,
    /// `None` if the source does not list the item.
    pub changes: Option<Vec<Change>>,
    /// A line to put before the place, which is then no directive's.
    pub new_line: Option<String>,
}

/// What forbids each aim. The first that holds is given as the reason.
mod forbidding {
    use super::Hazard::{self, *};

    pub const ALWAYS_TO: &[Hazard] = &[
        NotSanitized,
        NotObserved,
        KernelsWriteIt,
        HoldsPointer,
        HostFreesIt,
        HostChangesItAgain,
        IsFetchedUnchanged,
        SharesObject,
        IsDeferred,
    ];
    pub const ALWAYS_FROM: &[Hazard] = &[
        NotSanitized,
        NotObserved,
        HostIsNewer,
        HasUnsetBytes,
        KernelsOnlyReadIt,
        IsNotTheLastFetch,
        HoldsPointer,
        HostFreesIt,
        SharesObject,
        IsDeferred,
    ];
    pub const COPY_IN: &[Hazard] = &[
        NotCompared,
        NotObserved,
        IsDeferred,
        HostMaySetItLater,
        ResultsAreLost,
    ];
    pub const COPY_OUT: &[Hazard] = &[
        NotSanitized,
        NotObserved,
        HostIsNewer,
        HostFreesIt,
        HasUnsetBytes,
        IsScratch,
        KernelsOnlyReadIt,
        HasOtherReferences,
        HoldsPointer,
        IsDeferred,
    ];
    pub const UPDATE_FROM: &[Hazard] = &[
        NotSanitized,
        NotObserved,
        HostIsNewer,
        HasUnsetBytes,
        HoldsPointer,
        HostFreesIt,
        SharesObject,
        IsDeferred,
    ];
    pub const TIGHTEN: &[Hazard] = &[NotSanitized, NotObserved];
    pub const REALIGN: &[Hazard] = &[SharesObject];
}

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
            Listing::At(index) => ("writing", Some(vec![Change::Remap(index, header)])),
            Listing::Absent => ("adding", Some(vec![Change::Add(header, self.text.clone())])),
            Listing::Hidden => ("writing", None),
        };
        Plan {
            help: Some(format!("{lead} by {verb} {clause}")),
            changes,
            new_line: None,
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
            variable: None,
            aim,
            otherwise: None,
        }
    }

    fn of(clause: &Clause, aim: fn(Item) -> Aim) -> Self {
        let site = clause.site();
        // No clause lists it, so the name is all that a new one would go by.
        if clause.has(Flags::IMPLICIT) && site.is_in_template {
            return Self::none(
                "in another instance of the template it may be a pointer or a scalar",
            );
        }
        if clause.has(Flags::IMPLICIT) && site.may_rename(clause.own_name()) {
            return Self::none("a `use` statement may have renamed it");
        }
        Self::new(&site.place, clause.label(), aim(Item::of(clause)))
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
    pub fn update_at(kernel: &Place, variable: &Clause, name: &str, copies: Copies) -> Self {
        let directive = Directive::at(kernel);
        let listing = match &directive {
            Some(it) if !it.mentions(name) => Listing::Absent,
            Some(it) => {
                // Its other copy, or its bounds, are not the variable's.
                let is_same = |index: &ItemIndex| {
                    it.map_type(*index) == Some(if copies.to { "to" } else { "from" })
                        && it.item(*index).eq_ignore_ascii_case(name)
                };
                let Some(index) = it.find(name).filter(is_same) else {
                    return Self::none("the kernel's directive lists it in another way");
                };
                Listing::At(index)
            }
            None => Listing::Hidden,
        };
        let item = Item {
            text: name.into(),
            listing,
            copies,
            is_in_exit_data: false,
        };
        Self {
            variable: Some(variable.label().into()),
            ..Self::new(kernel, name, Aim::Always(item))
        }
    }

    /// An update of all that `origin` has mapped, before a read by the host.
    pub fn fetch_at(origin: &Clause, read: &Place, point: UpdatePoint) -> Self {
        /// Fortran's limit.
        const LONGEST_LINE: usize = 132;
        let site = origin.site();
        let directive = format!(
            "{} target update from({})",
            site.sentinel(),
            origin.listed_parts()
        );
        // C's directives keep the margin that the function's others have.
        let own_margin = site
            .place
            .source
            .as_deref()
            .is_some_and(|it| it.starts_with('#'));
        let indent = if own_margin {
            String::new()
        } else {
            point.indent
        };
        if site.is_fortran && indent.len() + directive.len() > LONGEST_LINE {
            return Self::none("the update would not fit on one line");
        }
        let at = Box::new(Place {
            line: Some(point.line),
            column: None,
            source: None,
            context: None,
            ..read.clone()
        });
        Self::new(
            &site.place,
            origin.label(),
            Aim::Insert {
                at,
                directive,
                indent,
            },
        )
    }

    pub fn reduce(kernel: &Place, operator: String, name: &str) -> Self {
        Self::new(kernel, name, Aim::Reduce(operator, name.into()))
    }

    pub fn none(reason: &'static str) -> Self {
        Self::new(&Place::default(), "", Aim::Nothing(reason))
    }

    pub fn realign(place: &Place, label: &str, changes: Option<Vec<Change>>) -> Self {
        Self::new(place, label, Aim::Realign(changes))
    }

    pub fn or(mut self, otherwise: Option<Self>) -> Self {
        self.otherwise = otherwise.map(Box::new);
        self
    }

    /// The directive to change and how, or why that could be wrong.
    pub fn judge(&self, hazards: &Hazards) -> Result<(Place, Plan), &'static str> {
        let has = |hazard| {
            let of_variable = |name: &str| hazards.has_for_variable(name, hazard);
            hazards.has(&self.place, &self.label, hazard)
                || self.variable.as_deref().is_some_and(of_variable)
        };
        match (self.aim.plan(&has), &self.otherwise) {
            (Ok(plan), _) => match &self.aim {
                Aim::Insert { at, .. } => Ok(((**at).clone(), plan)),
                _ => Ok((self.place.clone(), plan)),
            },
            (Err(_), Some(otherwise)) => otherwise.judge(hazards),
            (Err(objection), None) => Err(objection),
        }
    }
}

impl Aim {
    fn plan(&self, has: &dyn Fn(Hazard) -> bool) -> Result<Plan, &'static str> {
        let rule_out = |hazards: &[Hazard]| match hazards.iter().find(|it| has(**it)) {
            Some(hazard) => Err(hazard.explanation()),
            None => Ok(()),
        };
        match self {
            Self::Always(item) => {
                match item.copies {
                    Copies::TO => rule_out(forbidding::ALWAYS_TO)?,
                    Copies::FROM => rule_out(forbidding::ALWAYS_FROM)?,
                    _ => return Err("`always` would copy it in both directions"),
                }
                Ok(item.plan("make it copy", true, item.copies))
            }
            Self::CopyIn(item) => {
                rule_out(forbidding::COPY_IN)?;
                let copies = item.copies | Copies::TO;
                Ok(item.plan("if it is an input, send it", false, copies))
            }
            Self::CopyOut(item) => {
                rule_out(forbidding::COPY_OUT)?;
                let copies = item.copies | Copies::FROM;
                Ok(item.plan("copy it back", false, copies))
            }
            Self::Tighten(item) => {
                rule_out(forbidding::TIGHTEN)?;
                // An implicit map may find a part of its variable, and an explicit one may not.
                if item.listing == Listing::Absent {
                    rule_out(&[Hazard::SharesObject])?;
                }
                let copies = needed_copies(item.copies, has);
                if copies == item.copies {
                    return Err(Hazard::NeedsCopyIn.explanation());
                }
                Ok(item.plan("if every run is like these, save the copy", false, copies))
            }
            Self::Realign(changes) => {
                rule_out(forbidding::REALIGN)?;
                Ok(Plan {
                    help: None,
                    changes: changes.clone(),
                    new_line: None,
                })
            }
            Self::Insert {
                directive, indent, ..
            } => {
                rule_out(forbidding::UPDATE_FROM)?;
                Ok(Plan {
                    help: Some(format!("fetch it by adding `{directive}`")),
                    changes: None,
                    new_line: Some(format!("{indent}{directive}")),
                })
            }
            Self::Reduce(operator, name) => Ok(Plan {
                help: Some(format!(
                    "combine the threads' parts by adding `reduction({operator}: {name})`"
                )),
                changes: Some(vec![Change::Reduce(operator.clone(), name.clone())]),
                new_line: None,
            }),
            Self::Nothing(reason) => Err(reason),
        }
    }
}

/// Never more than `made`.
fn needed_copies(made: Copies, has: &dyn Fn(Hazard) -> bool) -> Copies {
    let from = made.from && has(Hazard::NeedsCopyOut);
    let to = made.to && (has(Hazard::NeedsCopyIn) || from && has(Hazard::ReturnsInput));
    Copies { to, from }
}
