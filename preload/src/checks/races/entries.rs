//! The functions of libomp that a device image gets from us.
//!
//! Imports belong to the whole image, so each of them passes the call on to libomp unless one of our
//! threads has made it. Their arguments are as the compiler passes them to libomp, which is what
//! makes each `unsafe` block here sound.

use super::league::{self, Body, League};
use super::loops::{Loop, Run};
use super::tasks;
use super::thread::{self, Thread, with_current};
use crate::base::arch::{self, Caller, Frame};
use crate::base::guard::own;
use crate::base::linker;
use crate::process::images::Loaded;
use omplens_core::races::Lock;
use omplens_core::span::Span;
use omplens_core::teams::{Counts, MOST_THREADS, asked};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// libomp serves these as well, whoever runs the thread.
const HARMLESS: &str = "\
    __kmpc_global_thread_num __kmpc_free omp_free omp_init_allocator omp_destroy_allocator \
    omp_get_default_allocator omp_set_default_allocator omp_init_lock omp_init_lock_with_hint \
    omp_destroy_lock omp_init_nest_lock omp_init_nest_lock_with_hint omp_destroy_nest_lock \
    omp_get_wtime omp_get_wtick omp_get_num_procs omp_get_num_devices omp_get_device_num \
    omp_get_default_device omp_get_initial_device omp_is_initial_device omp_get_dynamic \
    omp_set_dynamic omp_get_nested omp_get_cancellation omp_get_proc_bind omp_get_max_task_priority \
    omp_get_max_active_levels omp_get_supported_active_levels omp_get_max_teams \
    omp_get_teams_thread_limit omp_get_schedule omp_set_schedule";

/// Where a `critical` section's name has room for our lock. libomp uses its first word.
const CRITICAL_LOCK: u64 = 28;
/// Where an `ident_t` has the address of its directive's text.
const DIRECTIVE_TEXT: u64 = 16;

struct Entry {
    name: &'static str,
    stub: extern "C" fn(),
    real: &'static AtomicU64,
}

/// A call from one of our threads.
struct Call<'a> {
    frame: &'a Frame,
    real: u64,
}

/// What a function gives back, as a register holds it.
trait Answer {
    fn word(self) -> u64;
}

impl Answer for () {
    fn word(self) -> u64 {
        0
    }
}

impl Answer for bool {
    fn word(self) -> u64 {
        self.into()
    }
}

impl Answer for u32 {
    fn word(self) -> u64 {
        self.into()
    }
}

impl Answer for u64 {
    fn word(self) -> u64 {
        self
    }
}

macro_rules! entries {
    ($($($name:ident)|+ => $serve:expr;)*) => {
        static ENTRIES: &[Entry] = &[$($({
            static REAL: AtomicU64 = AtomicU64::new(0);
            extern "C" fn look(frame: &mut Frame) -> u64 {
                serve(frame, REAL.load(Relaxed), $serve)
            }
            #[unsafe(naked)]
            extern "C" fn stub() {
                jump_after_look!(look)
            }
            Entry { name: stringify!($name), stub, real: &REAL }
        },)+)*];
    };
}

