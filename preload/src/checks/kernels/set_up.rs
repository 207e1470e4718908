//! Decides where kernels can be checked, and prepares the runtime, the device and its images.

use super::state::STATE;
use super::{image, ownership};
use crate::process::code_memory;
use crate::process::device_memory::MEMORY;
use crate::process::images::Loaded;
use crate::process::runtime::{self, Device, Runtime};
use crate::process::{settings, threads, trace};
use omplens_core::trace::{Checked, Obstacle};
use once_cell::race::OnceBox;

#[derive(Clone, Copy, PartialEq)]
pub enum Checking {
    /// It was not asked for, or the device is the host.
    Off,
    /// The device's blocks come from an arena.
    On,
    Impossible(Obstacle),
}

/// What keeps all kernels of this process from being checked.
fn general_obstacle() -> Option<Obstacle> {
    static OBSTACLE: OnceBox<Option<Obstacle>> = OnceBox::new();
    let find = || {
        if !omplens_rewriter::is_supported() {
            return Some(Obstacle::Processor);
        }
        (!code_memory::is_allowed()).then_some(Obstacle::Protection)
    };
    *OBSTACLE.get_or_init(|| Box::new(find()))
}

pub fn can_rewrite() -> bool {
    settings::get().sanitize && general_obstacle().is_none()
}

/// A module with code for the host plugin is about to register.
pub fn before_registration() {
    if can_rewrite() {
        // The runtime's pool would hand out a block again without our seeing it.
        runtime::switch_off_pool();
        threads::note_main_stack();
        ownership::note_thread_locals();
    }
}

/// A device's first use tries to make its arena.
pub fn checking(runtime: &Runtime, device: i32, target: Device) -> Checking {
    if !target.offloads() || !settings::get().sanitize {
        return Checking::Off;
    }
    if !target.is_host_plugin() {
        return Checking::Impossible(Obstacle::NotHostPlugin);
    }
    if !runtime.is_tested() {
        return Checking::Impossible(Obstacle::UntestedRuntime);
    }
    if let Some(obstacle) = general_obstacle() {
        return Checking::Impossible(obstacle);
    }

    let mut memory = MEMORY.lock();
    if memory.reserve_arena(device) {
        trace::write_lasting(Checked { device });
    }
    match memory.arena_of(device) {
        Some(_) => Checking::On,
        None => Checking::Impossible(Obstacle::AddressSpace),
    }
}

pub fn image_loaded(image: &'static Loaded) {
    if let Err(obstacle) = image::rewrite(image) {
        STATE.lock().image_obstacle = obstacle;
    }
}
