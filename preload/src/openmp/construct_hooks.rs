//! The entry points that clang and flang 14 to 22 emit for directives.
//!
//! The dependence arguments of the `nowait` forms can be stack garbage, so they are only passed on.

use super::abi::{Arrays, Descriptor, Ident, KernelArgs, MapperFn, RawEntry, Text};
use super::construct::{self, Call};
use super::{Runtime, note_untraced, registration};
use crate::arch::Caller;
use crate::guard::own;
use crate::hook::Passed;
use crate::{linker, tracker};
use omplens_core::requires::Requirements;
use omplens_core::trace::Construct::{Enter, Exit, Launch, Update};

/// The entry points that take a map list as separate arrays: `[region] list (more arguments)`.
macro_rules! list_hooks {
    ($($name:ident: $kind:ident, $nowait:literal, [$($region:ident)?] list ($($more:ident: $ty:ty),*) $(-> $result:ty)?;)*) => {
        hooks! {$(
            fn $name(
                location: Passed<Ident>, device: i64, $($region: u64,)? count: i32, bases: Passed<u64>,
                begins: Passed<u64>, sizes: Passed<i64>, types: Passed<u64>, names: Passed<Text>,
                mappers: Passed<Option<MapperFn>> $(, $more: $ty)*
            ) $(-> $result)? => |caller, real| {
                let (arrays, region) = (Arrays { bases, begins, sizes, types, names, mappers }, [$($region,)? 0][0]);
                let call = Call { kind: $kind, nowait: $nowait, caller, location, device, region, count, arrays };
                construct::record(call, |count, Arrays { bases, begins, sizes, types, names, mappers }| {
                    real(location, device, $($region,)? count, bases, begins, sizes, types, names, mappers $(, $more)*)
                })
            };
        )*}
    };
}

list_hooks! {
    __tgt_target_data_begin_mapper: Enter, false, [] list ();
    __tgt_target_data_end_mapper: Exit, false, [] list ();
    __tgt_target_data_update_mapper: Update, false, [] list ();
    __tgt_target_data_begin_nowait_mapper: Enter, true, [] list (n: u64, deps: u64, m: u64, no_alias: u64);
    __tgt_target_data_end_nowait_mapper: Exit, true, [] list (n: u64, deps: u64, m: u64, no_alias: u64);
    __tgt_target_data_update_nowait_mapper: Update, true, [] list (n: u64, deps: u64, m: u64, no_alias: u64);
    __tgt_target_mapper: Launch, false, [kernel] list () -> i32;
    __tgt_target_nowait_mapper: Launch, true, [kernel] list (n: u64, deps: u64, m: u64, no_alias: u64) -> i32;
    __tgt_target_teams_mapper: Launch, false, [kernel] list (teams: i32, threads: i32) -> i32;
    __tgt_target_teams_nowait_mapper: Launch, true,
        [kernel] list (teams: i32, threads: i32, n: u64, deps: u64, m: u64, no_alias: u64) -> i32;
}

hooks! {
    fn __tgt_target_kernel(location: Passed<Ident>, device: i64, teams: i32, threads: i32, region: u64, args: Passed<KernelArgs>) -> i32 =>
        |caller, real| {
            launch(caller, location, device, region, args, false, |args| real(location, device, teams, threads, region, args))
        };
    fn __tgt_target_kernel_nowait(
        location: Passed<Ident>, device: i64, teams: i32, threads: i32, region: u64, args: Passed<KernelArgs>,
        n: u64, deps: u64, m: u64, no_alias: u64
    ) -> i32 => |caller, real| {
        let forward = |args| real(location, device, teams, threads, region, args, n, deps, m, no_alias);
        launch(caller, location, device, region, args, true, forward)
    };
    fn __tgt_push_mapper_component(handle: u64, base: u64, begin: u64, size: i64, map_type: u64, name: Text) => |_, real| {
        construct::component_pushed(RawEntry { base, begin, size, map_type, name });
        real(handle, base, begin, size, map_type, name);
    };

    fn __tgt_register_requires(flags: u64), from registration::initialising_module => |caller, real| {
        linker::changed();
        own(|| Runtime::serving(caller).map(|_| registration::require(caller.address(), Requirements(flags), false)));
        real(flags);
    };
    fn __tgt_register_lib(descriptor: Passed<Descriptor>), from |_| Caller::at(descriptor.address()) => |caller, real| {
        linker::changed();
        own(|| registration::register(caller, descriptor));
        tracker::as_outer_call(tracker::RUNTIME, || real(descriptor));
        own(registration::registered);
    };
    fn __tgt_unregister_lib(descriptor: Passed<Descriptor>), from |_| Caller::at(descriptor.address()) => |caller, real| {
        own(|| registration::unregister(caller));
        real(descriptor);
    };
}

fn launch(
    caller: Caller,
    location: Passed<Ident>,
    device: i64,
    region: u64,
    passed: Passed<KernelArgs>,
    nowait: bool,
    forward: impl FnOnce(Passed<KernelArgs>) -> i32,
) -> i32 {
    let Some(mut args) = own(|| KernelArgs::read(passed).map_err(note_untraced).ok()) else {
        return forward(passed);
    };
    let (count, arrays, nowait) = (args.count as i32, args.arrays, nowait || args.nowait());
    let call = Call {
        kind: Launch,
        nowait,
        caller,
        location,
        device,
        region,
        count,
        arrays,
    };
    construct::record(call, |count, arrays| {
        if arrays.mappers.address() == args.arrays.mappers.address() {
            return forward(passed);
        }
        (args.count, args.arrays) = (count as u32, arrays);
        forward(args.as_argument())
    })
}
