//! Names each limit that a run has hit, with the variables or directives that it concerns.

use crate::analysis::replay::clause::Clause;
use crate::analysis::replay::known::Known;
use crate::analysis::replay::step::{BlindSpot, Step};
use crate::input::names::{demangled, without_arguments};
use crate::text::{bytes, quoted_list};
use omplens_core::map::Entry;

use omplens_core::trace::{Blindness, Hashes, Pointer};
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, BTreeSet};

const NAMES_SHOWN: usize = 12;
const PLACES_SHOWN: usize = 3;

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Limit {
    Recorded(Blindness),
    /// Only an item's first bytes were searched for pointers.
    PartlySearched,
    SharedMemory,
}

/// What a limit concerns.
#[derive(Default)]
struct Reach {
    names: BTreeSet<String>,
    places: BTreeSet<String>,
    /// The functions or variables of a device image.
    symbols: BTreeSet<String>,
}

#[derive(Default)]
pub struct Limits {
    hit: BTreeMap<Limit, Reach>,
    /// The ids of the sites whose maps are known to have copied nothing.
    in_place: FxHashSet<usize>,
}

impl Limits {
    pub fn describe(&self) -> impl Iterator<Item = String> {
        self.hit.iter().map(|(limit, reach)| limit.describe(reach))
    }

    pub fn note_address_taken(&mut self, origin: &Clause) {
        self.add(Limit::Recorded(Blindness::AddressTaken), origin);
    }

    /// `bytes` is how the two sides' bytes are known.
    pub fn note_step(&mut self, step: &Step, bytes: Known) {
        for spot in &step.blind_spots {
            self.add_spot(spot, Some(step));
        }
        for clause in &step.cut_short {
            self.add(Limit::Recorded(Blindness::ManyPieces), clause);
        }
        if bytes == Known::Unknown {
            return;
        }

        if step.shares_memory && self.in_place.insert(step.site().id) {
            for clause in step.clauses.iter() {
                if clause.entry().is_mapped() && clause.entry().size > 0 {
                    self.add(Limit::SharedMemory, &clause);
                }
            }
        }
        if step.is_launch() && step.accesses != Known::Seen {
            for change in &step.changes {
                if change.mapping.span.len() > Pointer::SEARCHED {
                    self.note_pointers(&change.clause);
                    self.note_pointers(change.mapping.origin());
                }
            }
        }
    }

    pub fn add_spot(&mut self, spot: &BlindSpot, step: Option<&Step>) {
        // Neither holds data of the program's that a kernel could lose.
        let is_pointer = spot.mapping.as_ref().is_some_and(|it| it.is_pointer());
        if is_pointer && spot.cause != Blindness::HostReachable {
            return;
        }
        let limit = Limit::Recorded(spot.cause);
        if let Some(function) = &spot.function {
            let reach = self.hit.entry(limit).or_default();
            reach
                .symbols
                .insert(without_arguments(&demangled(function)));
        }
        match (&spot.clause, step) {
            (Some(clause), _) => self.add(limit, clause),
            (None, Some(step)) => {
                let reach = self.hit.entry(limit).or_default();
                reach.places.insert(step.site().place.brief());
            }
            (None, None) => {}
        }
    }

    fn add(&mut self, limit: Limit, clause: &Clause) {
        let reach = self.hit.entry(limit).or_default();
        if !reach.names.contains(clause.label()) {
            reach.names.insert(clause.label().into());
            if clause.site().place.line.is_some() {
                reach.places.insert(clause.site().place.brief());
            }
        }
    }

