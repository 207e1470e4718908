//! The host reads or writes through a device address.

use super::super::findings::{Findings, Subject};
use super::super::{host, wording};
use crate::analysis::finding::Finding;
use crate::analysis::replay::{HostTouch, Process};
use crate::analysis::severity::Severity;
use crate::input::directive::Directive;
use omplens_core::trace::Operation;
use std::rc::Rc;

pub fn check(process: &Process, touch: &HostTouch, findings: &mut Findings) {
    let Some(block) = touch.seen.block else {
        return;
    };
    let origin = touch.mapping.as_ref().map(|it| it.origin());
    let allocation = process.allocation(block.span.begin);
    let access = process.catalog.call_site(touch.seen.stack.first().copied());
    let name = origin.map_or(Rc::from("device memory"), |it| it.item().label.clone());
    let subject = Subject {
        site: origin
            .map(|it| it.site())
            .or(allocation.as_deref())
            .unwrap_or(&access),
        name: &name,
        device: Some(block.device.into()),
    };
    if is_compilers_read(touch, &name) {
        findings.note_limit(&format!(
            "does not count the host's read of `{name}` that the compiler adds for \
             `has_device_addr`. On a GPU that read crashes, so build with clang 16 or later"
        ));
        return;
    }
    findings.report_host(Severity::Error, subject, touch, || {
        let action = host::action(touch);
        let finding = match origin {
            Some(origin) => {
                let message = format!("{action} the device's copy of `{name}` through its device address");
                let help = "use the host's own address here, outside `use_device_ptr`, and copy the values with `target update`";
                wording::with_origin(Finding::new(message, help), origin)
            }
            None => Finding::new(format!("{action} device memory"), "copy it with `omp_target_memcpy`, and use the host's copy"),
        };
        let finding = finding.note("the host plugin forgives this, and with a GPU the program would crash");
        match &allocation {
            Some(site) if origin.is_none() => finding.also(site, "allocated it"),
            _ => finding,
        }
    });
}

/// Clang 15 passes a scalar in `has_device_addr` by value, so the directive itself loads it.
fn is_compilers_read(touch: &HostTouch, name: &str) -> bool {
    let directive = Directive::at(&touch.source.place);
    touch.seen.operation == Operation::Read
        && directive.is_some_and(|it| it.lists("has_device_addr", name))
}
