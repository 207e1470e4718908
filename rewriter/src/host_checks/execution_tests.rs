//! Runs the emitted code, and compares registers, flags and memory with the original's.

use super::*;
use crate::image::{Function, Image};
use crate::lazy::{Event, Module, Places, Sizes};
use crate::random_code::{self, DATA_SIZE, Vectors};
use crate::trap::{Handler, Trap};
use omplens_core::host::marks::{ARMED, UNFETCHED};
use omplens_core::span::Span;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

const CHUNK: usize = 1 << CHUNK_BITS;

struct Recording {
    module: Module,
    function: random_code::Function,
    table: u32,
    written: Mutex<Vec<Span>>,
}

impl Handler for Recording {
    fn handle(&self, trap: &Trap) {
        match Site::of(trap).event(&self.module.image, trap) {
            Event::Enter(address) => {
                let apply = |patches: &[crate::Patch]| {
                    patches
                        .iter()
                        .for_each(|it| self.function.patch(it.address, &it.bytes));
                    true
                };
                let unit = self.module.unit_at(address);
                let mut checks = HostChecks::new(self.table);
                self.module
                    .move_unit(&unit, false, &mut checks, apply)
                    .unwrap();
            }
            Event::Access { effects, .. } => {
                let accesses = effects.into_iter().flat_map(|it| it.accesses());
                let writes = accesses.filter(|it| it.operation.writes());
                self.written
                    .lock()
                    .unwrap()
                    .extend(writes.map(|it| it.span));
            }
            Event::Call { .. } | Event::Return(_) => {}
        }
    }
}

fn numbers<T>(bytes: &'static mut [u8]) -> &'static [T] {
    // SAFETY: callers ask for atomic integers, and nothing else refers to these bytes.
    unsafe { bytes.align_to().1 }
}

/// Gives a table in which all chunks share one set of marks, and those marks.
fn table_and_marks() -> (u32, &'static [AtomicU8]) {
    const ENTRIES: usize = 1 << (47 - CHUNK_BITS);
    let marks = random_code::map(0, CHUNK + DATA_SIZE);
    let table = random_code::map_low(ENTRIES * size_of::<u64>());
    for (chunk, entry) in table.as_chunks_mut().0.iter_mut().enumerate() {
        *entry = (marks.as_ptr() as u64)
            .wrapping_sub((chunk * CHUNK) as u64)
            .to_le_bytes();
    }
    (table.as_ptr() as u32, numbers(marks))
}

fn compare(vectors: Vectors) {
    if !vectors.can_run() {
        return;
    }
    let (table, marks) = table_and_marks();
    let data = random_code::map(0, DATA_SIZE);
    let begin = data.as_ptr() as u64;
    let marks = &marks[begin as usize % CHUNK..][..DATA_SIZE];
    let mut elsewhere = [0; DATA_SIZE];
    let mut all_written = 0;
    for seed in 0..40 {
        let mut function = random_code::Function::random(seed, vectors);
        let expected = function.run(data, &mut elsewhere);
        let image = Image {
            code: function.bytes.clone().into(),
            code_address: function.span.begin,
            functions: vec![Function {
                name: String::new(),
                span: function.span,
                is_kernel: false,
            }],
            ..Image::default()
        };
        let sizes = Sizes::of(&image).unwrap();
        let (words, rest) = std::mem::take(&mut function.spare).split_at_mut(sizes.words * 8);
        let places = Places {
            code: numbers(&mut rest[..sizes.code]),
            words: numbers(words),
            distances: numbers(random_code::map(0, sizes.distances * 4)),
            origins: numbers(random_code::map(0, sizes.code * 4)),
        };
        let handler = &*Box::leak(Box::new(Recording {
            module: Module::new(image, Default::default(), places),
            function,
            table,
            written: Mutex::default(),
        }));
        handler.module.set_handler(handler);
        for patch in handler.module.stubs(|_| true).unwrap() {
            handler.function.patch(patch.address, &patch.bytes);
        }

        // The first traps at every access, and with the second, writes clear their marks.
        let mut trapped = Vec::new();
        for mark in [0, ARMED as u8, UNFETCHED as u8] {
            trapped = std::mem::take(&mut *handler.written.lock().unwrap());
            marks.iter().for_each(|it| it.store(mark, Relaxed));
            assert_eq!(
                handler.function.run(data, &mut elsewhere),
                expected,
                "seed {seed}"
            );
        }
        let without_check = handler.written.lock().unwrap().clone();
        for (address, mark) in (begin..).zip(marks) {
            let is_in = |spans: &[Span]| spans.iter().any(|it| it.contains(address));
            if !is_in(&without_check) {
                assert_eq!(mark.load(Relaxed) == 0, is_in(&trapped), "seed {seed}");
            }
            all_written += usize::from(is_in(&trapped));
        }
    }
    assert!(all_written > 1000);
}

#[test]
fn a_copy_computes_what_the_original_does_and_clears_the_marks_that_it_writes() {
    compare(Vectors::Sse);
}

#[test]
fn with_wide_vectors() {
    compare(Vectors::Avx2);
    compare(Vectors::Avx512);
}
