//! Sorts one process's records into constructs, and keeps account of what is missing.

use super::analysis::{Analysed, Analysis, Event};
use super::builds::Builds;
use super::catalog::Components;
use super::dry;
use super::evidence::{Evidence, is_guess};
use super::known::{Known, Topic};
use super::ledger::Gap;
use super::locate;
use super::pending::Pending;
use super::player::Player;
use super::process::Process;
use super::summary::{InFlight, Summary};
use crate::text::counted;
use omplens_core::lineage::Lineage;
use omplens_core::llvm::Llvm;
use omplens_core::map::Flags;
use omplens_core::trace::{Begin, Construct, Difference, List, Mapper, Race, Record, Usage};
use std::path::Path;

const DAMAGED_LINES_NAMED: u64 = 5;

pub struct Reader<'a, A> {
    process: Process<'a>,
    analysis: A,
    summary: Summary,
    player: Player,
    /// In the order of their beginning; a thread's latest one is its current one.
    pending: Vec<Pending>,
    damaged_lines: u64,
    lost_records: bool,

    returned_constructs: u64,
    /// A dry run has come to where a device would have ended the program.
    would_have_ended: bool,
    /// The latest, which precedes the comparison of the same mapping.
    usage_at_exit: Option<Usage>,
}

impl<'a, A: Analysis> Reader<'a, A> {
    pub fn new(process: Process<'a>, analysis: A) -> Self {
        Self {
            summary: Summary::of(&process.header),
            process,
            analysis,
            player: Player::default(),
            pending: Vec::new(),
            damaged_lines: 0,
            lost_records: false,

            returned_constructs: 0,
            would_have_ended: false,
            usage_at_exit: None,
        }
    }

    pub fn damaged(&mut self, path: &Path, number: u64, fault: &str) {
        self.damaged_lines += 1;
        let path = path.display();
        if self.damaged_lines <= DAMAGED_LINES_NAMED {
            self.notice(format!("{path}:{number}: skipped: {fault}"));
        } else {
            self.notice(format!("{path}: more damaged lines were skipped"));
        }
    }

    pub fn lose_the_rest(&mut self) {
        self.process.ledger.note_damage();
    }

    pub fn record(&mut self, record: Record) {
        // Only now, because a cut last line hides nothing that came before it.
        if self.damaged_lines > 0 {
            self.process.ledger.doubt_table();
            self.process.ledger.note_damage();
        }
        match record {
            Record::End(_) if self.would_have_ended => self.summary.exited = true,
            _ if self.would_have_ended => {}
            // Nothing was copied between a host and a device.
            Record::Memcpy(_) | Record::Memset(_) if self.process.is_dry() => {}
            Record::List(list) => self.add_list(list),
            Record::Begin(begin) => self.begin(begin),
            Record::Mapper(mapper) => self.add_components(&mapper),
            Record::Entered(entered) => self.enter(entered.thread),
            Record::Done(done) => {
                self.witness(done.thread, |it| it.kernel_time = done.kernel);
                self.end(done.thread, done.took)
            }
            Record::Placed(placed) => {
                self.witness(placed.thread, |it| it.placed = placed.addresses)
            }
            Record::Difference(difference) if difference.thread == Difference::AT_EXIT => {
                self.compare_at_exit(&difference)
            }
            Record::Difference(difference) => {
                self.witness(difference.thread, |it| it.differences.push(difference))
            }
            Record::Pointer(pointer) => {
                self.witness(pointer.thread, |it| it.pointers.push(pointer))
            }
            Record::Hashes(hashes) => self.witness(hashes.thread, |it| it.hashes = hashes),
            Record::Access(access) => self.witness(access.thread, |it| it.accesses.push(access)),
            Record::Argument(argument) => {
                self.witness(argument.thread, |it| it.arguments.push(argument))
            }
            Record::Usage(usage) if usage.thread == Difference::AT_EXIT => {
                self.note_usage_at_exit(usage)
            }
            Record::Usage(usage) => self.witness(usage.thread, |it| it.usages.push(usage)),
            Record::Unchecked(unchecked) => {
                self.witness(unchecked.thread, |it| it.unchecked.push(unchecked))
            }
            Record::Unobserved(unobserved) if self.current(unobserved.thread).is_some() => {
                self.witness(unobserved.thread, |it| it.unobserved.push(unobserved))
            }
            Record::Unobserved(unobserved) => {
                let spot = locate::blind_spot(&self.process, unobserved);
                self.process.ledger.note_blind_spot(&spot);
            }
            Record::Resent(resent) => self.witness(resent.thread, |it| it.resent.push(resent)),
            Record::Conflict(conflict) => {
                self.witness(conflict.thread, |it| it.conflicts.push(conflict))
            }
            Record::RaceCheck(check) => {
                self.witness(check.thread, |it| it.race_check = Some(check))
            }
            Record::Asked(asked) => {
                if let Some(site) = self.process.catalog.site(asked.site) {
                    self.process.ledger.note_asked(site, &asked);
                }
            }
            Record::HostAccess(access) => {
                let touch = locate::host_touch(&self.process, access);
                self.analysis
                    .observe(&self.process, &Event::HostTouch(&touch));
            }
            Record::Race(race) if self.current(race.thread).is_some() => {
                self.witness(race.thread, |it| it.races.push(race))
            }
            Record::Race(race) => self.tell_race(race),
            Record::DeviceFault(fault) if self.current(fault.thread).is_some() => {
                self.witness(fault.thread, |it| it.device_fault = Some(fault))
            }
            Record::FreedMemory(it) => {
                self.witness(it.thread, |evidence| evidence.freed.push(it.span))
            }
            Record::UnsetCopied(it) => {
                self.witness(it.thread, |evidence| evidence.unset_copies.push(it))
            }
            Record::ReadOnly(it) => self.witness(it.thread, |evidence| {
                evidence.read_only.push(it.entry as usize)
            }),
            record => {
                self.note_losses(&record);
                if let Record::Lookup(lookup) = &record
                    && self.process.is_dry()
                {
                    dry::compare_answer(&mut self.process, lookup);
                }
                self.process.apply(&record);
                self.pass_on_news();
                self.analysis
                    .observe(&self.process, &Event::Record(&record));
            }
        }
    }

