//! Under `omplens run`, keeps a new program traced although its parent gives it an environment
//! without our variables, as `env -i` and `LD_PRELOAD=libother.so ./app` do.
//!
//! These hooks may run in a child of `vfork` or in a signal handler, so they take no lock and use
//! no heap. They miss `execl`, `system` and `popen` in a process that has cleared its own
//! environment.

use crate::base::user_pointer::Text;
use crate::base::{linker, memory};
use std::ffi::c_int;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const PRELOAD: &[u8] = b"LD_PRELOAD=";
const RUN: &[u8] = b"OMPLENS_RUN=";
const TRACING_OFF: &[u8] = b"OMPLENS_TRACE=off";
const MOST_VARIABLES: usize = 16;

/// A list of C strings that ends in null, or null itself.
type Strings = *const Text;

/// The `OMPLENS_` variables that this process started with. Their text stays on its first stack,
/// whatever becomes of `environ`.
static INHERITED: [AtomicU64; MOST_VARIABLES] = [const { AtomicU64::new(0) }; MOST_VARIABLES];

unsafe extern "C" {
    static environ: Strings;
}

/// # Safety
/// The list and its strings must outlive the result.
unsafe fn each(strings: Strings) -> impl Iterator<Item = Text> + Clone {
    let indices = if strings.is_null() {
        0..0
    } else {
        0..usize::MAX
    };
    // SAFETY: this stops at the null that ends the list.
    let all = indices.map(move |index| unsafe { strings.add(index).read() });
    all.take_while(|text| text.address() != 0)
}

/// It runs before libc is set up, and calls none of its functions.
///
/// # Safety
/// `environment` must be the one that the process started with.
pub unsafe fn remember(environment: Strings) {
    // SAFETY: the caller vouches for it.
    let ours = unsafe { each(environment) }.filter(|it| it.starts_with(b"OMPLENS_"));
    for (slot, variable) in INHERITED.iter().zip(ours) {
        slot.store(variable.address(), Relaxed);
    }
}

fn inherited() -> impl Iterator<Item = Text> {
    let addresses = INHERITED.iter().map(|slot| slot.load(Relaxed));
    // SAFETY: each is the address of a variable that the process started with.
    addresses
        .take_while(|it| *it != 0)
        .map(|it| unsafe { Text::at(it) })
}

/// An environment with what the given one lacks of ours.
struct Completed {
    pages: NonNull<u8>,
    size: usize,
}

impl Completed {
    /// `None` if the given one will do.
    ///
    /// # Safety
    /// `given` must be the environment of a call that has not returned.
    unsafe fn of(given: Strings) -> Option<Self> {
        let own_run = inherited().find(|it| it.starts_with(RUN))?;
        // SAFETY: the caller vouches for it.
        let given = unsafe { each(given) };
        let library = linker::our_path()?;
        let preloads = given.clone().find(|it| it.starts_with(PRELOAD));
        let preloads = preloads.as_ref().and_then(Text::bytes).unwrap_or(PRELOAD);
        let has_library = preloads
            .windows(b"libomplens".len())
            .any(|it| it == b"libomplens");
        let is_given = |variable: &Text| {
            let bytes = variable.bytes().unwrap_or_default();
            let name = bytes.split_inclusive(|byte| *byte == b'=').next();
            given
                .clone()
                .any(|it| it.starts_with(name.unwrap_or_default()))
        };
        // Another run's variables are its own choice.
        let run = given.clone().find(|it| it.starts_with(RUN));
        let is_another_run = run.is_some_and(|it| it.bytes() != own_run.bytes());
        let missing = || inherited().filter(|it| !is_another_run && !is_given(it));
        let has_variables = missing().next().is_none();
        if (has_library && has_variables) || given.clone().any(|it| it.is(TRACING_OFF)) {
            return None;
        }

        let separator: &[u8] = if preloads == PRELOAD { b"" } else { b":" };
        let added: &[&[u8]] = if has_library {
            &[]
        } else {
            &[separator, library]
        };
        let text = [preloads]
            .into_iter()
            .chain(added.iter().copied())
            .flatten();
        // With room for `LD_PRELOAD`, and for the null at the end.
        let list_size = (given.clone().count() + MOST_VARIABLES + 2) * size_of::<Text>();
        let size = list_size + text.clone().count() + 1;
        let pages = memory::map_zeros(size)?;

        let kept = given.clone().filter(|it| !it.starts_with(PRELOAD));
        let variables = kept.chain(missing());
        // SAFETY: the pages are ours, with room for the list and then for the text, and are zero.
        unsafe {
            let preloads = pages.add(list_size);
            for (index, byte) in text.enumerate() {
                preloads.add(index).write(*byte);
            }
            let last = Text::at(preloads.as_ptr() as u64);
            for (index, variable) in variables.chain([last]).enumerate() {
                pages.cast::<Text>().add(index).write(variable);
            }
        }
        Some(Self { pages, size })
    }

    fn strings(&self) -> Strings {
        self.pages.cast().as_ptr()
    }
}

impl Drop for Completed {
    fn drop(&mut self) {
        // SAFETY: the call that used the pages has returned. Success leaves errno alone.
        unsafe { memory::unmap(self.pages, self.size) };
    }
}

/// # Safety
/// `F` must be the prototype of libc's function of that name.
unsafe fn real<F: Copy>(name: &str) -> F {
    let address = linker::next_libc_function(name.as_bytes());
    // SAFETY: the caller vouches for the type. Only a program whose libc has the function calls it.
    unsafe { linker::function(address.unwrap_or(libc::abort as *const () as u64)) }
}

/// Hooks on functions whose last argument is the new program's environment.
macro_rules! with_environment {
    ($(fn $name:ident($($arg:ident: $ty:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $ty,)* given: Strings) -> c_int {
            // SAFETY: this is the program's own call, passed on with the same prototype.
            unsafe {
                let completed = Completed::of(given);
                let forward: extern "C" fn($($ty,)* Strings) -> c_int = real(stringify!($name));
                forward($($arg,)* completed.as_ref().map_or(given, Completed::strings))
            }
        }
    )*};
}

with_environment! {
    fn execve(path: Text, arguments: Strings);
    fn execvpe(file: Text, arguments: Strings);
    fn fexecve(descriptor: c_int, arguments: Strings);
    fn posix_spawn(pid: u64, path: Text, actions: u64, attributes: u64, arguments: Strings);
    fn posix_spawnp(pid: u64, file: Text, actions: u64, attributes: u64, arguments: Strings);
}

/// Hooks on functions that pass on the process's own environment, each with its other form.
macro_rules! without_environment {
    ($($name:ident => $other:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(program: Text, arguments: Strings) -> c_int {
            // SAFETY: this is the program's own call, passed on in one of its two forms.
            unsafe {
                if let Some(completed) = Completed::of(environ) {
                    return $other(program, arguments, completed.strings());
                }
                let forward: extern "C" fn(Text, Strings) -> c_int = real(stringify!($name));
                forward(program, arguments)
            }
        }
    )*};
}

without_environment! {
    execv => execve;
    execvp => execvpe;
}
