//! Replays traces, and shows each event to an analysis. Memory follows what is live, not the trace's length.

mod catalog;
mod clause;
mod history;
mod process;
mod step;
mod traces;

pub use clause::{Clause, Site};
pub use process::{PerMapping, Process};
pub use step::{Change, Step};
pub use traces::Traces;

use crate::place::{Place, file_name};
use omplens_core::llvm::Llvm;
use omplens_core::trace::{Begin, Construct, Header, Record};
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::Path;
use step::{Evidence, Pending, Player};

const DAMAGED_LINES_NAMED: u64 = 5;

pub enum Event<'a> {
    Step(&'a Step),
    /// A record that is not part of a construct, after the process has taken it in.
    Record(&'a Record),
    /// The trace of this process has no more to say.
    Finished,
}

/// Something that is worked out for each process.
pub trait Analysis {
    type Output: Send;

    fn observe(&mut self, process: &Process, event: &Event);
    fn output(self) -> Self::Output;
}

impl Analysis for () {
    type Output = ();

    fn observe(&mut self, _: &Process, _: &Event) {}
    fn output(self) {}
}

impl<A: Analysis, B: Analysis> Analysis for (A, B) {
    type Output = (A::Output, B::Output);

    fn observe(&mut self, process: &Process, event: &Event) {
        self.0.observe(process, event);
        self.1.observe(process, event);
    }

    fn output(self) -> Self::Output {
        (self.0.output(), self.1.output())
    }
}

/// What any replay learns about a process.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub program: String,
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    pub llvm: Option<u32>,
    pub deep: bool,
    pub kernels: u64,
    pub constructs: u64,
    pub complete: bool,
    /// It reached its exit handlers.
    pub exited: bool,
    /// The constructs that were begun and never returned.
    pub in_flight: Vec<InFlight>,
    #[serde(skip)]
    pub notices: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct InFlight {
    pub directive: &'static str,
    #[serde(flatten)]
    pub place: Place,
}

impl Summary {
    pub fn of(header: &Header) -> Self {
        let Header {
            program,
            host,
            pid,
            rank,
            deep,
            ..
        } = header.clone();
        Self {
            program,
            host,
            pid,
            rank,
            deep,
            ..Self::default()
        }
    }

    pub fn title(&self) -> String {
        match self.rank {
            Some(rank) => format!(
                "{} (rank {rank} on {})",
                file_name(&self.program),
                self.host
            ),
            None => format!("{} (process {})", file_name(&self.program), self.pid),
        }
    }
}

struct Replay<'a, A> {
    process: Process<'a>,
    analysis: A,
    summary: Summary,
    player: Player,
    /// In the order of their beginning; a thread's latest one is its current one.
    pending: Vec<Pending>,
    damaged_lines: u64,
    lost_records: bool,
}

impl<'a, A: Analysis> Replay<'a, A> {
    fn new(header: Header, traces: &'a Traces, analysis: A) -> Self {
        Self {
            summary: Summary::of(&header),
            process: Process::new(header, &traces.debug_info, traces.simulated),
            analysis,
            player: Player::default(),
            pending: Vec::new(),
            damaged_lines: 0,
            lost_records: false,
        }
    }

    fn damaged(&mut self, path: &Path, number: u64, fault: &str) {
        self.damaged_lines += 1;
        self.summary.notices.insert(match self.damaged_lines {
            ..=DAMAGED_LINES_NAMED => format!("{}:{number}: skipped: {fault}", path.display()),
            _ => format!("{}: more damaged lines were skipped", path.display()),
        });
    }

