//! Scripted constructs. The end-to-end tests compare the model with each real runtime.

use super::Action::*;
use super::*;
use crate::llvm::Llvm;
use crate::map::{self, Entry};
use Construct::{Enter, Exit, Launch, Update};

const ARRAY: u64 = 0x1000;
const STRUCT: u64 = 0x2000;
const TO_FROM: Flags = Flags(Flags::TO.0 | Flags::FROM.0);

fn model(major: u32) -> Model {
    Model::new(Llvm::new(major).unwrap().behaviour())
}

fn item(begin: u64, size: i64, flags: Flags) -> Entry {
    Entry::new(begin, begin, size, flags.0)
}

/// Bytes of the struct, as its combined entry names them.
fn part(offset: u64, size: i64) -> Entry {
    Entry::new(STRUCT, STRUCT + offset, size, 0)
}

fn member(offset: u64, size: i64, flags: Flags) -> Entry {
    Entry {
        flags,
        member_of: 1,
        ..part(offset, size)
    }
}

fn begin(model: &mut Model, kind: Construct, list: &[Entry]) -> Outcome {
    let mut outcome = Outcome::default();
    model.begin(kind, 0, &map::without_mappers(list), &mut outcome);
    outcome
}

fn actions(outcome: &Outcome) -> Vec<Action> {
    outcome.effects.iter().map(|effect| effect.action).collect()
}

/// Plays a whole construct.
fn play(model: &mut Model, kind: Construct, list: &[Entry]) -> Vec<Action> {
    let mut outcome = begin(model, kind, list);
    let first = actions(&outcome);
    model.end(kind, 0, &map::without_mappers(list), &mut outcome);
    [first, actions(&outcome)].concat()
}

#[test]
fn a_launch_maps_copies_and_unmaps() {
    for llvm in Llvm::all() {
        let mut model = Model::new(llvm.behaviour());
        assert_eq!(
            play(&mut model, Launch, &[item(ARRAY, 64, TO_FROM)]),
            [Created, CopiedIn, Released, CopiedOut, Removed],
            "{llvm}"
        );
        assert_eq!(model.live().count(), 0);
    }
}

#[test]
fn only_always_copies_what_is_present() {
    let mut model = model(22);
    play(&mut model, Enter, &[item(ARRAY, 64, Flags::NONE)]);
    assert_eq!(
        play(&mut model, Launch, &[item(ARRAY, 64, TO_FROM)]),
        [Found, Released]
    );
    assert_eq!(
        play(
            &mut model,
            Launch,
            &[item(ARRAY, 8, TO_FROM | Flags::ALWAYS)]
        ),
        [Found, CopiedIn, Released, CopiedOut]
    );
}

#[test]
fn delete_drops_every_reference_but_a_hold() {
    let mut model = model(22);
    let delete = [item(ARRAY, 64, Flags::DELETE)];
    for _ in 0..3 {
        play(&mut model, Enter, &[item(ARRAY, 64, Flags::NONE)]);
    }
    play(&mut model, Enter, &[item(ARRAY, 64, Flags::HOLD)]);
    assert_eq!(play(&mut model, Exit, &delete), [Released]);
    assert_eq!(
        play(&mut model, Exit, &[item(ARRAY, 64, Flags::HOLD)]),
        [Released, Removed]
    );
}

#[test]
fn a_partial_overlap_aborts_an_entry_and_is_skipped_elsewhere() {
    let mut model = model(22);
    play(&mut model, Enter, &[item(ARRAY, 32, Flags::TO)]);
    let larger = [item(ARRAY, 64, TO_FROM)];
    assert_eq!(begin(&mut model, Enter, &larger).fatal, Some(0));
    for kind in [Exit, Update] {
        let outcome = begin(&mut model, kind, &larger);
        assert_eq!(actions(&outcome), [Overlapped]);
        assert_eq!(outcome.fatal, None);
    }
    let implicit = [item(ARRAY, 64, TO_FROM | Flags::IMPLICIT)];
    assert_eq!(play(&mut model, Launch, &implicit), [Found, Released]);
}

#[test]
fn present_aborts_where_nothing_is_mapped() {
    for kind in [Launch, Enter, Exit, Update] {
        let outcome = begin(&mut model(22), kind, &[item(ARRAY, 8, Flags::PRESENT)]);
        assert_eq!(outcome.fatal, Some(0));
        assert_eq!(outcome.missed, [0]);
    }
}

#[test]
fn old_runtimes_book_the_padding_as_mapped() {
    let list = [part(12, 12), member(12, 4, Flags::TO)];
    let mapped_by = |major| begin(&mut model(major), Enter, &list).effects[0].mapping;

    assert_eq!(mapped_by(16).span, Span::sized(STRUCT + 8, 16));
    assert_eq!(mapped_by(16).device_offset(STRUCT + 12), 4);
    assert_eq!(mapped_by(19).span, Span::sized(STRUCT + 12, 12));
    assert_eq!(mapped_by(19).device_offset(STRUCT + 12), 12);
}

