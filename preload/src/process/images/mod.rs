//! The host plugin's device images. It writes each one to a file and loads that as a library.

pub mod elf;
mod locals;

use super::trace;
use crate::base::linker;
use crate::base::lock::{self, Lock, Map};
use crate::base::peek;
use omplens_core::span::Span;
use omplens_core::trace::Code;
use once_cell::race::OnceBox;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// So much of an image's start tells it from others: it has the build id and the kernels' names.
const COMPARED: u64 = 64 << 10;

pub static IMAGES: Lock<Images> = Lock::new(Images {
    embedded: Vec::new(),
    seen_loads: 0,
});

/// Every image that has been loaded. A signal handler can walk this list.
static FIRST: OnceBox<Loaded> = OnceBox::new();

pub struct Images {
    embedded: Vec<Embedded>,
    seen_loads: u64,
}

struct Embedded {
    descriptor: u64,
    bytes: Span,
}

/// An object that has a device image's name.
struct Candidate {
    file: PathBuf,
    span: Span,
    head: Span,
    bias: u64,
}

pub struct Loaded {
    pub span: Span,
    pub bias: u64,
    /// Its file's bytes, in the module that registered it.
    pub embedded: Span,
    module: u32,
    file: PathBuf,
    is_present: AtomicBool,
    parsed: OnceBox<Option<elf::Parsed>>,
    next: OnceBox<Loaded>,
}

impl Loaded {
    /// The first call must precede any patch.
    pub fn parsed(&self) -> Option<&elf::Parsed> {
        self.parsed
            .get_or_init(|| Box::new(elf::parse(self)))
            .as_ref()
    }

    pub fn code(&self, address: u64) -> Code {
        Code {
            module: self.module,
            address: address - self.bias,
        }
    }
}

fn all() -> impl Iterator<Item = &'static Loaded> {
    std::iter::successors(FIRST.get(), |image| image.next.get())
}

/// Takes no lock and allocates nothing.
pub fn holding(address: u64) -> Option<&'static Loaded> {
    all().find(|image| image.span.contains(address) && image.is_present.load(Relaxed))
}

pub fn registered(descriptor: u64, bytes: &[u8]) {
    let bytes = Span::sized(bytes.as_ptr() as u64, bytes.len() as u64);
    IMAGES.lock().embedded.push(Embedded { descriptor, bytes });
}

pub fn unregistered(descriptor: u64) {
    IMAGES
        .lock()
        .embedded
        .retain(|it| it.descriptor != descriptor);
}

/// Adopts the images that are new. None of their kernels has started, since each launch that may be
/// the first comes here, and waits.
pub fn look_for_new(adopted: fn(&'static Loaded)) {
    if linker::loads() == IMAGES.lock().seen_loads {
        return;
    }
    let settled = linker::settled_objects(|object| {
        object.is_device_image().then(|| Candidate {
            file: object.name().into(),
            span: object.span(),
            head: object.first_segment().first(COMPARED),
            bias: object.bias(),
        })
    });
    let mut images = IMAGES.lock();
    if settled.loads <= images.seen_loads {
        return;
    }
    // The plugin never unloads an image, so a program that opens a library often has many.
    let mut new: Map<_, _> = settled
        .found
        .iter()
        .map(|it| (it.file.as_os_str(), it))
        .collect();
    for image in all() {
        let is_present = new.remove(image.file.as_os_str()).is_some();
        image.is_present.store(is_present, Relaxed);
    }
    for candidate in &settled.found {
        if new.contains_key(candidate.file.as_os_str()) {
            lock::slowly(|| images.adopt(candidate).map(adopted));
        }
    }
    images.seen_loads = settled.loads;
}

impl Images {
    fn embedding_of(&self, candidate: &Candidate) -> Option<&Embedded> {
        let head = peek::bytes(candidate.head)?;
        self.embedded
            .iter()
            .find(|it| peek::bytes(it.bytes.first(head.len() as u64)).as_ref() == Some(&head))
    }

    fn adopt(&self, candidate: &Candidate) -> Option<&'static Loaded> {
        let embedded = self.embedding_of(candidate)?;
        let module = trace::with(|recorder| recorder.image(embedded.bytes, candidate.bias))??;
        let end = all().last().map_or(&FIRST, |last| &last.next);
        let image = end.get_or_init(|| {
            Box::new(Loaded {
                span: candidate.span,
                bias: candidate.bias,
                embedded: embedded.bytes,
                module,
                file: candidate.file.clone(),
                is_present: AtomicBool::new(true),
                parsed: OnceBox::new(),
                next: OnceBox::new(),
            })
        });
        Some(image)
    }
}