    pub fn finish(mut self) -> Analysed<A::Output> {
        self.process.threads_in_flight = self.pending.iter().map(|it| it.begin.thread).collect();
        for pending in std::mem::take(&mut self.pending) {
            self.summary.in_flight.push(InFlight {
                directive: pending.site.directive(),
                place: pending.site.place.clone(),
            });
            self.play(pending, None);
        }
        self.analysis.observe(&self.process, &Event::Finished);

        if self.has_aborted_for_lack_of_a_device() {
            self.summary.dry_run = false;
            self.process.ledger.replace_gaps(Gap::new(
                "there is no device, and with OMP_TARGET_OFFLOAD=mandatory the runtime aborts at \
                 the first directive",
                "unset that variable to get a dry run",
            ));
        }
        if self.summary.dry_run {
            self.notice(dry::explanation(&self.process));
        }
        let host_only = self.process.catalog.host_only_regions();
        if let Some(first) = host_only.first() {
            self.notice(format!(
                "no device code was built for {}, starting at {first}, so nothing is known about \
                 them; unless that is meant, rebuild everything with the offload options",
                counted(host_only.len(), "target region")
            ));
        }

        let mut summary = self.summary;

        summary.builds = Builds::of(&self.process);
        summary.llvm = self.process.lineage.map(|it| it.llvm.major());
        summary.checked_races = self.process.ledger.checks_races();
        summary.checked_host = self.process.ledger.knows(Topic::Host) != Known::Unknown;
        summary.exited |= self.process.exited;
        summary.complete = summary.exited && self.damaged_lines == 0 && !self.lost_records;
        summary.account = self.process.ledger.close();
        summary.unchecked = summary.account.gaps.first().map(|gap| gap.cause.clone());
        Analysed {
            summary,
            output: self.analysis.output(),
        }
    }

    fn has_aborted_for_lack_of_a_device(&self) -> bool {
        let census = self.process.census;
        self.returned_constructs == 0
            && !self.summary.in_flight.is_empty()
            && census.is_some_and(|it| it.count == 0 && !it.disabled)
    }

    fn notice(&mut self, text: String) {
        self.process.ledger.notice(text);
    }

    fn add_list(&mut self, mut list: List) {
        let ran = self
            .process
            .lineage
            .unwrap_or(Lineage::release(Llvm::NEWEST));
        let foreign = ran.behaviour().strip_foreign_flags(&mut list.entries);
        if foreign != Flags::NONE
            && let Some(site) = self.process.catalog.site(list.site)
        {
            self.notice(format!(
                "{}: a map type has bits that omplens does not know for {} ({:#x}); the directive \
                 is judged without them",
                site.place, ran.llvm, foreign.0
            ));
        }
        self.process.catalog.add_list(list);
    }

    fn begin(&mut self, mut begin: Begin) {
        // The end of the thread's previous construct may have been on a damaged line.
        if self.damaged_lines > 0 {
            self.end(begin.thread, 0);
        }
        let site = self.process.catalog.site(begin.site).cloned();
        let list = self.process.catalog.list(begin.list, begin.site).cloned();
        self.summary.constructs += 1;
        if site.as_ref().is_some_and(|it| it.kind == Construct::Launch) {
            self.summary.kernels += 1;
            if self.process.is_host_plugin(begin.device) {
                self.summary.could_check_kernels = !self.process.header.sanitize;
            }
        }
        let (Some(site), Some(list)) = (site, list) else {
            self.process.ledger.doubt_table();
            self.lost_records = true;
            self.process.ledger.note_damage();
            return;
        };
        if self.process.is_dry() {
            self.summary.dry_run = true;
            dry::choose_device(&mut self.process, &site, &mut begin);
        }
        if site.kind == Construct::Launch {
            let venue = self.process.venue_of(&begin);
            self.process.ledger.note_launch_begun(&site, venue);
        }
        self.pending.push(Pending {
            begin,
            site,
            list,
            components: Vec::new(),
            components_on_exit: Vec::new(),
            evidence: Evidence::default(),
            entered: None,
        });
    }