#[test]
fn a_pointer_to_an_objects_base_finds_its_section_from_llvm_15() {
    let section = [Entry::new(ARRAY, ARRAY + 32, 32, 0)];
    for (major, is_found) in [(14, false), (15, true)] {
        let mut model = model(major);
        play(&mut model, Enter, &section);
        assert_eq!(model.find(0, ARRAY).is_some(), is_found);
    }
}

#[test]
fn an_attach_entry_acts_only_when_one_side_is_new() {
    let mut model = model(22);
    let list = [
        item(STRUCT, 16, Flags::NONE),
        item(ARRAY, 64, Flags::NONE),
        Entry::new(STRUCT + 8, ARRAY, 8, Flags::ATTACH.0),
    ];
    assert_eq!(play(&mut model, Enter, &list), [Created, Created, Attached]);
    assert_eq!(play(&mut model, Enter, &list), [Found, Found]);

    let forced = [item(STRUCT, 16, Flags::TO | Flags::ALWAYS)];
    assert_eq!(play(&mut model, Enter, &forced), [Found]);
}

#[test]
fn a_mappers_struct_keeps_a_reference() {
    let with_mapper = Entry {
        mapper: true,
        ..item(STRUCT, 16, TO_FROM)
    };
    let components = [part(0, 16), member(0, 16, TO_FROM)];
    let maps = map::expand(&[with_mapper], |_| &components);
    let mut model = model(22);
    let mut outcome = Outcome::default();
    model.begin(Launch, 0, &maps, &mut outcome);
    model.end(Launch, 0, &maps, &mut outcome);
    assert_eq!(actions(&outcome), [Released, CopiedOut, Released]);
    assert_eq!(model.live().count(), 1);
}

#[test]
fn shared_memory_allocates_only_for_close() {
    let mut model = model(22);
    model.require(Requirements::UNIFIED_SHARED_MEMORY);
    assert_eq!(play(&mut model, Launch, &[item(ARRAY, 8, TO_FROM)]), []);
    assert_eq!(
        play(&mut model, Enter, &[item(ARRAY, 8, Flags::CLOSE)]),
        [Created]
    );
}

#[test]
fn globals_are_on_every_used_device_until_their_module_goes() {
    let mut model = model(22);
    model.use_device(0);
    let global = Global {
        module: 7,
        span: Span::sized(ARRAY, 8),
    };
    assert_eq!(model.add_global(global).len(), 1);
    assert_eq!(model.use_device(1).len(), 1);
    assert_eq!(model.use_device(1).len(), 0);

    let delete = [item(ARRAY, 8, Flags::FROM | Flags::DELETE)];
    assert_eq!(play(&mut model, Exit, &delete), [Released]);
    assert_eq!(model.unload(7).len(), 2);
    assert_eq!(model.live().count(), 0);
}

#[test]
fn only_an_association_can_be_disassociated() {
    let mut model = model(22);
    play(&mut model, Enter, &[item(STRUCT, 8, Flags::NONE)]);
    assert_eq!(model.associate(0, Span::sized(STRUCT, 8), 0x9000), None);
    assert_eq!(model.disassociate(0, STRUCT), None);

    let associated = model.associate(0, Span::sized(ARRAY, 8), 0x9000);
    assert!(associated.is_some());
    assert_eq!(model.disassociate(0, ARRAY), associated);
}

#[test]
fn foreseeing_an_exit_changes_nothing_and_comes_true() {
    for llvm in Llvm::all() {
        let mut model = Model::new(llvm.behaviour());
        let list = [item(ARRAY, 64, Flags::FROM), item(ARRAY, 8, Flags::FROM)];
        play(&mut model, Enter, &list);
        let foreseen = actions(&model.foresee_exit(0, &map::without_mappers(&list)));
        assert_eq!(foreseen, [Released, Released, CopiedOut, Removed], "{llvm}");
        assert_eq!(play(&mut model, Exit, &list), foreseen);
    }
}

#[test]
fn a_value_does_not_pass_to_the_next_mapping_in_its_slot() {
    let mut model = model(22);
    let list = [item(ARRAY, 8, Flags::NONE)];
    let mut values = PerMapping::<u32>::default();
    let first = begin(&mut model, Enter, &list).effects[0].mapping.id;
    *values.at(first) = 5;
    play(&mut model, Exit, &list);

    let second = begin(&mut model, Enter, &list).effects[0].mapping.id;
    assert_eq!(values.get(second), None);
    assert_eq!(*values.at(second), 0);
    assert_eq!((model.count(first), model.count(second)), (0, 1));
}

#[test]
fn from_llvm_23_the_order_of_a_list_does_not_decide_its_copies() {
    let list = [item(ARRAY, 64, Flags::NONE), item(ARRAY, 64, TO_FROM)];
    let copies = |major| {
        let mut actions = play(&mut model(major), Launch, &list);
        actions.retain(|it| matches!(it, CopiedIn | CopiedOut));
        actions
    };
    assert_eq!(copies(22), []);
    assert_eq!(copies(23), [CopiedIn, CopiedOut]);
}
