use super::marks::{Marks, VALID};
use super::placement::QUARANTINE;
use super::*;
use crate::llvm::Llvm;
use crate::map::{self, Entry, Flags};
use crate::model::{Mapping, Model, Outcome};
use crate::span::Span;
use crate::trace::{Construct, Operation};
use std::sync::atomic::AtomicU64;

const HOST: Span = Span {
    begin: 0x5000,
    end: 0x5040,
};
const BLOCK: u64 = 0x9000;

fn mapping() -> Mapping {
    let entry = Entry::new(HOST.begin, HOST.begin, HOST.len() as i64, Flags::TO.0);
    let mut outcome = Outcome::default();
    let maps = map::without_mappers(&[entry]);
    Model::new(Llvm::NEWEST.behaviour()).begin(Construct::Enter, 0, &maps, &mut outcome);
    outcome.effects[0].mapping
}

fn add(blocks: &mut Blocks, begin: u64) -> &mut Block {
    let words = Vec::from_iter((0..8).map(|_| AtomicU64::new(VALID))).leak();
    blocks.add(0, Span::sized(begin, 64), Marks::new(words, 0..64))
}

fn mapped() -> Blocks {
    let mut blocks = Blocks::new();
    add(&mut blocks, BLOCK);
    blocks.link(&mapping(), BLOCK);
    blocks
}

#[test]
fn usage_tells_inputs_from_results_and_from_what_was_never_set() {
    let mut blocks = mapped();
    let block = blocks.holding(BLOCK).unwrap();
    block.copied_in(Span::sized(BLOCK, 16));
    block.marks(Span::sized(BLOCK, 8)).apply(Operation::Read);
    let usage = blocks.usage_at(BLOCK, 1).unwrap();
    assert!(usage.read_input && usage.left_unset && !usage.wrote && !usage.lent);

    let block = blocks.holding(BLOCK).unwrap();
    block
        .marks(Span::sized(BLOCK + 16, 48))
        .apply(Operation::Write);
    block.copied_out(Span::sized(BLOCK + 16, 48));
    let usage = blocks.usage_at(BLOCK, 1).unwrap();
    assert!(usage.wrote && usage.returned_results && !usage.returned_input && !usage.left_unset);
}

#[test]
fn an_unseen_run_makes_only_the_blocks_of_its_time_unknown() {
    let mut blocks = mapped();
    blocks.note_unseen_run();
    assert!(blocks.usage_at(BLOCK, 1).unwrap().lent);
    blocks.free(BLOCK).unwrap();
    add(&mut blocks, BLOCK);
    blocks.link(&mapping(), BLOCK);
    assert!(!blocks.usage_at(BLOCK, 1).unwrap().lent);
}

#[test]
fn a_stray_address_is_blamed_on_the_freed_block_around_it_or_on_the_nearest_live_one() {
    let mut blocks = mapped();
    add(&mut blocks, BLOCK + 0x1000);
    blocks.free(BLOCK).unwrap();
    assert!(blocks.free(BLOCK).is_none() && blocks.copy_of(0, HOST.begin).is_none());
    let blamed = |address| blocks.nearest(address, false).unwrap().span.begin;
    assert_eq!(blamed(BLOCK + 8), BLOCK);
    assert_eq!(blamed(BLOCK + 64), BLOCK + 0x1000);
    assert!(blocks.nearest(BLOCK + 64, true).is_none());
}

#[test]
fn a_place_is_used_again_only_after_its_quarantine() {
    let mut placement = Placement::new(Span::sized(1 << 44, 1 << 41));
    let mut places = Vec::new();
    for _ in 0..=QUARANTINE {
        let block = placement.allocate(100, 0).unwrap();
        assert!(block.begin.is_multiple_of(256));
        places.push(block.begin);
        placement.free(block).unwrap();
    }
    assert!(places[..QUARANTINE].is_sorted_by(|a, b| a + 100 < *b));
    assert_eq!(places[QUARANTINE], places[0]);
}