    fn record(&mut self, record: Record) {
        // A cut last line hides nothing that came before it.
        self.process.history_is_whole &= self.damaged_lines == 0;
        match record {
            Record::List(list) => self.process.catalog.add_list(list),
            Record::Begin(begin) => self.begin(begin),
            Record::Done(done) => self.end(done.thread, done.took),
            Record::Mapper(mapper) => {
                if let Some(pending) = current(&mut self.pending, mapper.thread) {
                    let list = self
                        .process
                        .catalog
                        .list(mapper.list, pending.begin.site)
                        .cloned();
                    pending.components[usize::from(mapper.exit)]
                        .extend(list.map(|list| (mapper.entry as usize, list)));
                }
            }
            Record::Placed(placed) => {
                self.witness(placed.thread, |evidence| evidence.placed = placed.addresses)
            }
            Record::Difference(difference) if difference.thread != 0 => self
                .witness(difference.thread, |evidence| {
                    evidence.differences.push(difference)
                }),
            Record::Pointer(pointer) => {
                self.witness(pointer.thread, |evidence| evidence.pointers.push(pointer))
            }
            Record::Hashes(hashes) => {
                self.witness(hashes.thread, |evidence| evidence.hashes = hashes)
            }
            record => {
                self.note_losses(&record);
                self.process.apply(&record);
                self.analysis
                    .observe(&self.process, &Event::Record(&record));
            }
        }
    }

    fn witness(&mut self, thread: u32, add: impl FnOnce(&mut Evidence)) {
        if let Some(pending) = current(&mut self.pending, thread) {
            add(&mut pending.evidence);
        }
    }

    fn note_losses(&mut self, record: &Record) {
        let notice = match record {
            Record::Untraced(untraced) => format!("not traced: {}", untraced.reason),
            Record::Notice(notice) => notice.text.clone(),
            Record::Dropped(dropped) => {
                self.pending.clear();
                format!("recording stopped early: {}", dropped.reason)
            }
            Record::End(end) if end.dropped > 0 => {
                format!("{} dropped {} records", self.summary.title(), end.dropped)
            }
            _ => return,
        };
        self.lost_records |= matches!(record, Record::Dropped(_) | Record::End(_));
        self.summary.notices.insert(notice);
    }

    fn begin(&mut self, begin: Begin) {
        if self.damaged_lines > 0 {
            self.end(begin.thread, 0);
        }
        let catalog = &self.process.catalog;
        let (site, list) = (
            catalog.site(begin.site).cloned(),
            catalog.list(begin.list, begin.site).cloned(),
        );
        self.summary.constructs += 1;
        self.summary.kernels += u64::from(
            site.as_ref()
                .is_some_and(|site| site.kind == Construct::Launch),
        );
        match site.zip(list) {
            Some((site, list)) => self.pending.push(Pending {
                begin,
                site,
                list,
                components: Default::default(),
                evidence: Evidence::default(),
            }),
            None => {
                (self.process.history_is_whole, self.lost_records) = (false, true);
                self.summary.notices.insert(
                    "some constructs refer to records that are missing, and were not checked"
                        .into(),
                );
            }
        }
    }

    fn end(&mut self, thread: u32, took: u64) {
        if let Some(position) = self
            .pending
            .iter()
            .rposition(|pending| pending.begin.thread == thread)
        {
            let pending = self.pending.remove(position);
            self.play(pending, Some(took));
        }
    }

    fn play(&mut self, pending: Pending, took: Option<u64>) {
        let step = self.player.play(&mut self.process, pending, took);
        if step.site().contradicted.get() && !step.evidence.placed.is_empty() {
            self.summary.notices.insert(format!(
                "{}: device addresses do not follow the padding rule of {}, so alignment is not judged there",
                step.site().place,
                self.process.table.llvm()
            ));
        }
        self.analysis.observe(&self.process, &Event::Step(&step));
        self.player.recycle(step);
    }

    fn finish(mut self) -> (Summary, A::Output) {
        for pending in std::mem::take(&mut self.pending) {
            self.summary.in_flight.push(InFlight {
                directive: pending.site.directive(),
                place: pending.site.place.clone(),
            });
            self.play(pending, None);
        }
        self.analysis.observe(&self.process, &Event::Finished);
        self.summary.llvm = self.process.llvm.map(Llvm::major);
        self.summary.exited = self.process.exited;
        self.summary.complete =
            self.process.exited && self.damaged_lines == 0 && !self.lost_records;
        (self.summary, self.analysis.output())
    }
}

fn current(pending: &mut [Pending], thread: u32) -> Option<&mut Pending> {
    pending
        .iter_mut()
        .rfind(|pending| pending.begin.thread == thread)
}
