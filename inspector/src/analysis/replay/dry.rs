//! What is particular to a dry run, in which the runtime had no device and did nothing.
//!
//! The program may then take another path than with a device. Where the trace shows a sign of that,
//! the table is only inferred from then on, and the findings that rest on it become notes.

use super::clause::Site;
use super::known::{Known, Topic};
use super::pending::Pending;
use super::process::Process;
use super::step::Step;
use omplens_core::map::{Entry, Flags};
use omplens_core::span::Span;
use omplens_core::trace::{Begin, Lookup};

/// No dry run offloads to this number.
const HOST: i64 = -1;
const HOST_EXPRESSIONS: [&str; 2] = ["omp_get_initial_device()", "omp_get_num_devices()"];

pub fn explanation(process: &Process) -> String {
    let cause = if process.census.is_some_and(|it| it.disabled) {
        "offloading is disabled"
    } else {
        "the runtime found no device for this program"
    };
    format!(
        "dry run: {cause}, so it ran on the host, and its directives were judged as a discrete \
         GPU would play them with {}",
        process.behaviour().llvm
    )
}

/// Without a device, the host's number is 0 too. Only the directive's text can tell them apart.
pub fn choose_device(process: &mut Process, site: &Site, begin: &mut Begin) {
    let expression = site.source().and_then(|it| it.argument("device"));
    match expression.as_deref() {
        Some(expression) if HOST_EXPRESSIONS.contains(&expression) => begin.device = HOST,
        Some("0" | "omp_get_default_device()") => {}
        _ if begin.may_be_host => {
            let doubt = "names device 0, which without a device may also mean the host";
            doubt_from_here(process, site, doubt);
        }
        _ => {}
    }
}

/// On the host, everything is present.
pub fn compare_answer(process: &mut Process, lookup: &Lookup) {
    let device = lookup.device.into();
    if process.offloads_to(device) {
        process.use_device(device);
        if process.find(device, lookup.address).is_none() {
            let site = process.catalog.call_site(lookup.code);
            let doubt = "is told that an address is mapped, which on a GPU it would not be";
            doubt_from_here(process, &site, doubt);
        }
    }
}

/// A mapper was not called: its item could not be read, or an older omplens wrote the trace.
pub fn check_mappers(process: &mut Process, pending: &Pending) {
    let is_played = process.offloads_to(pending.begin.device);
    if is_played && pending.components.len() < pending.list.mapper_count() {
        doubt_from_here(
            process,
            &pending.site,
            "has a mapper that could not be called",
        );
    }
}

/// What no directive was seen to map may be mapped behind `if (omp_get_num_devices() > 0)`.
pub fn check_guards(process: &mut Process, pending: &Pending) {
    let device = pending.begin.device;
    let was_never_mapped = |entry: &Entry| {
        let first = Span::sized(entry.begin, 1);
        let mut earlier = process.recent_counts.overlapping(device, first);
        process.find(device, entry.begin).is_none() && earlier.next().is_none()
    };
    let mut entries = pending.list.entries().iter();
    if process.census.is_some_and(|it| it.is_asked_for)
        && process.offloads_to(device)
        && entries.any(|it| it.has(Flags::PRESENT) && was_never_mapped(it))
    {
        let doubt =
            "lacks data that the program may map only if omp_get_num_devices finds a device";
        doubt_from_here(process, &pending.site, doubt);
    }
}

fn doubt_from_here(process: &mut Process, site: &Site, doubt: &str) {
    if is_table_certain(process) {
        process.ledger.doubt_table();
        process.ledger.notice(format!(
            "{}: the dry run {doubt}; from there on, findings that rest on earlier directives are \
             only notes, and leaks are not judged",
            site.place
        ));
    }
}

/// Whether a device would not have let the program go on, so that nothing after it can be judged.
pub fn ends_the_run(process: &Process, step: &Step) -> bool {
    if !step.is_dry || !step.is_offloaded {
        return false;
    }
    let cannot_allocate = step.site().kind.enters() && step.has_negative_size();
    cannot_allocate || (step.fatal.is_some() && is_table_certain(process))
}

fn is_table_certain(process: &Process) -> bool {
    process.ledger.knows(Topic::Table) == Known::Seen
}
