//! What is compared at each moment of one construct.

use super::checker::Checker;
use super::copies::Copies;
use super::endings::Ending;
use super::overwrites::Sample;
use super::pointers::{self, Suspects};
use super::variables::Watched;
use super::{compare, fill};
use crate::base::lock;
use crate::checks::Moment;
use crate::process::trace;
use omplens_core::map::{self, Entry, Flags, Map};
use omplens_core::model::{Action, Effect, Mapping, MappingId, Outcome};
use omplens_core::span::Span;
use omplens_core::trace::{Blindness, Construct as Kind};

pub struct Watch {
    /// The first bytes of the entries that the runtime did not have before this construct.
    fresh: Vec<u64>,
    /// The entries that name `declare target` variables. Some runtimes load those only inside a
    /// device's first construct, so they are compared late.
    globals: Vec<Entry>,
    variables: Watched,
    endings: lock::Map<MappingId, Ending>,
    samples: Vec<Sample>,
    suspects: Option<Suspects>,
    copies: Copies,
}

impl Watch {
    pub fn new(kind: Kind) -> Self {
        Self {
            fresh: Vec::new(),
            globals: Vec::new(),
            variables: Watched::default(),
            endings: lock::Map::default(),
            samples: Vec::new(),
            suspects: None,
            copies: Copies::new(kind),
        }
    }

    /// The runtime has not acted on the list yet.
    pub fn list_announced(&mut self, checker: &mut Checker, moment: &Moment, list: &[Entry]) {
        if !moment.can_compare() {
            return;
        }
        split_pages(checker, moment, list);
        match moment.construct.kind {
            Kind::Launch | Kind::Enter => self.before_entry(checker, moment, list),
            Kind::Exit => self.before_exit(checker, moment, list),
            Kind::Update => {}
        }
    }

    /// The runtime has mapped and copied what the construct begins with.
    pub fn began(&mut self, checker: &mut Checker, moment: &Moment, outcome: &Outcome) {
        let device = moment.device();
        if moment.can_compare() {
            for entry in self.globals.clone() {
                if let Some(global) = moment.model.reached_by(device, entry.span()) {
                    self.compare_on_entry(checker, moment, &entry, global);
                }
            }
        }
        self.fresh.sort_unstable();
        self.follow(checker, moment, outcome);
        fill::fresh_memory(checker, moment, outcome);
        for index in &outcome.cut_short {
            let extent = moment.maps[*index]
                .entry
                .extent(moment.model.behaviour().striding);
            for mapping in moment.model.overlapping(device, extent) {
                checker.shadows.abandon(mapping, Blindness::ManyPieces);
            }
        }
        if moment.construct.is_checked && moment.construct.kind == Kind::Enter {
            for created in outcome.with(Action::Created) {
                if let Some(shadow) = checker.shadows.get(created.mapping.id) {
                    checker.host_hashes.start(&created.mapping, shadow);
                }
            }
        }
    }

    pub fn kernel_starts(&mut self, checker: &mut Checker, moment: &Moment) {
        if !moment.can_compare() {
            return;
        }
        let construct = moment.construct;
        let reached = |entry: &Entry| moment.model.reached_by(moment.device(), entry.span());
        let named = self.globals.iter().filter_map(reached).copied().collect();
        self.variables = Watched::before_kernel(checker, moment, named);
        let pointers = pointers::find(checker, moment);
        let is_alone = !construct.nowait && moment.is_alone;
        if is_alone && construct.target.is_host_plugin() && !construct.is_checked {
            self.suspects = Suspects::new(construct.runtime, pointers);
        }
    }

    pub fn kernel_returned(&mut self) {
        if let Some(suspects) = self.suspects.take() {
            suspects.check_for_writes();
        }
    }

    pub fn unmapping_is_next(&mut self, checker: &mut Checker, moment: &Moment) {
        if moment.construct.target.is_host_plugin() && moment.can_compare() {
            self.foresee_endings(checker, moment);
        }
    }

    /// The runtime has returned.
    pub fn ended(&mut self, checker: &mut Checker, moment: &Moment, outcome: &Outcome) {
        self.follow(checker, moment, outcome);
        if moment.construct.kind == Kind::Launch && moment.is_settled() {
            for sample in self.samples.drain(..) {
                sample.check(checker);
            }
            self.variables.after_kernel(checker, moment.construct.site);
        }
        self.copies.write_hashes(moment.device());
    }

    fn compare_on_entry(
        &mut self,
        checker: &Checker,
        moment: &Moment,
        entry: &Entry,
        mapping: &Mapping,
    ) {
        if let Some(lacking) = compare::on_entry(checker, moment.construct, entry, mapping)
            && moment.construct.kind == Kind::Launch
            && !moment.construct.is_checked
            && compare::is_plain_input(entry)
        {
            self.samples.extend(Sample::take(checker, mapping, lacking));
        }
    }

    fn before_entry(&mut self, checker: &Checker, moment: &Moment, list: &[Entry]) {
        for (index, entry) in list.iter().enumerate() {
            if !entry.names_a_range() {
                continue;
            }
            match moment.model.reached_by(moment.device(), entry.span()) {
                Some(mapping) if mapping.is_permanent() => self.globals.push(entry.clone()),
                Some(_) if map::is_combined(list, index) => {}
                Some(mapping) => self.compare_on_entry(checker, moment, entry, mapping),
                None if is_fresh(moment, entry) => self.fresh.push(entry.begin),
                None => {}
            }
        }
    }

