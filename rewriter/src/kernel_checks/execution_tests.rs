//! Runs the emitted code, and compares registers, flags and memory with the original's.

use super::*;
use crate::access_log::{AccessLog, BATCH};
use crate::image::Function;
use crate::random_code::{self, DATA_SIZE, Vectors};
use crate::trap::{Event, Handler, Site, Trap};
use omplens_core::device::marks::{self, Marks};
use omplens_core::races::{Logged, Shape};
use omplens_core::span::Span;
use omplens_core::trace::Operation;
use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

const ARENA: u64 = 16 << ARENA_BITS;
const BLOCK_DISTANCE: u64 = 1 << 20;

/// Does what the preload's handler does for a correct kernel.
struct Lenient {
    sites: Vec<Site>,
    controls: Controls,
    block: Span,
    marks: Marks<'static>,
    leniency: Leniency,
    passes: Mutex<Passes>,
}

/// What the handler leaves to the checks.
#[derive(Clone, Copy, PartialEq)]
enum Leniency {
    Nothing,
    OpenSites,
    /// By a pass, as for a variable.
    MarkedRanges,
    ForgivenRanges,
}

impl Handler for Lenient {
    fn handle(&self, trap: &Trap) {
        let site = &self.sites[trap.site()];
        let Event::Single(access) = site.event(trap) else {
            return;
        };
        let allow = |range, allowance| {
            let mut passes = self.passes.lock().unwrap();
            passes.allow(self.controls, site, range, allowance);
        };
        if self.leniency != Leniency::Nothing {
            self.controls.require_alignment(site, 1);
        }
        if !self.block.covers(access.span) {
            return allow(access.span, Allowance::Free);
        }
        let start = (access.span.begin - self.block.begin) as usize;
        let marks = self.marks.part(start..start + access.span.len() as usize);
        marks.apply(access.operation);
        match self.leniency {
            Leniency::Nothing => {}
            Leniency::OpenSites => self.controls.open(site, marks::VALID),
            Leniency::MarkedRanges => {
                self.controls.set_arena(0x7f << ARENA_BITS);
                self.controls.open(site, marks::VALID);
                allow(self.block, Allowance::Marked(self.marks.address()));
            }
            Leniency::ForgivenRanges => {
                allow(self.block, Allowance::Forgiven(self.marks.address()))
            }
        }
    }
}

