//! Takes one construct through the model, and gathers evidence at each of its moments.

use super::claims::Ticket;
use super::copies::Copies;
use super::endings::Ending;
use super::mirror::{self, Mirror};
use super::overwrites::Sample;
use super::pointers::{self, Suspects};
use super::variables::Watched;
use super::{compare, fill, heap};
use crate::arch::Caller;
use crate::openmp::{Device, Runtime};
use crate::{lock, memory, trace, unobserved};
use omplens_core::map::{self, Entry, Flags, Map};
use omplens_core::model::{Action, Effect, Mapping, MappingId, Outcome};
use omplens_core::span::Span;
use omplens_core::trace::{Blindness, Construct as Kind, Entered};

#[derive(Clone, Copy)]
pub struct Construct {
    pub runtime: &'static Runtime,
    pub device: i32,
    pub target: Device,
    pub kind: Kind,
    pub nowait: bool,
    pub caller: Caller,
    /// The id of its `site` record.
    pub site: u32,
    /// The host's handle of a launch's kernel.
    pub region: u64,
    /// It is one of the runs of its site that get a closer look.
    pub is_sampled: bool,
    /// `--sanitize` works on its device.
    pub is_checked: bool,
}

pub struct Watch {
    construct: Construct,
    ticket: Ticket,
    /// If not, the runtime may do anything, so nothing is compared and nothing is filled.
    is_understood: bool,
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
    /// The model has played its beginning.
    has_begun: bool,
}

impl Watch {
    /// `None` outside deep mode, and for a construct that stays on the host.
    pub fn begin(construct: Construct) -> Option<Self> {
        heap::follow();
        if !construct.target.offloads() {
            return None;
        }
        let ticket = mirror::with(construct.runtime, |mirror| {
            mirror.use_device(construct.device.into());
            mirror.claims.issue_ticket()
        })?;
        Some(Self {
            construct,
            ticket,
            is_understood: true,
            fresh: Vec::new(),
            globals: Vec::new(),
            variables: Watched::default(),
            endings: lock::Map::default(),
            samples: Vec::new(),
            suspects: None,
            copies: Copies::new(construct.kind),
            has_begun: false,
        })
    }

    /// Looks at a list, or at a mapper's components, before the runtime acts on it. `maps` is all
    /// that is known of the construct so far.
    pub fn announce(&mut self, list: &[Entry], foreign: Flags, maps: &[Map]) {
        self.is_understood &= foreign == Flags::NONE;
        mirror::with(self.construct.runtime, |mirror| {
            self.claim(mirror, list);
            if !self.yields_evidence(mirror) {
                return;
            }
            self.split_pages(mirror, list);
            match self.construct.kind {
                Kind::Launch | Kind::Enter => self.before_entry(mirror, list),
                Kind::Exit => self.foresee_endings(mirror, maps),
                Kind::Update => {}
            }
            if self.construct.is_checked && self.construct.kind == Kind::Exit {
                self.before_exit(mirror, list);
            }
        });
    }

    /// Everything is mapped, and the kernel has not started.
    pub fn before_kernel(&mut self, maps: &[Map]) {
        mirror::with(self.construct.runtime, |mirror| {
            self.play_beginning(mirror, maps);
            if self.construct.is_checked {
                mirror.place_globals(self.device());
            }
            let thread = trace::thread();
            trace::write(Entered { thread });
            if !self.yields_evidence(mirror) {
                return;
            }
            let named = self.named_variables(mirror);
            self.variables = Watched::before_kernel(mirror, &self.construct, named);
            let pointers = pointers::find(mirror, &self.construct, maps);
            let is_alone = !self.construct.nowait && mirror.claims.is_alone(self.ticket);
            if is_alone && self.construct.target.is_host_plugin() && !self.construct.is_checked {
                self.suspects = Suspects::new(self.construct.runtime, pointers);
            }
        });
    }

    /// Only on the host plugin has the kernel really finished by now.
    pub fn after_kernel(&mut self, maps: &[Map]) {
        if let Some(suspects) = self.suspects.take() {
            suspects.check_for_writes();
        }
        mirror::with(self.construct.runtime, |mirror| {
            if self.construct.target.is_host_plugin() && self.yields_evidence(mirror) {
                self.foresee_endings(mirror, maps);
            }
        });
    }

    /// `write_done` is called before any other construct can change the model, so that the trace
    /// has the constructs in the model's order.
    pub fn finish(mut self, maps: &[Map], write_done: impl FnOnce()) {
        mirror::with(self.construct.runtime, |mirror| {
            if !self.has_begun {
                self.play_beginning(mirror, maps);
            }
            let mut outcome = Outcome::default();
            let kind = self.construct.kind;
            mirror.model.end(kind, self.device(), maps, &mut outcome);
            self.follow(mirror, maps, &outcome);
            if self.construct.kind == Kind::Launch && self.is_settled(mirror) {
                self.after_launch(mirror);
            }
            mirror.claims.release(self.ticket);
            let device = self.device();
            self.copies.write_hashes(device);
            write_done();
        });
    }

