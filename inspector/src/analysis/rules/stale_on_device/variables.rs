//! The host changed a `declare target` variable, and no update followed.
//!
//! That is one bug, whichever kernels suffer, so a finding belongs to the variable.

use super::super::findings::Findings;
use super::super::kernel;
use super::super::wording::{send_help, share};
use crate::analysis::finding::Finding;
use crate::analysis::remedy::Copies;
use crate::analysis::replay::{Known, Mapping, Process, Step, Touch, Unsent};
use crate::analysis::severity::Severity;
use omplens_core::trace::DifferenceKind;

/// A kernel that uses a variable up to this size probably reads all of it.
const SMALL: u64 = 64;
/// A number that changes may keep all but one of its bytes.
const BYTES_A_NUMBER: u64 = 8;
const WHY: &str = "it is a `declare target` variable, which a plain map does not copy";

/// `--sanitize` has seen the read.
pub fn report_read(
    process: &Process,
    step: &Step,
    touch: &Touch,
    variable: &Mapping,
    findings: &mut Findings,
) {
    let origin = variable.origin();
    let subject = origin.on(step.device);
    let reported = findings.report_touch(Severity::Warning, subject, step, touch, || {
        let message = format!(
            "{} `{}`, which the host has changed and never sent",
            kernel::action(touch),
            origin.label()
        );
        Finding::new(message, update_help(step, variable)).note(WHY)
    });
    let remedy = kernel::update_of(process, variable, step.site(), &touch.source, Copies::TO);
    findings[reported].add_remedy(remedy);
}

pub fn check_unsent(process: &Process, step: &Step, unsent: &Unsent, findings: &mut Findings) {
    let Unsent {
        variable,
        difference,
    } = unsent;
    let origin = variable.origin();
    let is_used = process.is_host_plugin(step.device);
    let is_pointer = difference.kind == DifferenceKind::UnsentPointer;
    let size = variable.span.len();
    let is_mostly_changed = difference.bytes.saturating_mul(2 * BYTES_A_NUMBER) >= size;
    let reads_the_change = is_used && (size <= SMALL || is_mostly_changed);
    let severity = Severity::Warning.given(Known::seen_unless(!reads_the_change));
    let subject = origin.on(step.device);
    let reported = findings.report(severity, subject, || {
        let verb = if is_used { "uses" } else { "may use" };
        let name = origin.label();
        let message =
            format!("the kernel {verb} `{name}`, which the host has changed and never sent");
        let help = if is_pointer {
            attach_help(step, variable)
        } else {
            update_help(step, variable)
        };
        let changed = share(difference.bytes, variable.span);
        Finding::new(message, help)
            .note(WHY)
            .note(format!("the host changed {changed}"))
    });
    let finding = &mut findings[reported];
    if finding.count == 1 {
        finding.place = step.site().place.clone();
    } else if !finding.mentions(&step.site().place) {
        finding.relate(&step.site().place, "so does this kernel");
    }
}

fn update_help(step: &Step, variable: &Mapping) -> String {
    send_help(step.site(), variable.origin().own_name())
}

fn attach_help(step: &Step, variable: &Mapping) -> String {
    let name = variable.origin().own_name();
    if step.site().is_fortran {
        return format!("add `!$omp target enter data map(to: {name})` after its allocation");
    }
    format!(
        "it holds a host address; map what that points to with `target enter data`, as `map(to: \
         {name}[0:n])` does for a pointer"
    )
}
