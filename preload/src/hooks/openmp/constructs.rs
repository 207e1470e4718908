//! The entry points that clang and flang emit for directives.
//!
//! The dependence arguments of the `nowait` forms can be stack garbage, so they are only passed on.

use crate::base::arch::Caller;
use crate::base::guard::own;
use crate::base::linker;
use crate::base::user_pointer::{Elements, Text, UserPointer};
use crate::hooks::imports;
use crate::observe::construct::{self, Call, dry};
use crate::observe::registration;
use crate::process::regions;
use crate::process::runtime::abi::{Arrays, Descriptor, Ident, Item, KernelArgs, List, MapperFn};
use crate::process::runtime::note_untraced;
use crate::process::settings;
use omplens_core::requires::Requirements;
use omplens_core::teams::Counts;
use omplens_core::trace::Construct::{Enter, Exit, Launch, Update};

/// The entry points that take a map list as separate arrays. A launch has its kernel before them,
/// and `..list` may be followed by more arguments.
macro_rules! list_hooks {
    ($(
        fn $name:ident($($kernel:ident,)? ..list $(, $more:ident: $ty:ty)* $(,)?) $(-> $result:ty)?
            => $kind:ident, nowait: $nowait:literal $(, asks: $teams:ident x $threads:ident)?;
    )*) => {
        hooks! {$(
            fn $name(
                location: UserPointer<Ident>,
                device: i64,
                $($kernel: u64,)?
                count: i32,
                bases: Elements<u64>,
                begins: Elements<u64>,
                sizes: Elements<i64>,
                types: Elements<u64>,
                names: Elements<Text>,
                mappers: Elements<Option<MapperFn>>,
                $($more: $ty,)*
            ) $(-> $result)? => |hooked| {
                let arrays = Arrays { bases, begins, sizes, types, names, mappers };
                let call = Call {
                    kind: $kind,
                    nowait: $nowait,
                    caller: hooked.caller,
                    location,
                    device,
                    region: 0 $(+ $kernel)?,
                    counts: None$(.or(Some(Counts::from_arguments($teams, $threads))))?.unwrap_or_default(),
                    // SAFETY: they are this call's own arguments.
                    list: unsafe { List::new(count, arrays) },
                    reserved_slots: 0,
                    follow_new_objects: imports::redirect,
                };
                record(call, |replacement| {
                    let Some(list) = replacement else {
                        return hooked.forward();
                    };
                    let Arrays { bases, begins, sizes, types, names, mappers } = list.arrays;
                    (hooked.real)(
                        location, device, $($kernel,)?
                        list.count, bases, begins, sizes, types, names, mappers,
                        $($more,)*
                    )
                })
            };
        )*}
    };
}

list_hooks! {
    fn __tgt_target_data_begin_mapper(..list) => Enter, nowait: false;
    fn __tgt_target_data_end_mapper(..list) => Exit, nowait: false;
    fn __tgt_target_data_update_mapper(..list) => Update, nowait: false;
    fn __tgt_target_data_begin_nowait_mapper(..list, n: u64, deps: u64, m: u64, no_alias: u64)
        => Enter, nowait: true;
    fn __tgt_target_data_end_nowait_mapper(..list, n: u64, deps: u64, m: u64, no_alias: u64)
        => Exit, nowait: true;
    fn __tgt_target_data_update_nowait_mapper(..list, n: u64, deps: u64, m: u64, no_alias: u64)
        => Update, nowait: true;

    fn __tgt_target_mapper(kernel, ..list) -> i32 => Launch, nowait: false;
    fn __tgt_target_nowait_mapper(kernel, ..list, n: u64, deps: u64, m: u64, no_alias: u64) -> i32
        => Launch, nowait: true;
    fn __tgt_target_teams_mapper(kernel, ..list, teams: i32, threads: i32) -> i32
        => Launch, nowait: false, asks: teams x threads;
    fn __tgt_target_teams_nowait_mapper(
        kernel, ..list, teams: i32, threads: i32, n: u64, deps: u64, m: u64, no_alias: u64,
    ) -> i32 => Launch, nowait: true, asks: teams x threads;
}

