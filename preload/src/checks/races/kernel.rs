//! What is known of each kernel: from its code, and from its launches so far.

use super::entries;
use crate::base::lock::{Lock, Map, new_map};
use crate::process::images::{self, Loaded};
use crate::process::{settings, trace};
use omplens_core::library::FLANG_PROBE;
use omplens_core::teams::Counts;
use omplens_core::trace::{Asked, Excuse};
use omplens_rewriter::Image;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

pub static KERNELS: Lock<Kernels> = Lock::new(Kernels {
    by_address: new_map(),
    reported: new_map(),
});

pub struct Kernels {
    by_address: Map<u64, &'static Kernel>,
    reported: Map<Pair, ()>,
}

/// Two instructions that have met in a kernel.
#[derive(Eq, Hash, PartialEq)]
struct Pair {
    kernel: usize,
    instructions: [u32; 2],
    excuse: Option<Excuse>,
}

pub struct Kernel {
    pub loaded: &'static Loaded,
    pub image: &'static Image,
    /// A function of the runtime that it can reach, and that is not served.
    pub unserved: Option<&'static str>,
    /// It can have more than one team or thread.
    pub is_parallel: bool,
    /// flang's kernels are called once for each team.
    pub is_flangs: bool,
    /// It has routines for flang that never start a thread.
    pub has_serial_routines: bool,
    pub has_tasks: bool,
    /// It can ask which team or thread it is, or how many there are.
    pub asks_who: bool,
    launches: AtomicU64,
    /// A clause has given a count.
    has_counts: AtomicBool,
    /// A team or a thread has run code outside the loop of its own directive.
    has_bare_code: AtomicBool,
}

impl Kernel {
    pub fn at(address: u64) -> Option<&'static Self> {
        let kernels = &mut KERNELS.lock().by_address;
        if let Some(known) = kernels.get(&address) {
            return Some(known);
        }
        let kernel = Box::leak(Box::new(Self::read(address)?));
        Some(kernels.entry(address).or_insert(kernel))
    }

    fn read(address: u64) -> Option<Self> {
        let loaded = images::holding(address)?;
        let image = &loaded.parsed()?.image;
        let reached = image.reached_from(address);
        let imports = |name| reached.imports.contains(name);
        let is_flangs = imports(FLANG_PROBE);
        // flang asks for the number before every loop, and hands it to routines that ignore it.
        let asks_who = |name: &&str| {
            entries::tells_who(name) && !(is_flangs && *name == "omp_get_num_threads")
        };
        Some(Self {
            loaded,
            image,
            unserved: reached
                .imports
                .iter()
                .copied()
                .find(|it| entries::is_unserved(it)),
            is_parallel: reached.imports.iter().any(|it| entries::divides_work(it)),
            is_flangs,
            has_serial_routines: !is_flangs
                && reached
                    .functions
                    .iter()
                    .any(|it| it.contains("_static_loop_")),
            has_tasks: imports("__kmpc_omp_task_alloc"),
            asks_who: reached.imports.iter().any(asks_who),
            launches: AtomicU64::new(0),
            has_counts: AtomicBool::new(false),
            has_bare_code: AtomicBool::new(false),
        })
    }

    /// Counts a launch, and tells whether it is among the 1st, 2nd, 4th and so on.
    pub fn is_sampled(&self) -> bool {
        let earlier = self.launches.fetch_add(1, Relaxed);
        (earlier + 1).is_power_of_two() || settings::get().is_exhaustive
    }

    /// Whether it is the first time that these two instructions meet in this way.
    pub fn is_news(&self, earlier: u32, later: u32, excuse: Option<Excuse>) -> bool {
        let pair = Pair {
            kernel: std::ptr::from_ref(self).addr(),
            instructions: [earlier, later],
            excuse,
        };
        KERNELS.lock().reported.insert(pair, ()).is_none()
    }

    pub fn is_in_first_launch(&self) -> bool {
        self.launches.load(Relaxed) == 1
    }

    pub fn note_counts(&self) {
        self.has_counts.store(true, Relaxed);
    }

    pub fn note_bare_code(&self) {
        self.has_bare_code.store(true, Relaxed);
    }

    /// Whether its result can depend on how many threads it gets.
    pub fn needs_counts(&self) -> bool {
        self.asks_who || (self.has_counts.load(Relaxed) && self.has_bare_code.load(Relaxed))
    }
}

/// For a kernel that runs on libomp's threads, of which there may be too few.
pub fn note_asked(site: u32, Counts { teams, threads }: Counts) {
    if teams.max(threads) > Some(1) {
        trace::write_once(Asked {
            site,
            teams,
            threads,
            most: settings::get().most_team_threads,
        });
    }
}
