//! The addresses that a kernel is given, and those that it uses.

use super::super::findings::Findings;
use super::super::kernel;
use super::super::kernel::arguments::{
    device_clause, explains, is_reached_through, mixed_up_argument,
};
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Clause, Process, Step};
use crate::analysis::severity::Severity;
use omplens_core::map::Flags;
use omplens_core::trace::{Argument, Fault, Whereabouts};

/// Clang 16 passes a scalar in `has_device_addr` as if it were mapped `to`.
pub fn may_be_device_clause(clause: &Clause) -> bool {
    let has_maps = clause.site().source().is_some_and(|it| it.has("map"));
    clause.entry().flags == Flags::TO | Flags::TARGET_PARAM
        && (device_clause(clause).is_some() || !has_maps)
}

pub fn check_arguments(step: &Step, findings: &mut Findings) {
    for argument in &step.arguments {
        let Some(clause) = mixed_up_argument(step, argument) else {
            continue;
        };
        let reported = findings.report(Severity::Error, clause.on(step.device), || {
            wrong_argument(&clause, argument, step.device)
        });
        for touch in step
            .touches
            .iter()
            .filter(|it| is_reached_through(it, argument))
        {
            findings[reported].relate_touch(touch);
        }
    }
}

fn wrong_argument(clause: &Clause, argument: &Argument, device: i64) -> Finding {
    let name = clause.label();
    let keyword = device_clause(clause).unwrap_or_default();
    let (actual, help) = match argument.points_to {
        Whereabouts::MappedHost => (
            "the host's address of mapped data",
            format!("leave `{keyword}({name})` out, and the kernel gets the device's address"),
        ),
        Whereabouts::OtherDevice => (
            "another device's address",
            "run the kernel on the device that has the memory, or copy it over first".into(),
        ),
        _ => (
            "a host address",
            format!("map the data in place of `{keyword}({name})`"),
        ),
    };
    let message =
        format!("`{keyword}({name})` promises an address on device {device}, but it is {actual}");
    Finding::new(message, help)
}

pub fn check_touches(process: &Process, step: &Step, findings: &mut Findings) {
    for touch in step.touches_with(Fault::OtherDevice) {
        let Some(block) = touch.seen.block else {
            continue;
        };
        if explains(step, touch) {
            continue;
        }
        let name = kernel::block_name(step, touch);
        findings.report_touch(Severity::Error, step.about(&name), step, touch, || {
            let message = format!(
                "on device {}, {} `{name}`, which is on device {}",
                step.device,
                kernel::action(touch),
                block.device
            );
            let help = "run the kernel on the device that has the memory, or copy it over first";
            kernel::with_maker(Finding::new(message, help), process, touch)
        });
    }
}