fn words(bytes: &'static mut [u8]) -> &'static [AtomicU64] {
    // SAFETY: any bytes are words, and nothing else refers to these.
    unsafe { bytes.align_to().1 }
}

fn empty_table() -> u64 {
    static TABLE: OnceLock<u64> = OnceLock::new();
    *TABLE.get_or_init(|| random_code::map(10 << ARENA_BITS, OWN_TABLE_SIZE).as_ptr() as u64)
}

thread_local! {
    static LOG: AccessLog = AccessLog::new(take_log);
    static LOGGED: RefCell<Vec<Logged>> = const { RefCell::new(Vec::new()) };
}

fn take_log() {
    LOG.with(|log| log.take(0, |batch| LOGGED.with_borrow_mut(|all| all.extend(batch))));
}

/// Gives the marks after two runs of the copy, each of which did what the original does.
fn marks_after_runs(seed: u64, vectors: Vectors, leniency: Leniency) -> Vec<u64> {
    static BLOCKS: AtomicU64 = AtomicU64::new(0);
    const PAGE: usize = 4096;
    let begin = ARENA + BLOCKS.fetch_add(1, Relaxed) * BLOCK_DISTANCE;
    let block = random_code::map(begin, DATA_SIZE);
    let marks_page = random_code::map(begin + TO_MARK - MARK_SKEW, PAGE);
    let mark_words = words(&mut marks_page[MARK_SKEW as usize..][..DATA_SIZE]);
    let marks = Marks::new(mark_words, 0..DATA_SIZE);
    marks.update(|_| marks::after_copy_in(marks::VALID));

    let mut function = random_code::Function::random(seed, vectors);
    let mut elsewhere = [0; DATA_SIZE];
    let expected = function.run(block, &mut elsewhere);

    let moved = with_kernel_checks(&Image {
        code: function.bytes.clone().into(),
        code_address: function.span.begin,
        functions: vec![Function {
            name: String::new(),
            span: function.span,
            is_kernel: true,
        }],
        ..Image::default()
    });
    let spare = std::mem::take(&mut function.spare);
    let (code, rest) = spare.split_at_mut(moved.code_size().next_multiple_of(PAGE));
    let (distances, rest) = rest.split_at_mut(moved.distance_count().next_multiple_of(2) * 4);
    let words = &words(rest)[..Controls::word_count(&moved)];
    // SAFETY: any bytes are numbers.
    moved
        .link(code, unsafe { distances.align_to_mut().1 }, words)
        .unwrap();
    for patch in moved.patches(code.as_ptr() as u64).unwrap() {
        function.patch(patch.address, &patch.bytes);
    }
    let controls = Controls::new(words, &moved.sites, empty_table());
    controls.set_arena(ARENA);
    let handler = Lenient {
        sites: moved.sites,
        controls,
        block: Span::sized(begin, DATA_SIZE as u64),
        marks,
        leniency,
        passes: Mutex::new(Passes::new()),
    };
    Moved::set_handler(words, Box::leak(Box::new(handler)));
    for _ in 0..2 {
        assert_eq!(function.run(block, &mut elsewhere), expected, "seed {seed}");
    }
    mark_words.iter().map(|it| it.load(Relaxed)).collect()
}

/// The same with a log that fills up at once, and from its entries alone.
fn marks_by_log(seed: u64, vectors: Vectors) -> Vec<u64> {
    LOG.with(|log| log.switch(true));
    for _ in 0..BATCH - 1 - seed as usize % 4 {
        access_log::log_access(Logged::default());
    }
    let count = marks_after_runs(seed, vectors, Leniency::OpenSites).len();
    take_log();
    LOG.with(|log| log.switch(false));

    let words =
        Vec::from_iter((0..count).map(|_| AtomicU64::new(marks::after_copy_in(marks::VALID))));
    let in_arena = LOGGED
        .take()
        .into_iter()
        .filter(|it| it.address >> ARENA_BITS == ARENA >> ARENA_BITS);
    for Logged { address, shape, .. } in in_arena {
        let start = (address % BLOCK_DISTANCE) as usize;
        let marks = Marks::new(&words, 0..DATA_SIZE).part(start..start + shape.size() as usize);
        for (flag, operation) in [
            (Shape::READS, Operation::Read),
            (Shape::WRITES, Operation::Write),
        ] {
            if shape.has(flag) {
                marks.apply(operation);
            }
        }
    }
    words.iter().map(|it| it.load(Relaxed)).collect()
}

fn compare(vectors: Vectors) {
    if !vectors.can_run() {
        return;
    }
    for seed in 0..40 {
        let by_checks = marks_after_runs(seed, vectors, Leniency::OpenSites);
        for leniency in [
            Leniency::Nothing,
            Leniency::MarkedRanges,
            Leniency::ForgivenRanges,
        ] {
            let others = marks_after_runs(seed, vectors, leniency);
            assert_eq!(by_checks, others, "seed {seed}");
        }
        assert!(by_checks.iter().any(|word| word & marks::WRITTEN != 0));
        assert_eq!(by_checks, marks_by_log(seed, vectors), "seed {seed}");
    }
}

#[test]
fn a_copy_computes_what_the_original_does_and_keeps_marks_as_the_handler_would() {
    compare(Vectors::Sse);
}

#[test]
fn with_gathers_and_masks_in_vector_registers() {
    compare(Vectors::Avx2);
}

#[test]
fn with_avx_512_where_the_processor_has_it() {
    compare(Vectors::Avx512);
}
