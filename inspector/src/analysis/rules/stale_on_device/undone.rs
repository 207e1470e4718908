//! A copy to the host has put the device's old bytes over the host's newer ones, and the host reads
//! them.

use super::super::findings::Findings;
use super::super::wording::send_help;
use super::super::{content, host};
use crate::analysis::finding::Finding;
use crate::analysis::replay::{HostTouch, Known};
use crate::analysis::severity::Severity;

pub fn check(touch: &HostTouch, findings: &mut Findings) {
    let (Some(mapping), Some(fetch)) = (&touch.mapping, &touch.fetch) else {
        return;
    };
    if mapping.is_pointer() || fetch.item().is_pointer {
        return;
    }
    let severity = Severity::Warning.given(Known::seen_unless(touch.seen.is_guess));
    findings.report_host(severity, fetch.on(mapping.device), touch, || {
        let element = content::name_at(mapping, touch.seen.span.begin);
        let message = format!(
            "{} `{element}`, whose new value a copy from the device has undone",
            host::action(touch)
        );
        let help = send_help(fetch.site(), &mapping.origin().listed_parts());
        Finding::new(message, help).also(
            fetch.site(),
            "brought back the old value, because the host's change was never sent",
        )
    });
}