entries! {
    omplens_runs_threads => |_, _| true;

    __kmpc_push_num_teams => |thread, call| thread.pushed.set(call.counts(2, 3));
    __kmpc_push_num_teams_51 => |thread, call| thread.pushed.set(call.counts(3, 4));
    __kmpc_push_num_threads | __kmpc_push_num_threads_strict => |thread, call| thread.pushed.set(call.counts(2, 2));
    __kmpc_fork_teams => fork_teams;
    __kmpc_fork_call => |thread, call| thread.fork(call.body());
    __kmpc_serialized_parallel => |thread, _| {
        thread.pushed.take();
        thread.serial_depth.update(|depth| depth + 1);
    };
    __kmpc_end_serialized_parallel => |thread, _| thread.serial_depth.update(|depth| depth.saturating_sub(1));

    __kmpc_for_static_init_4 => begin_static::<i32>;
    __kmpc_for_static_init_4u => begin_static::<u32>;
    __kmpc_for_static_init_8 => begin_static::<i64>;
    __kmpc_for_static_init_8u => begin_static::<u64>;
    __kmpc_for_static_fini => |thread, _| thread.end_loop();
    __kmpc_dispatch_init_4 => begin_dispatch::<i32>;
    __kmpc_dispatch_init_4u => begin_dispatch::<u32>;
    __kmpc_dispatch_init_8 => begin_dispatch::<i64>;
    __kmpc_dispatch_init_8u => begin_dispatch::<u64>;
    __kmpc_dispatch_next_4 | __kmpc_dispatch_next_4u => next_run::<u32>;
    __kmpc_dispatch_next_8 | __kmpc_dispatch_next_8u => next_run::<u64>;
    __kmpc_dispatch_fini_4 | __kmpc_dispatch_fini_4u | __kmpc_dispatch_fini_8 | __kmpc_dispatch_fini_8u
        => |thread, _| thread.end_iteration();

    __kmpc_barrier => |thread, _| thread.barrier();
    __kmpc_flush => |thread, _| thread.flush();
    __kmpc_master => |thread, _| thread.number() == 0;
    __kmpc_masked => |thread, call| thread.number() == call.word(2) as u32;
    __kmpc_single => |thread, _| thread.is_single();
    __kmpc_copyprivate => copy_private;
    __kmpc_critical | __kmpc_critical_with_hint
        => |thread, call| thread.lock(Lock::Named(call.word(2)), call.critical_lock());
    __kmpc_end_critical => |thread, call| thread.unlock(Lock::Named(call.word(2)), call.critical_lock());
    __kmpc_ordered => |thread, _| {
        thread.await_turn();
        thread.enter(Lock::Ordered);
    };
    __kmpc_end_ordered => |thread, _| thread.leave(Lock::Ordered);
    // With 1, the caller adds its part itself.
    __kmpc_reduce | __kmpc_reduce_nowait => |thread, _| {
        thread.lock(thread.reduction_lock(), &thread.team.league.launch.reduction);
        1u32
    };
    __kmpc_end_reduce | __kmpc_end_reduce_nowait
        => |thread, _| thread.unlock(thread.reduction_lock(), &thread.team.league.launch.reduction);
    omp_set_lock => |thread, call| set_lock(thread, call, "omp_test_lock");
    omp_set_nest_lock => |thread, call| set_lock(thread, call, "omp_test_nest_lock");
    omp_test_lock | omp_test_nest_lock => test_lock;
    omp_unset_lock | omp_unset_nest_lock => |thread, call| {
        thread.leave(Lock::Named(call.word(0)));
        call.forward();
        thread.note_idle();
    };

    __kmpc_omp_task_alloc
        => |_, call| tasks::allocate(call.word(2), call.word(3) as usize, call.word(4) as usize, call.word(5));
    // SAFETY: it is the task that the caller has just been given.
    __kmpc_omp_task | __kmpc_omp_task_with_deps => |thread, call| unsafe { tasks::run(thread, call.word(2)) };
    // SAFETY: the same.
    __kmpc_omp_task_begin_if0 => |_, call| unsafe { tasks::begin(call.word(2)) };
    // SAFETY: the same, after its beginning.
    __kmpc_omp_task_complete_if0 => |thread, call| unsafe { tasks::end(thread, call.word(2)) };
    __kmpc_omp_taskyield => |thread, _| thread.note_idle();

    __kmpc_omp_taskwait | __kmpc_omp_wait_deps | __kmpc_omp_taskwait_deps_51 | __kmpc_taskgroup
        | __kmpc_end_taskgroup | __kmpc_end_master | __kmpc_end_masked | __kmpc_end_single
        | __kmpc_dispatch_deinit | __kmpc_push_proc_bind | __kmpc_set_thread_limit => |_, _| ();

    omp_alloc => |_, call| call.allocate(call.word(0));
    omp_aligned_alloc | __kmpc_alloc => |_, call| call.allocate(call.word(1));
    __kmpc_aligned_alloc => |_, call| call.allocate(call.word(2));
    omp_calloc => |_, call| call.allocate(call.word(0).saturating_mul(call.word(1)));

    omp_set_num_threads => |thread, call| thread.set_threads.set(asked(call.word(0) as i32));
    omp_get_thread_num => |thread, _| thread.number();
    omp_get_num_threads => |thread, _| thread.team_size();
    omp_get_max_threads => |thread, _| thread.default_threads();
    omp_get_thread_limit => |thread, _| thread.team.league.thread_limit.unwrap_or(MOST_THREADS);
    omp_get_team_num => |thread, _| thread.team.number;
    omp_get_num_teams => |thread, _| thread.team.count();
    omp_get_level => |thread, _| thread.serial_depth.get() + u32::from(thread.region.is_some());
    omp_in_parallel | omp_get_active_level => |thread, _| thread.region.as_ref().is_some_and(|it| it.size() > 1);
}