    fn note_pointers(&mut self, clause: &Clause) {
        if clause.entry().span().len() > Pointer::SEARCHED
            && clause.object().is_some_and(|it| it.r#type.has_pointers())
        {
            self.add(Limit::PartlySearched, clause);
        }
    }
}

impl Reach {
    /// "`u`, `v` (a.c:3)"
    fn describe(&self) -> String {
        let mut places = Vec::from_iter(self.places.iter().take(PLACES_SHOWN).cloned());
        if self.places.len() > PLACES_SHOWN {
            places.push("and elsewhere".into());
        }
        let places = places.join(", ");
        let names = Vec::from_iter(self.names.iter().map(String::as_str));
        let names = quoted_list(&names, NAMES_SHOWN);
        match (names.is_empty(), places.is_empty()) {
            (true, _) => format!("the data of the directive at {places}"),
            (false, true) => names,
            (false, false) => format!("{names} ({places})"),
        }
    }
}

impl Limit {
    fn describe(&self, reach: &Reach) -> String {
        let what = reach.describe();
        match self {
            Self::Recorded(Blindness::UnknownCall) => {
                let functions = Vec::from_iter(reach.symbols.iter().map(String::as_str));
                let mut functions = quoted_list(&functions, NAMES_SHOWN);
                if functions.is_empty() {
                    functions = "a function".into();
                }
                format!(
                    "a kernel called {functions}, which omplens does not know, so what that did \
                     with {what} was not checked, and no copy of that time is called needless"
                )
            }
            Self::Recorded(Blindness::UnregisteredVariable) => format!(
                "a kernel uses the `static` variable {}, which the compiler does not register: no \
                 update reaches it, and it was not compared with the host's",
                quoted_list(
                    &Vec::from_iter(reach.symbols.iter().map(String::as_str)),
                    NAMES_SHOWN
                )
            ),
            Self::Recorded(cause) => describe_blindness(*cause, &what),
            Self::PartlySearched => format!(
                "--deep looked for unattached pointers in only the first {} of {what}; --sanitize \
                 has no such limit",
                bytes(Pointer::SEARCHED)
            ),
            Self::SharedMemory => format!(
                "the device used the host's own memory for {what}, so there were no two copies to \
                 compare; a discrete GPU may need copies that this run did not"
            ),
        }
    }
}

fn describe_blindness(cause: Blindness, what: &str) -> String {
    let not_compared =
        |why: &str| format!("the host's and the device's bytes of {what} were not compared {why}");
    match cause {
        Blindness::AddressTaken => not_compared("after the program got the device address"),
        Blindness::Concurrent => not_compared("while several constructs used them at once"),
        Blindness::Deferred => {
            not_compared("around `nowait` constructs, whose work a GPU does later")
        }
        Blindness::UnknownMapBits => not_compared("after a map type that omplens does not know"),
        Blindness::ShortOfMemory => not_compared("for lack of memory"),
        Blindness::Unreadable => not_compared("where one side could not be read"),
        Blindness::HashedPage => not_compared(
            "in the pages that both sides had changed, because far into a large mapping --deep \
             keeps only a hash of each 4 KiB",
        ),
        Blindness::UnknownCall | Blindness::UnregisteredVariable | Blindness::Other => {
            not_compared("throughout the run")
        }
        Blindness::EndOfLaunch => format!(
            "on a GPU, --deep cannot see whether a kernel changed {what} before the end of its \
             launch unmapped it; the host plugin has no such limit"
        ),
        Blindness::HostReachable => format!(
            "this GPU reaches all host memory, so the host addresses that kernels got in {what} \
             were not judged; other GPUs would fault on them, which a run on the host plugin shows"
        ),
        Blindness::ManyPieces => format!(
            "only the first {} pieces of a strided update of {what} were counted, and its bytes \
             were not compared after that",
            Entry::MOST_PIECES
        ),
        Blindness::ManyPointers => format!(
            "--deep followed only the first {} host addresses in {what}",
            Pointer::MOST_FOLLOWED
        ),
        Blindness::ManyMappings => format!(
            "--deep looked for host addresses in only the first {} mappings among {what}",
            Pointer::MOST_MAPPINGS
        ),
        Blindness::ManyCopies => format!(
            "--deep looked for repeated bytes in only the first {} copies of {what}",
            Hashes::MOST
        ),
        Blindness::HostWroteUnseen => format!(
            "a library changed {what} on the host while the device had newer bytes, so the host's reads of \
     those were not judged"
        ),
        Blindness::HeapBlockInDoubt => format!(
            "the heap blocks of {what} may have been resized or freed unseen, through `dlsym` or \
             by a library that had just been opened, so their bounds were not checked"
        ),
    }
}
