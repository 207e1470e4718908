//! Records where a construct's items lie on the device, and how its structs were padded.

use crate::process::runtime::Runtime;
use crate::process::settings::{self, Observe};
use crate::process::trace::{self, Recorder};
use omplens_core::map::{self, Entry, Map};
use omplens_core::requires::Requirements;
use omplens_core::trace::{Padding, Placement};

/// A site is observed this many times, and then at each doubling of its runs.
const ALWAYS_OBSERVED: u64 = 16;
/// The addresses of more entries than this would not fit a line.
const MOST_OBSERVED: usize = 1 << 16;

/// Whether a site's device addresses are looked up on this run of it.
pub fn is_due(runs: u64) -> bool {
    match settings::get().observe {
        Observe::Off => false,
        Observe::Sampled => runs <= ALWAYS_OBSERVED || runs.is_power_of_two(),
        Observe::All => true,
    }
}

/// Looks up where everything lies, now that all of it is mapped. 0 stands for nowhere.
pub fn observe(runtime: &Runtime, device: i32, site: u32, maps: &[Map]) -> Vec<u64> {
    let mut addresses = Vec::new();
    for map in maps.iter().take(MOST_OBSERVED) {
        let address = if map.entry.is_mapped() {
            runtime.device_address(device, map.entry.begin)
        } else {
            None
        };
        if map.combined && address.is_some() {
            trace::write(padding(runtime, site, map, address));
        }
        addresses.push(address.unwrap_or(0));
    }
    addresses
}

/// Whether an entry that should have got a device copy has none.
pub fn lacks_a_copy(maps: &[Map], addresses: &[u64]) -> bool {
    let mut placed = maps.iter().zip(addresses);
    placed.any(|(map, address)| map.entry.is_mapped() && map.entry.size > 0 && *address == 0)
}

/// For a list that is not observed.
pub fn compute(
    recorder: &mut Recorder,
    runtime: &Runtime,
    site: u32,
    list: &[Entry],
    requirements: Requirements,
) {
    for map in map::without_mappers(list) {
        let allocates = map.entry.is_mapped() && requirements.lets_allocate(&map.entry);
        if map.combined && allocates {
            recorder.write(padding(runtime, site, &map, None));
        }
    }
}

fn padding(runtime: &Runtime, site: u32, map: &Map, device_address: Option<u64>) -> Padding {
    Padding {
        site,
        base: map.entry.base(),
        begin: map.entry.begin,
        size: map.entry.size,
        rule: runtime.behaviour.padding,
        padding: runtime.behaviour.block_for(map).padding,
        device_address,
        placement: match device_address {
            Some(_) => Placement::Observed,
            None => Placement::Computed,
        },
    }
}
