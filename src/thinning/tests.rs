use super::*;
use crate::map::{Entry, Flags};
use crate::span::Span;
use crate::trace::{Begin, Difference, DifferenceKind, Done, Skipped};
use Construct::{Enter, Exit, Launch};

/// Each kind of construct has one site.
const KINDS: [Construct; 3] = [Launch, Enter, Exit];

fn begin(kind: Construct, thread: u32, addresses: &[u64]) -> Vec<Record> {
    let site = KINDS.iter().position(|it| *it == kind).unwrap() as u32;
    let entry = |address: &u64| Entry::new(*address, *address, 8, Flags::TO.0);
    let list = List {
        id: 7,
        site,
        entries: addresses.iter().map(entry).collect(),
        more: false,
    };
    let begin = Begin {
        thread,
        at: 0,
        site,
        device: 0,
        list: list.id,
        may_be_host: false,
        defaults_to_host: false,
    };
    vec![list.into(), begin.into()]
}

fn done(thread: u32) -> Vec<Record> {
    let (took, kernel) = (0, None);
    vec![
        Done {
            thread,
            took,
            kernel,
        }
        .into(),
    ]
}

fn whole(kind: Construct, addresses: &[u64]) -> Vec<Record> {
    [begin(kind, 1, addresses), done(1)].concat()
}

fn stale_launch(address: u64) -> Vec<Record> {
    let difference = Difference {
        thread: 1,
        device: 0,
        kind: DifferenceKind::HostNewer,
        span: Span::sized(address, 8),
        bytes: 8,
        runs: Vec::new(),
        site: None,
        hash: None,
    };
    [
        begin(Launch, 1, &[address]),
        vec![difference.into()],
        done(1),
    ]
    .concat()
}

/// What is left of a stretch, after so many like it that no doubling is near.
fn thinned(stretch: &[Vec<Record>]) -> Vec<Record> {
    let mut thinner = Thinner::default();
    for (id, kind) in (0..).zip(KINDS) {
        thinner.add_site(id, kind);
        for _ in 0..40 {
            thinner.thin([whole(kind, &[8]), whole(kind, &[8, 16])].concat());
        }
    }
    thinner.thin(stretch.concat())
}

fn skipped(constructs: u64, kernels: u64) -> Vec<Record> {
    vec![
        Skipped {
            constructs,
            kernels,
        }
        .into(),
    ]
}

#[test]
fn a_run_that_undoes_itself_goes_however_it_is_grouped() {
    let left = thinned(&[
        whole(Enter, &[8]),
        whole(Enter, &[16]),
        whole(Launch, &[8]),
        whole(Exit, &[8, 16]),
    ]);
    assert_eq!(left, skipped(4, 1));
}

#[test]
fn evidence_stays_with_what_mapped_its_bytes() {
    let region = |inside| [whole(Enter, &[8]), inside, whole(Exit, &[8])].concat();
    let faulty = region(stale_launch(8));
    let quiet = region(whole(Launch, &[8]));
    let left = thinned(&[quiet.clone(), faulty.clone(), quiet]);
    assert_eq!(left, [skipped(6, 2), faulty].concat());
}

#[test]
fn an_exit_and_a_later_entry_both_stay() {
    let stretch = [whole(Exit, &[8]), whole(Enter, &[8])];
    assert_eq!(thinned(&stretch), stretch.concat());
}

#[test]
fn a_construct_stays_if_another_stretch_has_part_of_it() {
    let left = thinned(&[done(2), begin(Launch, 3, &[8]), whole(Launch, &[8])]);
    assert_eq!(
        left,
        [skipped(1, 1), done(2), begin(Launch, 3, &[8])].concat()
    );
}

#[test]
fn a_list_of_a_new_shape_stays() {
    let longer = whole(Launch, &[8, 16, 24]);
    assert_eq!(thinned(std::slice::from_ref(&longer)), longer);
}