    fn device(&self) -> i64 {
        self.construct.device.into()
    }

    fn yields_evidence(&self, mirror: &Mirror) -> bool {
        self.is_understood && !mirror.claims.is_contested(self.ticket)
    }

    fn is_settled(&self, mirror: &Mirror) -> bool {
        self.blindness(mirror).is_none()
    }

    /// Why what the construct did to its bytes cannot be seen.
    fn blindness(&self, mirror: &Mirror) -> Option<Blindness> {
        if !self.is_understood {
            Some(Blindness::UnknownMapBits)
        } else if mirror.claims.is_contested(self.ticket) {
            Some(Blindness::Concurrent)
        } else if self.construct.nowait && !self.construct.target.is_host_plugin() {
            Some(Blindness::Deferred)
        } else {
            None
        }
    }

    fn name_unobserved(&self, mirror: &Mirror, maps: &[Map], outcome: &Outcome) {
        let blindness = self.blindness(mirror);
        let is_on_a_gpu =
            self.construct.kind == Kind::Launch && !self.construct.target.is_host_plugin();
        for effect in &outcome.effects {
            let is_left_behind = effect.action == Action::Removed
                && !maps[effect.map].entry.has(Flags::FROM)
                && !maps[effect.map].combined;
            let is_used = !matches!(effect.action, Action::Released | Action::Attached);
            match blindness {
                Some(cause) if is_used => unobserved::mapping(&effect.mapping, cause),
                None if is_on_a_gpu && is_left_behind => {
                    unobserved::mapping(&effect.mapping, Blindness::EndOfLaunch);
                }
                _ => {}
            }
        }
    }

    fn split_pages(&self, mirror: &mut Mirror, list: &[Entry]) {
        let striding = self.construct.runtime.behaviour.striding;
        let is_update = self.construct.kind == Kind::Update;
        let is_exit = self.construct.kind == Kind::Exit;
        for entry in list {
            if entry.attaches() {
                mirror.split_pages(self.device(), entry.pointer_span());
            }
            let may_copy =
                is_update || entry.has(Flags::ALWAYS) || (is_exit && entry.has(Flags::FROM));
            if may_copy && entry.is_mapped() && !entry.mapper {
                for piece in entry.pieces(striding) {
                    mirror.split_pages(self.device(), piece);
                }
            }
        }
    }

    fn named_variables(&self, mirror: &Mirror) -> Vec<Mapping> {
        let named = |entry: &Entry| {
            mirror
                .model
                .reached_by(self.device(), entry.span())
                .copied()
        };
        self.globals.iter().filter_map(named).collect()
    }

    fn after_launch(&mut self, mirror: &mut Mirror) {
        for sample in self.samples.drain(..) {
            sample.check(mirror);
        }
        self.variables.after_kernel(mirror, self.construct.site);
    }

    fn compare_on_entry(&mut self, mirror: &Mirror, entry: &Entry, mapping: &Mapping) {
        if let Some(lacking) = compare::on_entry(mirror, entry, mapping)
            && self.construct.kind == Kind::Launch
            && !self.construct.is_checked
            && compare::is_plain_input(entry)
        {
            self.samples.extend(Sample::take(mirror, mapping, lacking));
        }
    }

    fn claim(&self, mirror: &mut Mirror, list: &[Entry]) {
        let mut spans = Vec::new();
        heap::announce_all(
            self.device(),
            list,
            self.construct.runtime.behaviour.striding,
        );
        for entry in list.iter().filter(|entry| entry.names_a_range()) {
            let pointee = match entry.size {
                0 => mirror.model.find(self.device(), entry.begin),
                _ => None,
            };
            spans.push(match pointee {
                Some(mapping) => mapping.span,
                None => Span::sized(entry.begin, entry.span().len().max(1)),
            });
        }
        mirror.claims.claim(self.ticket, self.device(), &spans);
    }

    fn before_entry(&mut self, mirror: &Mirror, list: &[Entry]) {
        for (index, entry) in list.iter().enumerate() {
            if !entry.names_a_range() {
                continue;
            }
            match mirror.model.reached_by(self.device(), entry.span()) {
                Some(mapping) if mapping.is_permanent() => self.globals.push(entry.clone()),
                Some(_) if map::is_combined(list, index) => {}
                Some(mapping) => self.compare_on_entry(mirror, entry, mapping),
                None if self.is_fresh(entry) => self.fresh.push(entry.begin),
                None => {}
            }
        }
    }

    fn before_exit(&self, mirror: &Mirror, list: &[Entry]) {
        for entry in list.iter().filter(|it| it.names_a_range() && !it.mapper) {
            if let Some(mapping) = mirror.model.reached_by(self.device(), entry.span()) {
                compare::before_fetch(mirror, entry, mapping);
            }
        }
    }