    fn before_exit(&mut self, checker: &Checker, moment: &Moment, list: &[Entry]) {
        self.foresee_endings(checker, moment);
        if !moment.construct.is_checked {
            return;
        }
        for entry in list.iter().filter(|it| it.names_a_range() && !it.mapper) {
            if let Some(mapping) = moment.model.reached_by(moment.device(), entry.span()) {
                compare::before_fetch(checker, entry, mapping);
            }
        }
    }

    /// Compares the mappings that are about to end, where they are not copied back.
    fn foresee_endings(&mut self, checker: &Checker, moment: &Moment) {
        let foreseen = moment.model.foresee_exit(moment.device(), moment.maps);
        let mut fetches = fetches(&foreseen);
        for Effect { mapping, .. } in foreseen.with(Action::Removed) {
            let fetched = fetches.remove(&mapping.id).unwrap_or_default();
            let is_known = |ending: &Ending| ending.allows_for(&fetched);
            if !self.endings.get(&mapping.id).is_some_and(is_known)
                && let Some(shadowed) = checker.shadowed(mapping)
            {
                self.endings
                    .insert(mapping.id, Ending::foresee(shadowed, fetched));
            }
        }
    }

    /// Keeps the shadows in step with what the runtime did.
    fn follow(&mut self, checker: &mut Checker, moment: &Moment, outcome: &Outcome) {
        if moment.blindness == Some(Blindness::UnknownMapBits) {
            stop_comparing(checker, moment, outcome);
            return;
        }
        let is_settled = moment.is_settled();
        let mut fetches = if self.endings.is_empty() {
            lock::Map::default()
        } else {
            fetches(outcome)
        };
        for effect in &outcome.effects {
            let entry = &moment.maps[effect.map].entry;
            let mapping = &effect.mapping;
            match effect.action {
                Action::Created => {
                    if is_settled && self.fresh.binary_search(&entry.begin).is_ok() {
                        checker.shadows.start(mapping);
                    }
                }
                Action::CopiedIn | Action::CopiedOut => {
                    checker.variables.forget_results(mapping.id);
                    if is_settled {
                        self.copies.follow(checker, effect);
                    } else if let Some(shadow) = checker.shadows.get_mut(mapping.id) {
                        shadow.forget(effect.span);
                    }
                }
                Action::Attached => {
                    if let Some(shadow) = checker.shadows.get_mut(mapping.id) {
                        shadow.attached(effect.span.begin, entry.object_base());
                    }
                }
                Action::Removed => {
                    if is_settled
                        && let Some(ending) = self.endings.remove(&mapping.id)
                        && ending.allows_for(&fetches.remove(&mapping.id).unwrap_or_default())
                    {
                        ending.write(trace::thread(), mapping);
                    }
                    checker.mapping_ended(mapping);
                }
                Action::Found | Action::Released | Action::Overlapped => {}
            }
        }
    }
}

fn split_pages(checker: &mut Checker, moment: &Moment, list: &[Entry]) {
    let kind = moment.construct.kind;
    let mut split = |span| {
        for mapping in moment.model.overlapping(moment.device(), span) {
            checker.split_pages(mapping, span);
        }
    };
    for entry in list {
        if entry.attaches() {
            split(entry.pointer_span());
        }
        let may_copy = kind == Kind::Update
            || entry.has(Flags::ALWAYS)
            || (kind == Kind::Exit && entry.has(Flags::FROM));
        if may_copy && entry.is_mapped() && !entry.mapper {
            for piece in entry.pieces(moment.model.behaviour().striding) {
                split(piece);
            }
        }
    }
}

/// Before bytes may be filled, the runtime must confirm that they were not mapped. Asking is slow,
/// and needless for an entry whose bytes are all copied.
fn is_fresh(moment: &Moment, entry: &Entry) -> bool {
    let construct = moment.construct;
    let copy = || {
        construct
            .runtime
            .device_address(construct.device, entry.begin)
    };
    entry.has(Flags::TO) || copy().is_none()
}

/// Drops the shadow of everything that the list could have changed.
fn stop_comparing(checker: &mut Checker, moment: &Moment, outcome: &Outcome) {
    for effect in &outcome.effects {
        checker.shadows.end(effect.mapping.id);
    }
    for Map { entry, .. } in moment.maps {
        for span in [entry.span(), entry.pointer_span()] {
            for mapping in moment.model.overlapping(moment.device(), span) {
                checker.shadows.abandon(mapping, Blindness::UnknownMapBits);
            }
        }
    }
}

/// The copies to the host of each mapping.
fn fetches(outcome: &Outcome) -> lock::Map<MappingId, Vec<Span>> {
    let mut fetches: lock::Map<_, Vec<_>> = lock::Map::default();
    for copy in outcome.with(Action::CopiedOut) {
        fetches.entry(copy.mapping.id).or_default().push(copy.span);
    }
    fetches
}
