//! An address of one side is given where that of another is expected.

mod host_accesses;
mod kernels;

use super::findings::{Findings, Subject};

use super::rule::{Check, Needs, Rule};
use super::wording::with_origin;
use crate::analysis::finding::Finding;
use crate::analysis::replay::{Clause, Event, Mapping, Process, Step, Topic};
use crate::analysis::severity::Severity;

use omplens_core::model::{Action, PerMapping};
use omplens_core::regions::RegionMap;
use omplens_core::span::Span;
use omplens_core::trace::{Code, Memcpy, Memset, Record, RegionKind};
use std::rc::Rc;

pub static RULE: Rule = Rule {
    name: "address-mixup",
    manual: include_str!("../manual/address-mixup.md"),
    needs: Needs::Calls,
    rests_on: &[Topic::Table, Topic::Device],
    new: || Box::<AddressMixup>::default(),
};

#[derive(Default)]
struct AddressMixup {
    /// The device copies whose addresses were observed.
    copies: RegionMap<Rc<Mapping>>,
    copy_starts: PerMapping<u64>,
}

/// What shows an address to be a device's.
struct DeviceMemory<'a> {
    device: Option<i64>,
    copy_of: Option<&'a Mapping>,
}

impl Check for AddressMixup {
    fn check(&mut self, process: &Process, event: &Event, findings: &mut Findings) {
        match event {
            Event::Step(step) => {
                self.follow(process, step, findings);
                kernels::check_arguments(step, findings);
                kernels::check_touches(process, step, findings);
            }
            Event::HostTouch(touch) => host_accesses::check(process, touch, findings),
            Event::Record(Record::Memcpy(copy)) => {
                for side in Side::of_copy(copy) {
                    self.check_side(process, &side, findings);
                }
            }
            Event::Record(Record::Memset(set)) => {
                self.check_side(process, &Side::of_set(set), findings);
            }
            _ => {}
        }
    }
}

impl AddressMixup {
    fn follow(&mut self, process: &Process, step: &Step, findings: &mut Findings) {
        let knows_device_memory = !self.copies.is_empty() || !process.regions.is_empty();
        if knows_device_memory {
            self.check_maps(process, step, findings);
        }
        self.note_copies(step);
    }

    fn check_maps(&mut self, process: &Process, step: &Step, findings: &mut Findings) {
        for change in &step.changes {
            let mapping = &change.mapping;
            if change.action == Action::Removed
                && let Some(start) = self.copy_starts.remove(mapping.id)
            {
                self.copies.remove(start);
            }
            if change.action == Action::Created
                && let Some(memory) = self.device_memory(process, change.clause.entry().begin)
                && !kernels::may_be_device_clause(&change.clause)
            {
                findings.report(Severity::Error, change.clause.on(step.device), || {
                    mapped_device_address(&change.clause, &memory)
                });
            }
        }
    }

    fn note_copies(&mut self, step: &Step) {
        // What a launch has made is gone by now.
        if step.is_launch() || step.placed.is_empty() {
            return;
        }
        for change in step.with(Action::Created).chain(step.with(Action::Found)) {
            let mapping = &change.mapping;
            let begin = change.clause.entry().begin;
            if let Some(&address) = step.placed.get(change.clause.index)
                && address != 0
                && mapping.span.contains(begin)
            {
                let start = address.wrapping_sub(begin - mapping.span.begin);
                self.copies
                    .insert(Span::sized(start, mapping.span.len()), mapping.clone());
                self.copy_starts.insert(mapping.id, start);
            }
        }
    }

    fn device_memory(&self, process: &Process, address: u64) -> Option<DeviceMemory<'_>> {
        if let Some(copy) = self.copies.get(address)
            && process.model.count(copy.value.id) > 0
        {
            return Some(DeviceMemory {
                device: Some(copy.value.device),
                copy_of: Some(&copy.value),
            });
        }
        let region = process.regions.get(address)?;
        (region.value.kind == RegionKind::Device).then_some(DeviceMemory {
            device: region.value.device.map(i64::from),
            copy_of: None,
        })
    }

    fn check_side(&self, process: &Process, side: &Side, findings: &mut Findings) {
        let Some(finding) = self.judge_side(process, side) else {
            return;
        };
        let subject = Subject {
            site: &process.catalog.call_site(side.code),
            name: &side.routine.into(),
            device: None,
        };
        findings.report(Severity::Error, subject, || finding);
    }

    fn judge_side(&self, process: &Process, side: &Side) -> Option<Finding> {
        let is_for_a_device = process.offloads_to(side.device);
        let stated = if is_for_a_device {
            format!("device {}", side.device)
        } else {
            "the host".into()
        };
        let describe = |actual: &str, help: &str| {
            let Side { role, routine, .. } = side;
            Finding::new(
                format!("the {role} of `{routine}` is said to be on {stated}, but it is {actual}"),
                help,
            )
        };
        if let Some(memory) = self.device_memory(process, side.address) {
            if is_for_a_device && memory.device.is_none_or(|it| it == side.device) {
                return None;
            }
            let actual = memory
                .device
                .map_or("on a device".into(), |it| format!("on device {it}"));
            let help = "give each address its own device's number; the destination's comes first";
            return Some(describe(&actual, help));
        }
        let is_reachable =
            process.model.shares_memory() || process.regions.get(side.address).is_some();
        if !is_for_a_device || is_reachable {
            return None;
        }
        let origin = &process
            .overlapping(side.device, Span::sized(side.address, 1))
            .next()?
            .origin();
        let actual = format!("the host's own `{}`", origin.label());
        let help = "pass the address of its device copy, which `use_device_ptr` gives";
        Some(with_origin(describe(&actual, help), origin))
    }
}

/// An address that a routine is given, with the device that it is said to be on.
struct Side<'a> {
    routine: &'a str,
    code: Option<Code>,
    role: &'static str,
    address: u64,
    device: i64,
}

impl<'a> Side<'a> {
    fn of_copy(copy: &'a Memcpy) -> [Self; 2] {
        let destination = Self {
            routine: copy.routine(),
            code: copy.code,
            role: "destination",
            address: copy.to,
            device: copy.to_device.into(),
        };
        let source = Self {
            role: "source",
            address: copy.from,
            device: copy.from_device.into(),
            ..destination
        };
        [destination, source]
    }

    fn of_set(set: &'a Memset) -> Self {
        Self {
            routine: &set.routine,
            code: set.code,
            role: "destination",
            address: set.to,
            device: set.to_device.into(),
        }
    }
}

fn mapped_device_address(clause: &Clause, memory: &DeviceMemory) -> Finding {
    let name = clause.label();
    let finding = Finding::new(
        format!("`{name}` is a device address, but a map takes it for the host's"),
        format!(
            "pass a pointer to it with `is_device_ptr` in place of `map({}: {})`, or map it where \
             `{name}` still means the host's",
            clause.map_type(),
            clause.text()
        ),
    );
    match memory.copy_of {
        Some(mapping) => {
            let message = format!("made that device copy, of `{}`", mapping.origin().text());
            finding.also(mapping.site(), message)
        }
        None => finding,
    }
}