    /// Before bytes may be filled, the runtime must confirm that they were not mapped. Asking is
    /// slow, and needless for an entry whose bytes are all copied.
    fn is_fresh(&self, entry: &Entry) -> bool {
        let Construct {
            runtime, device, ..
        } = self.construct;
        entry.has(Flags::TO) || runtime.device_address(device, entry.begin).is_none()
    }

    /// Compares the mappings that are about to end, where they are not copied back.
    fn foresee_endings(&mut self, mirror: &Mirror, maps: &[Map]) {
        let foreseen = mirror.model.foresee_exit(self.device(), maps);
        let mut fetches = fetches(&foreseen);
        for Effect { mapping, .. } in foreseen.with(Action::Removed) {
            let fetched = fetches.remove(&mapping.id).unwrap_or_default();
            let is_known = |ending: &Ending| ending.allows_for(&fetched);
            if !self.endings.get(&mapping.id).is_some_and(is_known)
                && let Some(shadowed) = mirror.shadowed(mapping)
            {
                self.endings
                    .insert(mapping.id, Ending::foresee(shadowed, fetched));
            }
        }
    }

    fn play_beginning(&mut self, mirror: &mut Mirror, maps: &[Map]) {
        let mut pieces: u64 = 0;
        for map in maps {
            pieces += map.entry.piece_count().min(Entry::MOST_PIECES);
        }
        memory::require_for_entries(pieces as usize);
        // An entry that attaches a pointer can make two mappings.
        memory::require_reserved(mirror.model.try_reserve(2 * maps.len()));

        let mut outcome = Outcome::default();
        let kind = self.construct.kind;
        mirror.model.begin(kind, self.device(), maps, &mut outcome);
        self.has_begun = true;
        if self.construct.is_checked {
            for created in outcome.with(Action::Created) {
                mirror.place(&created.mapping);
            }
        }
        if self.yields_evidence(mirror) {
            for entry in self.globals.clone() {
                if let Some(global) = mirror.model.reached_by(self.device(), entry.span()) {
                    self.compare_on_entry(mirror, &entry, global);
                }
            }
        }
        self.fresh.sort_unstable();
        self.follow(mirror, maps, &outcome);
        fill::fresh_memory(mirror, self.device(), maps, &outcome);
        for index in &outcome.cut_short {
            let extent = maps[*index].entry.extent(mirror.model.behaviour().striding);
            for mapping in mirror.model.overlapping(self.device(), extent) {
                mirror.shadows.abandon(mapping, Blindness::ManyPieces);
            }
        }
        if self.construct.is_checked && kind == Kind::Enter {
            for created in outcome.with(Action::Created) {
                if let Some(shadow) = mirror.shadows.get(created.mapping.id) {
                    mirror.host_hashes.start(&created.mapping, shadow);
                }
            }
        }
    }

    /// Keeps the shadows in step with what the runtime did.
    fn follow(&mut self, mirror: &mut Mirror, maps: &[Map], outcome: &Outcome) {
        self.name_unobserved(mirror, maps, outcome);
        if !self.is_understood {
            self.stop_comparing(mirror, maps, outcome);
            return;
        }
        let is_settled = self.is_settled(mirror);
        let mut fetches = if self.endings.is_empty() {
            lock::Map::default()
        } else {
            fetches(outcome)
        };
        for effect in &outcome.effects {
            let entry = &maps[effect.map].entry;
            let mapping = &effect.mapping;
            match effect.action {
                Action::Created => {
                    if is_settled && self.fresh.binary_search(&entry.begin).is_ok() {
                        mirror.shadows.start(mapping);
                    }
                }
                Action::CopiedIn | Action::CopiedOut => {
                    mirror.variables.forget_results(mapping.id);
                    if is_settled {
                        self.copies.follow(mirror, effect);
                    } else if let Some(shadow) = mirror.shadows.get_mut(mapping.id) {
                        shadow.forget(effect.span);
                    }
                }
                Action::Attached => {
                    if let Some(shadow) = mirror.shadows.get_mut(mapping.id) {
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
                    mirror.shadows.end(mapping.id);
                    mirror.host_hashes.end(mapping);
                }
                Action::Found | Action::Released | Action::Overlapped => {}
            }
        }
    }

    /// Drops the shadow of everything that the list could have changed.
    fn stop_comparing(&self, mirror: &mut Mirror, maps: &[Map], outcome: &Outcome) {
        for effect in &outcome.effects {
            mirror.shadows.end(effect.mapping.id);
        }
        for Map { entry, .. } in maps {
            for span in [entry.span(), entry.pointer_span()] {
                for mapping in mirror.model.overlapping(self.device(), span) {
                    mirror.shadows.abandon(mapping, Blindness::UnknownMapBits);
                }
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
