//! Finds the program's own call in a stack that goes through the runtimes.

use crate::input::place::{Place, file_name};

const LIBRARIES: [&str; 4] = ["libcudart", "libcuda.", "libomp", "libflang_rt"];
const INTERNAL_FUNCTIONS: [&str; 4] = [
    "libcudart_static",
    "__cudart",
    "cudart::",
    "Fortran::runtime::",
];
const ENTRY_POINTS: [&str; 7] = [
    "cudaMalloc",
    "cudaHost",
    "cudaIpc",
    "cudaMemPool",
    "CUF",
    "_FortranA",
    "omp_alloc",
];

pub struct Call {
    /// The outermost allocating function.
    pub function: String,
    /// The first frame outside the runtimes.
    pub place: Place,
}

impl Call {
    /// `frames` are the callers of `intercepted`, innermost first.
    pub fn by_program(frames: &[Place], intercepted: &str) -> Self {
        let (runtime, own) = frames.split_at(runtime_depth(frames));
        let function = runtime.iter().rev().find_map(entry_point);
        Self {
            function: function.unwrap_or(intercepted).into(),
            place: own.first().or(frames.last()).cloned().unwrap_or_default(),
        }
    }
}

/// A runtime's own frames may be unnamed, but none has a source line.
fn runtime_depth(frames: &[Place]) -> usize {
    if let Some(last) = frames.iter().rposition(is_runtime)
        && frames[..last]
            .iter()
            .all(|frame| is_runtime(frame) || frame.line.is_none())
    {
        return last + 1;
    }
    frames.iter().take_while(|frame| is_runtime(frame)).count()
}

fn is_runtime(frame: &Place) -> bool {
    let function = frame.function.as_deref().unwrap_or_default();
    let module = file_name(frame.module.as_deref().unwrap_or_default());
    entry_point(frame).is_some()
        || starts_with_any(function, &INTERNAL_FUNCTIONS)
        || starts_with_any(module, &LIBRARIES)
}

fn entry_point(frame: &Place) -> Option<&str> {
    // A template's name follows its return type.
    let mut words = frame.function.as_ref()?.split([' ', '(', '<']);
    words.find(|word| starts_with_any(word, &ENTRY_POINTS))
}

fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}