hooks! {
    fn __tgt_target_kernel(
        location: UserPointer<Ident>, device: i64, teams: i32, threads: i32, region: u64,
        args: *mut KernelArgs,
    ) -> i32 => |call| {
        let launch = KernelLaunch { caller: call.caller, location, device, region, nowait: false };
        let forward = |args| (call.real)(location, device, teams, threads, region, args);
        // SAFETY: `args` is this call's own argument.
        unsafe { launch.record(args, forward) }
    };
    fn __tgt_target_kernel_nowait(
        location: UserPointer<Ident>, device: i64, teams: i32, threads: i32, region: u64,
        args: *mut KernelArgs, n: u64, deps: u64, m: u64, no_alias: u64,
    ) -> i32 => |call| {
        let launch = KernelLaunch { caller: call.caller, location, device, region, nowait: true };
        let forward = |args| {
            (call.real)(location, device, teams, threads, region, args, n, deps, m, no_alias)
        };
        // SAFETY: `args` is this call's own argument.
        unsafe { launch.record(args, forward) }
    };
    fn __tgt_push_mapper_component(
        handle: u64, base: u64, begin: u64, size: i64, map_type: u64, name: Text,
    ) => |call| {
        // SAFETY: they are this call's own arguments.
        construct::component_pushed(unsafe { Item::new(base, begin, size, map_type, name) });
        if !dry::count_component(handle) {
            call.forward();
        }
    };
    fn __tgt_mapper_num_components(handle: u64) -> i64 => |call| {
        dry::components(handle).unwrap_or_else(call.forward)
    };

    fn __tgt_register_requires(flags: u64), from registration::initialising_module => |call| {
        linker::changed();
        own(|| registration::require_by_call(call.caller, Requirements(flags)));
        call.forward();
    };
    fn __tgt_register_lib(descriptor: UserPointer<Descriptor>), from |_| module_of(descriptor) => |call| {
        linker::changed();
        own(|| registration::register(descriptor));
        regions::as_outer_call(regions::RUNTIME, call.forward);
        own(imports::redirect);
        own(registration::registered);
    };
    fn __tgt_unregister_lib(descriptor: UserPointer<Descriptor>), from |_| module_of(descriptor) => |call| {
        own(|| registration::unregister(descriptor.address()));
        call.forward();
    };
}

fn record<R>(call: Call, forward: impl FnOnce(Option<construct::Replacement>) -> R) -> R {
    if settings::is_deep() {
        own(imports::redirect);
    }
    construct::record(call, forward)
}

/// A descriptor lies in the module that it describes.
fn module_of(descriptor: UserPointer<Descriptor>) -> Caller {
    Caller::at(descriptor.address())
}

/// The arguments of a launch beside its `KernelArgs`.
struct KernelLaunch {
    caller: Caller,
    location: UserPointer<Ident>,
    device: i64,
    region: u64,
    nowait: bool,
}

impl KernelLaunch {
    /// # Safety
    /// `passed` must be the argument of the launch that `forward` passes on.
    unsafe fn record(
        self,
        passed: *mut KernelArgs,
        forward: impl FnOnce(*mut KernelArgs) -> i32,
    ) -> i32 {
        // SAFETY: the caller vouches for it.
        let read = own(|| unsafe { KernelArgs::read(passed) }.map_err(note_untraced));
        let Some(Ok(args)) = read else {
            return forward(passed);
        };
        let call = Call {
            kind: Launch,
            nowait: self.nowait || args.nowait(),
            caller: self.caller,
            location: self.location,
            device: self.device,
            region: self.region,
            counts: args.counts(),
            list: args.list(),
            reserved_slots: args.reserved_slots(),
            follow_new_objects: imports::redirect,
        };
        record(call, |replacement| match replacement {
            Some(list) => args.with_list(list.count, list.arrays, forward),
            None => forward(passed),
        })
    }
}
