//! Compares both sides of a mapping with its shadow, and writes what differs.

use super::mirror::Mirror;
use crate::{memory, sanitize, settings, sys, trace};
use omplens_core::map::{Entry, Flags};
use omplens_core::model::Mapping;
use omplens_core::shadow::{Found, Mark, Shadow};
use omplens_core::span::Span;
use omplens_core::trace::{Difference, DifferenceKind};

/// The range that is being compared, and for whom.
struct Comparison {
    thread: u32,
    device: i64,
    span: Span,
}

impl Comparison {
    fn report(&self, kind: DifferenceKind, found: Found) {
        if found.bytes > 0 {
            trace::write(Difference {
                thread: self.thread,
                device: self.device,
                kind,
                span: self.span,
                bytes: found.bytes,
                runs: found.runs,
            });
        }
    }
}

/// What the device lacks of an entry that finds its mapping present.
pub fn on_entry(mirror: &Mirror, entry: &Entry, mapping: &Mapping) {
    let Some(shadow) = mirror.shadows.get(mapping.id) else {
        return;
    };
    let span = shadow.span().intersection(mapping.reach_of(entry.span()));
    let is_sanitized = settings::get().sanitize;
    if is_sanitized {
        sanitize::freshen(mapping, span);
    }
    let is_input = entry.has(Flags::TO) && !entry.has(Flags::FROM | Flags::IMPLICIT);
    let may_be_unwritten = is_input && shadow.has(span, Mark::Filled);
    if !may_be_unwritten && !host_has_changed(shadow, span) {
        return;
    }
    let Some(host) = sys::read_memory(span) else {
        return;
    };
    let Some(device) = mirror.read_device(mapping, span) else {
        return;
    };
    let comparison = Comparison {
        thread: trace::thread(),
        device: mapping.device,
        span,
    };
    let newer = shadow.newer(span.begin, &host, &device, &[Mark::Copied]);
    if is_sanitized && newer.bytes > 0 {
        sanitize::mark_stale(mapping, |mark| {
            shadow.visit_newer(span.begin, &host, &device, &[Mark::Copied], mark)
        });
    }
    comparison.report(DifferenceKind::HostNewer, newer);
    if may_be_unwritten {
        let unwritten = shadow.unwritten(span.begin, &device);
        comparison.report(DifferenceKind::Unwritten, unwritten);
    }
}

/// Usually it has not, and finding that out in pieces keeps them in the processor's cache.
pub fn host_has_changed(shadow: &Shadow, span: Span) -> bool {
    const PIECE: u64 = 128 << 10;
    let Some(mut buffer) = memory::buffer(span.len().min(PIECE)) else {
        return false;
    };
    span.chunks(PIECE).any(|piece| {
        let bytes = &mut buffer[..piece.len() as usize];
        sys::read_into(piece.begin, bytes)
            && !shadow.matches(piece.begin, bytes)
            && shadow.has(piece, Mark::Copied)
    })
}

/// What is left of the pattern in the bytes that a copy has just brought to the host.
pub fn copied_out(shadow: &Shadow, device: i64, copy: Span, host: &[u8]) {
    let shadowed = shadow.span().intersection(copy);
    if !shadow.has(shadowed, Mark::Filled) {
        return;
    }
    let comparison = Comparison {
        thread: trace::thread(),
        device,
        span: copy,
    };
    let unwritten = shadow.unwritten(shadowed.begin, host);
    comparison.report(DifferenceKind::UnwrittenCopied, unwritten);
    if shadow.is_derived(shadowed.begin, host, size_of::<u32>()) {
        comparison.report(DifferenceKind::Derived32Copied, Found::whole(shadowed));
    }
    if shadow.is_derived(shadowed.begin, host, size_of::<u64>()) {
        comparison.report(DifferenceKind::Derived64Copied, Found::whole(shadowed));
    }
}

/// For a `declare target` variable, under `--sanitize`. Its image may have been unloaded by now, so
/// the runtime must not be asked for its bytes.
pub fn variable_at_exit(mirror: &Mirror, mapping: &Mapping) {
    let Some(shadow) = mirror.shadows.get(mapping.id) else {
        return;
    };
    let Some(results) = sanitize::results(mapping) else {
        return;
    };
    sanitize::write_usage_at_exit(mapping);
    let span = shadow.span();
    if let Some(device) = sys::read_memory(results.copy.first(span.len())) {
        at_end(mirror, Difference::AT_EXIT, mapping, &device);
        return;
    }
    let comparison = Comparison {
        thread: Difference::AT_EXIT,
        device: mapping.device,
        span,
    };
    comparison.report(DifferenceKind::DeviceNewer, Found::whole(results.first_run));
}

/// For a mapping that outlives the program.
pub fn at_exit(mirror: &Mirror, mapping: &Mapping) {
    sanitize::write_usage_at_exit(mapping);
    if let Some(device) = mirror.snapshot(mapping) {
        at_end(mirror, Difference::AT_EXIT, mapping, &device);
    }
}

/// What is lost with a mapping whose device bytes were `device`.
pub fn at_end(mirror: &Mirror, thread: u32, mapping: &Mapping, device: &[u8]) {
    let Some(shadow) = mirror.shadows.get(mapping.id) else {
        return;
    };
    let span = shadow.span();
    if shadow.matches(span.begin, device) && !shadow.has(span, Mark::Filled) {
        return;
    }
    let comparison = Comparison {
        thread,
        device: mapping.device,
        span,
    };
    let host = sys::read_memory(span).unwrap_or_default();
    let unwritten = shadow.unwritten(span.begin, device);
    if unwritten.bytes == span.len() && host.iter().any(|byte| *byte != 0) {
        comparison.report(DifferenceKind::NeverSent, unwritten);
    }
    let newer = shadow.newer(span.begin, device, &host, &[Mark::Copied, Mark::Filled]);
    comparison.report(DifferenceKind::DeviceNewer, newer);
}
