//! An unfinished `nowait` construct and other work touch the same bytes, and one of them writes.

use super::super::findings::{Findings, Subject};
use super::super::{content, host};
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Known, Process, Race, Racer};
use crate::analysis::severity::Severity;
use omplens_core::library::mpi;
use omplens_core::trace::{Construct, Party};
use std::rc::Rc;

const POSTED: &str = "the call only posts the receive, and when the message arrived was not seen";

/// Also for `dangling`, where the other work frees the bytes.
pub fn report(process: &Process, race: &Race, findings: &mut Findings) {
    // The compiler's descriptors are none of the program's data.
    if race.mapping.as_ref().is_some_and(|it| it.is_pointer()) {
        return;
    }
    let clause = race
        .mapping
        .as_ref()
        .map(|it| it.origin())
        .or(race.argument.as_ref());
    let unnamed = if race.seen.block.is_some() {
        "a device block"
    } else {
        "host memory"
    };
    let name = clause.map_or(Rc::from(unnamed), |it| it.item().label.clone());
    let routine = || {
        process
            .catalog
            .call_site(race.seen.unfinished.stack.first().copied())
    };
    let task = race.unfinished.site.clone().unwrap_or_else(routine);
    let subject = Subject {
        site: &task,
        name: &name,
        device: race.mapping.as_ref().map(|it| it.device),
    };
    let other = &race.seen.other;
    let is_posted =
        other.operation.writes() && other.function.as_deref().is_some_and(mpi::is_nonblocking);
    let severity = Severity::Warning.given(Known::seen_unless(is_posted));
    let reported = findings.report_seen(severity, subject, || {
        describe(race, &name, task.sentinel()).maybe_note(is_posted.then(|| POSTED.into()))
    });

    let finding = &mut findings[reported];
    let is_first = std::mem::replace(&mut finding.count, 1) == 1 && finding.related.is_empty();
    match (&race.other.source, &race.other.site) {
        _ if !is_first => {}
        (Some(source), _) if source.place.line.is_some() => finding.point_at(source),
        (_, Some(site)) => finding.place = site.place.clone(),
        _ => {}
    }
    for (racer, role) in [
        (&race.unfinished, "nothing has waited for this"),
        (&race.other, "this does not wait for it"),
    ] {
        let call = racer
            .source
            .as_ref()
            .filter(|_| racer.site.is_none())
            .map(|it| &it.place);
        if let Some(place) = racer
            .site
            .as_ref()
            .map(|it| &it.place)
            .or(call)
            .filter(|it| !finding.mentions(it))
        {
            finding.relate(place, role);
        }
    }
    if let Some(source) = race
        .unfinished
        .source
        .as_ref()
        .filter(|it| !finding.mentions(&it.place))
    {
        finding.relate(
            &source.place,
            &format!("its kernel {} it here", verb(&race.seen.unfinished)),
        );
    }
}

fn verb(party: &Party) -> &'static str {
    if party.operation.writes() {
        "writes"
    } else {
        "reads"
    }
}

fn subject_of(racer: &Racer, party: &Party) -> String {
    match (&racer.site, &racer.source) {
        (Some(site), Some(_)) if site.kind == Construct::Launch => "this kernel".into(),
        (Some(_), _) => "this construct".into(),
        (None, Some(source)) => host::actor(source, party.function.as_deref()),
        (None, None) => "the host".into(),
    }
}

fn describe(race: &Race, name: &str, sentinel: &str) -> Finding {
    let seen = &race.seen;
    let task = if race.unfinished.site.is_some() {
        "a `nowait` construct"
    } else {
        "an asynchronous copy"
    };
    if seen.is_release {
        return Finding::new(
            format!("`{name}` is freed or leaves its scope while {task} may still use it"),
            format!("put `{sentinel} taskwait` before it ends"),
        );
    }
    let address = seen
        .block
        .map_or(Some(seen.span.begin), |it| it.to_host(seen.span.begin));
    let element = race
        .mapping
        .as_ref()
        .zip(address)
        .map_or(name.into(), |(mapping, at)| content::name_at(mapping, at));
    let message = format!(
        "{} {} `{element}`, which {task} {} and nothing has waited for",
        subject_of(&race.other, &seen.other),
        verb(&seen.other),
        verb(&seen.unfinished)
    );
    let help = match (&race.unfinished.site, &race.other.site) {
        (Some(_), Some(_)) => format!(
            "give both directives `depend(inout: {name})`, or put `{sentinel} taskwait` between them"
        ),
        _ => format!("put `{sentinel} taskwait` before it"),
    };
    Finding::new(message, help)
        .note("omplens ran the two one after the other; without it, either can come first")
}
