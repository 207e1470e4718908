//! What the rules share about the host's own accesses.

use super::findings::{Findings, Reported, Subject};
use crate::analysis::finding::Finding;
use crate::analysis::replay::{CodeSource, HostTouch, Process, Site};
use crate::analysis::severity::Severity;
use crate::input::names::{demangled, without_arguments};
use omplens_core::trace::{Newer, Operation};
use std::rc::Rc;

const WIDENED: &str = "the optimiser may have widened the read; a build with -O0 settles it";

impl Findings {
    /// The finding points at its first access, and later ones are related to it.
    pub fn report_host(
        &mut self,
        severity: Severity,
        subject: Subject,
        touch: &HostTouch,
        describe: impl FnOnce() -> Finding,
    ) -> Reported {
        let reported = self.report_seen(severity, subject, describe);
        let finding = &mut self[reported];
        if finding.count == 1 {
            finding.point_at(&touch.source);
            if touch.seen.is_guess && touch.seen.function.is_none() {
                finding.notes.push(WIDENED.into());
            }
        } else if !finding.mentions(&touch.source.place) {
            finding.relate(
                &touch.source.place,
                &format!("{} it here too", action(touch)),
            );
        }
        // Repeats are not recorded, and unrolled code has many instructions for one access.
        finding.count = 1;
        reported
    }
}

/// "the host reads"
pub fn action(touch: &HostTouch) -> String {
    let verb = match touch.seen.operation {
        _ if touch.seen.is_guess => "may read",
        Operation::Write => "writes",
        Operation::Update => "updates",
        Operation::Read | Operation::Call => "reads",
    };
    format!(
        "{} {verb}",
        actor(&touch.source, touch.seen.function.as_deref())
    )
}

/// "the host, in `fwrite`,"
pub fn actor(source: &CodeSource, function: Option<&str>) -> String {
    let Some(name) = source.callee.as_deref().or(function) else {
        return "the host".into();
    };
    // The program's text has no call of these.
    let is_among = |parts: &[&str]| parts.iter().any(|it| name.contains(it));
    if is_among(&["_FortranAio", "Fortran::runtime::io"]) {
        "the host's I/O statement".into()
    } else if is_among(&["_Fortran", "Fortran::runtime", "omp_target"]) {
        "the host".into()
    } else if let Some(routine) = name.strip_prefix("pmpi_") {
        // Fortran's routine and its profiling twin have one address.
        let routine = routine.trim_end_matches('_').to_uppercase();
        format!("the host, in `MPI_{routine}`,")
    } else {
        format!("the host, in `{}`,", without_arguments(&demangled(name)))
    }
}

/// Points at the kernel that wrote the newer bytes, and gives its launch and its line.
pub fn relate_writer(
    finding: &mut Finding,
    process: &Process,
    newer: Newer,
) -> Option<(Rc<Site>, CodeSource)> {
    let writer = newer.writer?;
    let launch = process.catalog.site(writer.site)?;
    let source = CodeSource::new(&process.catalog, Some(launch), &[writer.code]);
    finding.relate(&source.place, "a kernel writes it here");
    if !finding.mentions(&launch.place) {
        finding.relate(&launch.place, "the kernel");
    }
    Some((launch.clone(), source))
}

/// For bytes whose mapping is not in the trace, as in a forked child. `what` follows "memory".
pub fn report_nameless(process: &Process, touch: &HostTouch, what: &str, findings: &mut Findings) {
    let site = process.catalog.call_site(touch.seen.stack.first().copied());
    let subject = Subject {
        site: &site,
        name: &"host memory".into(),
        device: None,
    };
    let is_sure = !touch.seen.is_guess && touch.seen.newer.is_none_or(|it| !it.is_pristine);
    let severity = if is_sure {
        Severity::Warning
    } else {
        Severity::Note
    };
    findings.report_host(severity, subject, touch, || {
        Finding::new(
            format!("{} memory {what}", action(touch)),
            "check which copies this variable gets, and when",
        )
    });
}
