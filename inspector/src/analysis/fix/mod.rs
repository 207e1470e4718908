//! Turns the rules' remedies into edits that hold for every run in the traces.
//!
//! A rule proposes a remedy for what it saw. The collector gathers, from all runs of the same
//! directive, whatever would make that remedy wrong. Only a remedy that nothing forbids becomes an
//! edit, and only then does the finding's help spell it out.

mod collector;

mod life;
pub mod patch;

pub use collector::Collector;

use super::finding::Finding;
use super::remedy::hazards::Hazards;
use super::remedy::{Edit, Fix, Plan};
use super::severity::Severity;
use crate::input::place::Place;

/// What a finding's remedies come to.
#[derive(Default)]
struct Proposal {
    plans: Vec<(Place, Plan)>,
    /// Why carrying them out could be wrong.
    objection: Option<String>,
}

/// Gives each finding its fix and the help for it, or the reason why it has none.
pub fn resolve(findings: &mut [Finding], hazards: &Hazards) {
    let mut proposals = Vec::from_iter(findings.iter().map(|it| Proposal::new(it, hazards)));
    let has_faults = findings.iter().any(|it| it.severity > Severity::Note);
    let mut open = Vec::new();
    for (finding, proposal) in findings.iter().zip(&proposals) {
        if !finding.is_waste() && !finding.earlier_build && !proposal.is_granted() {
            open.push(finding);
        }
    }
    for (finding, proposal) in findings.iter().zip(&mut proposals) {
        if !proposal.is_granted() {
            continue;
        }
        if let Some(cause) = open.iter().find(|it| proposal.may_hide(it, finding)) {
            let place = cause.place.brief();
            let rule = cause.rule;
            proposal.objection = Some(format!("it may follow from the `{rule}` at {place}"));
        } else if finding.is_waste() && has_faults {
            proposal.objection =
                Some("a program with faults does not show which copies it needs".into());
        }
    }
    for (finding, proposal) in findings.iter_mut().zip(proposals) {
        proposal.settle(finding);
        if let Some(stopgap) = finding.stopgap.take() {
            finding.help += &format!("; until then, {stopgap}");
        }
    }
}

impl Proposal {
    fn new(finding: &Finding, hazards: &Hazards) -> Self {
        let mut proposal = Self::default();
        // A suspicion never leads to an edit.
        if finding.severity == Severity::Note && !finding.is_waste() {
            return proposal;
        }
        for remedy in &finding.remedies {
            match remedy.judge(hazards) {
                Ok(planned) if proposal.plans.contains(&planned) => {}
                Ok(planned) => proposal.plans.push(planned),
                Err(objection) => proposal.objection = Some(objection.into()),
            }
        }
        proposal
    }

    fn is_granted(&self) -> bool {
        self.objection.is_none() && !self.plans.is_empty()
    }

    /// Whether its edits could hide the effects of `cause`, and leave that in the program.
    fn may_hide(&self, cause: &Finding, finding: &Finding) -> bool {
        let has_same_subject = cause.subject == finding.subject;
        if cause.severity == Severity::Note {
            return finding.is_waste() && has_same_subject && cause.rule != "leak";
        }
        if cause.rule == finding.rule {
            return has_same_subject && finding.places().any(|it| cause.mentions(it));
        }
        let is_at_an_edit = self.plans.iter().any(|(place, _)| cause.mentions(place));
        has_same_subject || (cause.remedies.is_empty() && is_at_an_edit)
    }

    fn settle(self, finding: &mut Finding) {
        let is_mended = finding.earlier_build && !finding.remedies.is_empty();
        let outdated = is_mended.then(|| "only an earlier build has it".into());
        if !self.is_granted() {
            finding.no_fix = outdated.or(self.objection);
            return;
        }
        // What only the text keeps from being edited is still right to do by hand.
        if let Some(help) = self.help(&finding.place) {
            finding.help = help;
        }
        match self.edits() {
            _ if is_mended => finding.no_fix = outdated,
            Err(obstacle) => finding.no_fix = Some(obstacle.into()),
            Ok(edits) => {
                finding.fix = Some(Fix {
                    rests_on_runs: finding.is_waste(),
                    edits,
                });
            }
        }
    }

    fn help(&self, finding: &Place) -> Option<String> {
        let mut help = String::new();
        let mut previous = None;
        for (place, plan) in &self.plans {
            let step = plan.help.as_ref()?;
            match previous.replace(step) {
                None => help += step,
                Some(previous) if previous == step => help += ", and",
                Some(_) => help += &format!("; also {step}"),
            }
            if self.plans.len() > 1 || !place.is_same_line(finding) {
                help += &format!(" at {}", place.brief());
            }
        }
        Some(help)
    }

    fn edits(self) -> Result<Vec<Edit>, &'static str> {
        let mut edits: Vec<Edit> = Vec::new();
        for (place, plan) in self.plans {
            let edit = match plan.new_line {
                Some(new_line) => Edit::insertion(&place, new_line),
                None => Edit::new(&place, plan.changes)?,
            };
            match edits.iter().find(|it| it.place.is_same_line(&place)) {
                None => edits.push(edit),
                Some(known) if known.result == edit.result => {}
                Some(_) => return Err("the directive's runs need different edits"),
            }
        }
        Ok(edits)
    }
}
