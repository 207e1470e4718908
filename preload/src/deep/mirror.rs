//! Our own model of the runtime's table, with a shadow of each mapping's bytes.

use crate::guard::Lock;
use crate::openmp::Runtime;
use crate::{linker, settings, sys, trace};
use omplens_core::shadow::{Found, Mark, Shadow};
use omplens_core::span::Span;
use omplens_core::table::{Slot, Table};
use omplens_core::trace::{Difference, DifferenceKind};
use std::collections::BTreeSet;

/// Only the start of a larger mapping is compared.
const WINDOW: u64 = 16 << 20;
/// The bytes that are shadowed at once; a shadow takes twice that.
const BUDGET: u64 = 256 << 20;

/// Held during our own copies, so that no other thread's construct starts on memory being filled.
pub static MIRROR: Lock<Option<Mirror>> = Lock::new(None);

pub fn with<T>(runtime: &'static Runtime, work: impl FnOnce(&mut Mirror) -> T) -> Option<T> {
    let settings = settings::get();
    (settings.deep && settings.folder.is_some())
        .then(|| work(MIRROR.lock().get_or_insert_with(|| Mirror::new(runtime))))
}

/// A range that a construct in flight is using.
pub struct Claim {
    pub ticket: u64,
    pub device: i64,
    pub span: Span,
}

pub struct Mirror {
    pub runtime: &'static Runtime,
    pub table: Table,
    pub claims: Vec<Claim>,
    /// The constructs in flight that overlap another, and so yield no evidence.
    pub contested: BTreeSet<u64>,
    pub tickets: u64,
    shadows: Vec<Shadow>,
    shadowed: u64,
    /// Each `declare target` variable, with its initial bytes.
    globals: Vec<(Span, Vec<u8>)>,
    devices: Vec<i64>,
    /// The loaded objects, as of a generation of the linker.
    modules: Option<(u64, Vec<Span>)>,
}

impl Mirror {
    fn new(runtime: &'static Runtime) -> Self {
        Self {
            runtime,
            table: Table::new(runtime.llvm),
            claims: Vec::new(),
            contested: BTreeSet::new(),
            tickets: 0,
            shadows: Vec::new(),
            shadowed: 0,
            globals: Vec::new(),
            devices: Vec::new(),
            modules: None,
        }
    }

    pub fn shadow(&mut self, slot: Slot) -> &mut Shadow {
        if self.shadows.len() <= slot {
            self.shadows.resize_with(slot + 1, Shadow::default);
        }
        &mut self.shadows[slot]
    }

    pub fn start_shadow(&mut self, slot: Slot) {
        self.drop_shadow(slot);
        let span = self.table[slot].span;
        let size = span.len().min(WINDOW).min(BUDGET - self.shadowed);
        self.shadowed += size;
        *self.shadow(slot) = Shadow::new(Span::sized(span.begin, size));
    }

    pub fn drop_shadow(&mut self, slot: Slot) {
        self.shadowed -= std::mem::take(self.shadow(slot)).span().len();
    }

    /// The device address of a host range, if the runtime has all of it in one block.
    pub fn device_address(&self, slot: Slot, span: Span) -> Option<u64> {
        let look_up = |host| {
            self.runtime
                .device_address(self.table[slot].device as i32, host)
        };
        let first = look_up(span.begin).filter(|_| !span.is_empty())?;
        (look_up(span.end - 1)? == first + span.len() - 1).then_some(first)
    }

    pub fn read_device(&self, slot: Slot, span: Span) -> Option<Vec<u8>> {
        self.runtime.read_device(
            self.table[slot].device as i32,
            self.device_address(slot, span)?,
            span.len(),
        )
    }

    /// The device's bytes for all of a mapping's shadow.
    pub fn snapshot(&mut self, slot: Slot) -> Option<Vec<u8>> {
        let span = self.shadow(slot).span();
        self.read_device(slot, span)
    }

    /// Says what is lost with a mapping whose device bytes were `device`.
    pub fn report_loss(&mut self, thread: u32, slot: Slot, device: &[u8]) {
        let (number, shadow) = (self.table[slot].device, self.shadow(slot));
        let span = shadow.span();
        let is_unchanged = shadow.matches(span.begin, device);
        if is_unchanged && !shadow.has(span, Mark::Filled) {
            return;
        }
        let host = sys::read_memory(span).unwrap_or_default();
        let unwritten = shadow.unwritten(span.begin, device);
        if unwritten.bytes == span.len() && host.iter().any(|byte| *byte != 0) {
            report(thread, number, DifferenceKind::NeverSent, span, unwritten);
        }
        let newer = shadow.newer(span.begin, device, &host, |mark| {
            matches!(mark, Mark::Copied | Mark::Filled)
        });
        report(thread, number, DifferenceKind::DeviceNewer, span, newer);
    }

