use super::*;
use proptest::prelude::*;

const BEGIN: u64 = PAGE - 24;

fn filled(length: u64, kept: u64) -> Shadow {
    let mut shadow = Shadow::new(Span::sized(BEGIN, length), kept).unwrap();
    shadow.fill(|_| true);
    shadow
}

fn side(bytes: &[u8]) -> Bytes<'_> {
    Bytes::new(BEGIN, bytes)
}

#[derive(Debug, PartialEq)]
struct Newer {
    host: Vec<Span>,
    device: Vec<Span>,
}

/// `None` if the shadow cannot tell.
fn newer(shadow: &Shadow, host: &[u8], device: &[u8]) -> Option<Newer> {
    let mut on_host = Found::default();
    let mut on_device = Found::default();
    let is_whole = shadow.compare(shadow.span(), side(host), side(device), &mut |view| {
        view.host_newer(&mut |run| on_host.add(run));
        view.device_newer(&mut |run| on_device.add(run));
    });
    is_whole.then(|| Newer {
        host: on_host.into_runs(),
        device: on_device.into_runs(),
    })
}

#[test]
fn a_shadow_that_cannot_be_allocated_is_an_error() {
    assert!(Shadow::new(Span::sized(BEGIN, 1 << 62), 0).is_err());
}

#[test]
fn only_the_side_that_changed_is_newer() {
    let mut shadow = filled(4, 4);
    shadow.copied(side(&[1, 2, 3, 4]), Attachments::InDoubt);
    let expected = Newer {
        host: vec![Span::sized(BEGIN, 1)],
        device: vec![Span::sized(BEGIN + 1, 1)],
    };
    assert_eq!(newer(&shadow, &[9, 2, 7, 4], &[1, 8, 7, 4]), Some(expected));
}

#[test]
fn a_hash_cannot_tell_when_both_sides_changed() {
    let mut shadow = filled(4, 0);
    shadow.copied(side(&[1, 2, 3, 4]), Attachments::InDoubt);
    assert_eq!(newer(&shadow, &[9, 2, 3, 4], &[1, 8, 3, 4]), None);
}

#[test]
fn sums_into_the_pattern_are_recognised_and_plain_stores_are_not() {
    let is_derived = |bytes: &[u8], width| {
        let mut descent = Descent::Unchanged;
        let device = side(bytes);
        filled(8, 8).compare(device.span(), device, device, &mut |view| {
            descent = view.descent(width)
        });
        descent == Descent::Derived
    };
    let double = f64::from_le_bytes(PATTERN);
    let float = f32::from_le_bytes(*PATTERN.first_chunk().unwrap());
    let integer = u64::from_le_bytes(PATTERN);
    assert!(is_derived(&(double + 1234.5).to_le_bytes(), 8));
    assert!(is_derived(&(float + 100.0).to_le_bytes(), 4));
    assert!(is_derived(&(integer - 70_000).to_le_bytes(), 8));
    assert!(!is_derived(&1234.5f64.to_le_bytes(), 8));
    assert!(!is_derived(&PATTERN, 8));
    assert!(!is_derived(&[&[1, 0, 0, 0], &PATTERN[4..]].concat(), 4));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn hashes_tell_what_bytes_do_while_one_side_changes(
        changes in prop::collection::vec(0..3 * PAGE as usize, 0..8),
        copy in (0..3 * PAGE as usize, 1..2 * PAGE as usize),
    ) {
        let length = 3 * PAGE;
        let results = [0, length].map(|kept| {
            let mut shadow = filled(length, kept);
            let mut host = vec![1; length as usize];
            let mut device = host.clone();
            shadow.copied(side(&host), Attachments::InDoubt);
            for at in &changes {
                device[*at] = 2;
            }
            let range = copy.0..(copy.0 + copy.1).min(host.len());
            let fetched = Bytes::new(BEGIN + range.start as u64, &device[range.clone()]);
            for page in shadow.split_pages(fetched.span()) {
                assert!(shadow.restore(Bytes::new(page.begin, side(&host).of(page))));
            }
            host[range].copy_from_slice(fetched.bytes);
            shadow.copied(fetched, Attachments::Kept);
            newer(&shadow, &host, &device).unwrap()
        });
        prop_assert_eq!(&results[0], &results[1]);
    }
}
