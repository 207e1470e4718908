//! A kernel's result is lost in a scalar that is firstprivate only by default.

use super::super::findings::Findings;
use crate::analysis::finding::Finding;
use crate::analysis::remedy::Remedy;
use crate::analysis::replay::{Clause, Process, Step};
use crate::analysis::severity::Severity;
use crate::input::syntax::WrittenScalar;
use omplens_core::map::Flags;

/// Whether each site has been looked at, by its id.
#[derive(Default)]
pub struct Scalars(Vec<bool>);

impl Scalars {
    pub fn check(&mut self, process: &Process, step: &Step, findings: &mut Findings) {
        let site = step.site();
        if self.0.len() <= site.id {
            self.0.resize(site.id + 1, false);
        }
        if !step.is_launch() || std::mem::replace(&mut self.0[site.id], true) {
            return;
        }
        for clause in step.clauses.iter().filter(is_passed_by_value) {
            let Some(scalar) = process.catalog.lost_scalar(site, clause.own_name()) else {
                continue;
            };
            let Some(read_line) = scalar.read_line else {
                let (name, place) = (clause.label(), site.place.brief());
                findings.note_limit(&format!("could not parse the code after {place}, whose kernel changes its own copy of `{name}`"));
                continue;
            };
            findings.report_seen(Severity::Warning, clause.on(step.device), || {
                let mut finding = describe(&clause, &scalar);
                for (line, message) in [
                    (scalar.write_line, "the kernel changes it here"),
                    (read_line, "the host reads it here"),
                ] {
                    finding.relate(&process.catalog.line_beside(site, line), message);
                }
                finding
            });
        }
    }
}

fn is_passed_by_value(clause: &Clause) -> bool {
    clause.has(Flags::LITERAL | Flags::PRIVATE) && clause.item().expression.is_some()
}

fn describe(clause: &Clause, scalar: &WrittenScalar) -> Finding {
    let name = clause.own_name();
    let help = match &scalar.reduction {
        Some(operator) => {
            format!("add `reduction({operator}: {name})`, which also copies the result back")
        }
        None => format!(
            "add `map(tofrom: {name})`; where several threads change it, they also need a `reduction` or `atomic`"
        ),
    };
    let message = format!(
        "the kernel changes only its own copy of `{name}`, and the host reads the old value"
    );
    Finding::new(message, help)
        .mended_by(Some(Remedy::none(
            "the sum was only read in the source, and was not seen to run",
        )))
        .note("a scalar that no clause maps is firstprivate in a `target` region")
}