    pub fn is_in_a_module(&mut self, address: u64) -> bool {
        self.modules
            .take_if(|(generation, _)| *generation != linker::generation());
        let (_, spans) = self.modules.get_or_insert_with(|| {
            let mut spans = Vec::new();
            linker::find_object(|object| {
                spans.push(object.span());
                None::<()>
            });
            (linker::generation(), spans)
        });
        spans.iter().any(|span| span.contains(address))
    }

    /// Globals are mapped on a device from its first use.
    pub fn use_device(&mut self, device: i64) {
        if !self.devices.contains(&device) {
            self.devices.push(device);
            (0..self.globals.len()).for_each(|index| self.map_global(device, index));
        }
    }

    fn map_global(&mut self, device: i64, index: usize) {
        let (span, initial) = self.globals[index].clone();
        if let Some(slot) = self.table.add_permanent(device, span) {
            self.start_shadow(slot);
            self.shadow(slot).copied(span.begin, &initial, false);
        }
    }

    fn remove_permanent(&mut self, device: i64, begin: u64) {
        if let Some(slot) = self
            .table
            .find(device, begin)
            .filter(|slot| self.table[*slot].permanent)
        {
            self.drop_shadow(slot);
            self.table.remove_permanent(device, begin);
        }
    }
}

pub fn report(
    thread: u32,
    device: i64,
    kind: DifferenceKind,
    span: Span,
    Found { bytes, runs }: Found,
) {
    if bytes > 0 {
        trace::with(|recorder| {
            recorder.write(Difference {
                thread,
                device,
                kind,
                span,
                bytes,
                runs,
            })
        });
    }
}

pub fn global_registered(runtime: &'static Runtime, span: Span) {
    with(runtime, |mirror| {
        let initial =
            sys::read_memory(Span::sized(span.begin, span.len().min(WINDOW))).unwrap_or_default();
        mirror.globals.push((span, initial));
        let index = mirror.globals.len() - 1;
        mirror
            .devices
            .clone()
            .into_iter()
            .for_each(|device| mirror.map_global(device, index));
    });
}

/// The last module's unloading is the last chance to look at what is still mapped.
pub fn module_unloading(runtime: &'static Runtime, inside: u64, is_last: bool) {
    with(runtime, |mirror| {
        let left: Vec<Slot> = mirror
            .table
            .live()
            .filter(|slot| is_last && mirror.claims.is_empty() && !mirror.table[*slot].permanent)
            .collect();
        for slot in left {
            mirror
                .snapshot(slot)
                .into_iter()
                .for_each(|device| mirror.report_loss(0, slot, &device));
        }
        let module =
            linker::find_object(|object| Some(object.span()).filter(|span| span.contains(inside)))
                .unwrap_or_default();
        for (span, _) in mirror
            .globals
            .extract_if(.., |(span, _)| module.covers(*span))
            .collect::<Vec<_>>()
        {
            mirror
                .devices
                .clone()
                .into_iter()
                .for_each(|device| mirror.remove_permanent(device, span.begin));
        }
    });
}

/// The program owns an associated block, so it gets no shadow.
pub fn associated(runtime: &'static Runtime, device: i32, span: Span, is_added: bool) {
    with(runtime, |mirror| match is_added {
        true => _ = mirror.table.add_permanent(device.into(), span),
        false => mirror.remove_permanent(device.into(), span.begin),
    });
}

/// With a mapping's device address, the program can move its data in ways that we do not see.
pub fn escaped(device: i32, host: u64) {
    if let Some(mirror) = MIRROR.lock().as_mut() {
        mirror
            .table
            .find(device.into(), host)
            .into_iter()
            .for_each(|slot| mirror.drop_shadow(slot));
    }
}

/// The child's trace knows nothing of inherited mappings, and its other threads are gone.
pub fn forked() {
    if let Some(mirror) = MIRROR.lock().as_mut() {
        (mirror.claims, mirror.shadows, mirror.shadowed) = (Vec::new(), Vec::new(), 0);
    }
    super::heap::forked();
}