fn is_served(name: &str) -> bool {
    ENTRIES.iter().any(|it| it.name == name)
}

/// Whether a kernel that calls it must be left to libomp.
pub fn is_unserved(name: &str) -> bool {
    let is_libomps = ["__kmpc_", "omp_", "ompx_", "kmp_"]
        .iter()
        .any(|it| name.starts_with(it));
    is_libomps && !is_served(name) && !HARMLESS.split(' ').any(|it| it == name)
}

pub fn tells_who(name: &str) -> bool {
    (name.starts_with("omp_get_") || name == "omp_in_parallel") && is_served(name)
}

pub fn divides_work(name: &str) -> bool {
    name.starts_with("__kmpc_fork_") || name.starts_with("__kmpc_for_static_init")
}

/// This must precede the reading of its code, which notes what its imports lead to.
pub fn image_loaded(image: &'static Loaded) {
    let imported = linker::with_object_at(image.span.begin, |object| {
        let entry_for = |name: &[u8]| ENTRIES.iter().find(|it| it.name.as_bytes() == name);
        Vec::from_iter(
            object
                .tables()
                .imports()
                .filter_map(|it| entry_for(it.name())),
        )
    });
    for entry in imported.unwrap_or_default() {
        let real = linker::definition(Caller::at(image.span.begin), entry.name);
        entry.real.store(real.unwrap_or(0), Relaxed);
        linker::with_object_at(image.span.begin, |object| {
            for import in object
                .tables()
                .imports()
                .filter(|it| it.name() == entry.name.as_bytes())
            {
                object.rebind(&import, entry.stub as *const () as u64);
            }
        });
    }
}

/// Gives the address at which the caller goes on.
#[inline]
fn serve<R: Answer>(frame: &mut Frame, real: u64, serve: impl FnOnce(&Thread, &Call) -> R) -> u64 {
    match with_current(|thread| serve(thread, &Call { frame, real }).word()) {
        None if real != 0 => real,
        answer => {
            frame.rax = answer.unwrap_or(0);
            arch::plain_return()
        }
    }
}

/// The type of a loop's counter.
trait Counter: Copy + Ord {
    fn from_word(word: u64) -> Self;
    fn word(self) -> u64;
}

macro_rules! counters {
    ($($type:ty),*) => {$(
        impl Counter for $type {
            fn from_word(word: u64) -> Self {
                word as Self
            }

            fn word(self) -> u64 {
                self as u64
            }
        }
    )*};
}

counters!(i32, u32, i64, u64);