    fn add_components(&mut self, mapper: &Mapper) {
        let Some(position) = self.current(mapper.thread) else {
            return;
        };
        let pending = &mut self.pending[position];
        let Some(list) = self.process.catalog.list(mapper.list, pending.begin.site) else {
            return;
        };
        let components = Components {
            entry: mapper.entry as usize,
            list: list.clone(),
        };
        if mapper.exit {
            pending.components_on_exit.push(components);
        } else {
            pending.components.push(components);
        }
    }

    fn enter(&mut self, thread: u32) {
        let Some(position) = self.current(thread) else {
            return;
        };
        let pending = &mut self.pending[position];
        if pending.entered.is_none() {
            let step = self.player.begin(&mut self.process, pending);
            pending.entered = Some(Box::new(step));
        }
    }

    fn end(&mut self, thread: u32, took: u64) {
        if let Some(position) = self.current(thread) {
            let pending = self.pending.remove(position);
            if self.process.is_dry() {
                dry::check_mappers(&mut self.process, &pending);
                dry::check_guards(&mut self.process, &pending);
            }
            self.returned_constructs += 1;
            self.play(pending, Some(took));
        }
    }

    fn tell_race(&mut self, race: Race) {
        let race = locate::race(&self.process, race);
        self.analysis.observe(&self.process, &Event::Race(&race));
    }

    fn play(&mut self, mut pending: Pending, took: Option<u64>) {
        let races = std::mem::take(&mut pending.evidence.races);
        let step = self.player.finish(&mut self.process, pending, took);
        self.process.ledger.note_step(&step);
        self.summary.checked_kernels += u64::from(step.is_launch() && step.accesses == Known::Seen);
        self.pass_on_news();
        self.analysis.observe(&self.process, &Event::Step(&step));
        for race in races {
            self.tell_race(race);
        }
        if took.is_some() && dry::ends_the_run(&self.process, &step) {
            self.would_have_ended = true;
            self.pending.clear();
            self.notice(format!(
                "{}: with a device the program would have ended here, so what came after it was \
                 not judged",
                step.site().place
            ));
        }
        self.player.recycle(step);
    }

    fn pass_on_news(&mut self) {
        for (action, mapping) in std::mem::take(&mut self.process.news) {
            let mapping = &mapping;
            self.analysis
                .observe(&self.process, &Event::Permanent { action, mapping });
        }
    }

    fn current(&self, thread: u32) -> Option<usize> {
        self.pending
            .iter()
            .rposition(|pending| pending.begin.thread == thread)
    }

    fn witness(&mut self, thread: u32, add: impl FnOnce(&mut Evidence)) {
        if let Some(position) = self.current(thread) {
            add(&mut self.pending[position].evidence);
        }
    }

    fn note_usage_at_exit(&mut self, usage: Usage) {
        let usage = self.usage_at_exit.insert(usage);
        if let Some(mapping) = self.process.find(usage.device.into(), usage.begin) {
            self.analysis
                .observe(&self.process, &Event::UsageAtExit { mapping, usage });
        }
    }

    fn compare_at_exit(&mut self, difference: &Difference) {
        let accesses = self.process.ledger.accesses_on(difference.device);
        if accesses == Known::Seen && is_guess(difference.kind) {
            return;
        }
        if let Some(mapping) = self.process.find(difference.device, difference.span.begin) {
            let is_its_own = |usage: &&Usage| {
                usage.begin == mapping.span.begin && i64::from(usage.device) == mapping.device
            };
            let event = Event::DifferenceAtExit {
                mapping,
                difference,
                usage: self.usage_at_exit.as_ref().filter(is_its_own),
            };
            self.analysis.observe(&self.process, &event);
        }
    }

    fn note_losses(&mut self, record: &Record) {
        match record {
            Record::Skipped(skipped) => {
                self.lost_records = true;
                let summary = &mut self.summary;
                summary.constructs = summary.constructs.saturating_add(skipped.constructs);
                summary.kernels = summary.kernels.saturating_add(skipped.kernels);
            }

            Record::Dropped(_) => {
                self.pending.clear();
                self.lost_records = true;
            }
            Record::End(end) if end.dropped > 0 => {
                self.lost_records = true;
                let title = self.summary.title();
                self.notice(format!("{title} dropped {} records", end.dropped));
            }
            _ => {}
        }
    }
}