impl Call<'_> {
    fn word(&self, position: usize) -> u64 {
        // SAFETY: callers ask only for arguments that the function has.
        unsafe { self.frame.argument(position) }
    }

    fn read<T: Counter>(&self, position: usize) -> T {
        // SAFETY: the argument is the address of such a value.
        unsafe { (self.word(position) as *const T).read() }
    }

    fn write<T: Counter>(&self, position: usize, value: u64) {
        // SAFETY: the argument is the address of room for such a value.
        unsafe { (self.word(position) as *mut T).write(T::from_word(value)) };
    }

    fn counts(&self, teams: usize, threads: usize) -> Counts {
        Counts {
            teams: asked(self.word(teams) as i32),
            threads: asked(self.word(threads) as i32),
        }
    }

    fn directive(&self) -> u64 {
        match self.word(0) {
            0 => 0,
            // SAFETY: the first argument is an `ident_t`.
            place => unsafe { ((place + DIRECTIVE_TEXT) as *const u64).read() },
        }
    }

    /// A fork's arguments are the directive, a count, the function, and so many for that.
    fn body(&self) -> Body {
        const FUNCTION: usize = 2;
        let count = self.word(1) as u32 as usize;
        // SAFETY: the call has said how many it has.
        let arguments = unsafe { self.frame.arguments(FUNCTION - 1..FUNCTION + 1 + count) };
        Body::outlined(self.word(FUNCTION), arguments, self.directive())
    }

    fn r#loop<T: Counter>(&self, lower: T, upper: T, chunk: u64) -> Loop {
        let span = upper.word().wrapping_sub(lower.word());
        Loop {
            directive: self.directive(),
            schedule: self.word(2) as u32,
            lower: lower.word(),
            trips: if lower > upper {
                0
            } else {
                span.saturating_add(1)
            },
            chunk: T::from_word(chunk).word(),
        }
    }

    /// From `first` on, the arguments get whether it is the last run, its bounds, and a step.
    fn answer_with<T: Counter>(&self, first: usize, run: &Run, step: u64) {
        self.write::<u32>(first, run.has_last.into());
        self.write::<T>(first + 1, run.lower);
        self.write::<T>(first + 2, run.upper);
        self.write::<T>(first + 3, step);
    }

    fn critical_lock(&self) -> &AtomicBool {
        // SAFETY: the argument is the address of 32 bytes that start as zeros, for the runtime's use.
        unsafe { AtomicBool::from_ptr((self.word(2) + CRITICAL_LOCK) as *mut bool) }
    }

    /// For a function whose arguments all fit in registers.
    fn forward(&self) -> u64 {
        // SAFETY: it is the program's own call.
        unsafe { arch::call(self.real, &self.frame.registers, None) }
    }

    fn allocate(&self, size: u64) -> u64 {
        let block = self.forward();
        thread::allocated(Span::sized(block, size));
        block
    }
}

fn fork_teams(thread: &Thread, call: &Call) {
    let launch = thread.team.league.launch.clone();
    let league = League::new(launch, call.body(), thread.pushed.take());
    thread.aside(|| league::run(&thread.team.worker, league));
}

fn begin_static<T: Counter>(thread: &Thread, call: &Call) {
    let r#loop = call.r#loop::<T>(call.read(4), call.read(5), call.word(8));
    let part = thread.begin_static(r#loop);
    let run = r#loop.run(part.first, part.length, part.has_last);
    call.answer_with::<T>(3, &run, part.stride.max(1));
}

fn begin_dispatch<T: Counter>(thread: &Thread, call: &Call) {
    let [lower, upper] = [3, 4].map(|it| T::from_word(call.word(it)));
    thread.begin_dispatch(call.r#loop(lower, upper, call.word(6)));
}

fn next_run<T: Counter>(thread: &Thread, call: &Call) -> bool {
    let run = thread.next_run();
    run.inspect(|run| call.answer_with::<T>(2, run, 1))
        .is_some()
}

fn copy_private(thread: &Thread, call: &Call) {
    let Some(region) = thread.shared_region() else {
        return;
    };
    let (own, copy, is_source) = (call.word(3), call.word(4), call.word(5) as u32 != 0);
    if is_source {
        region.broadcast.set(own);
    }
    thread.barrier();
    if !is_source {
        thread::call(copy, &[own, region.broadcast.get()], None);
    }
    thread.barrier();
}

/// libomp's own wait would hold up the thread that has the lock.
fn set_lock(thread: &Thread, call: &Call, test: &'static str) {
    let test = own(|| linker::definition(Caller::at(call.real), test)).flatten();
    let attempt = Call {
        real: test.unwrap_or(call.real),
        frame: call.frame,
    };
    let try_lock = || attempt.forward() as u32 != 0 || test.is_none();
    thread.lock_by(Lock::Named(call.word(0)), try_lock);
}

fn test_lock(thread: &Thread, call: &Call) -> u32 {
    let depth = call.forward() as u32;
    if depth == 0 {
        thread.pause(league::Pause::Stalled);
    } else {
        thread.enter(Lock::Named(call.word(0)));
    }
    depth
}
