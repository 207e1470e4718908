//! The page of `omplens doctor`.

use crate::input::machine::{Driver, Gpu, Machine, Runtime};
use crate::text::{Align, Table};

pub fn lines(machine: &Machine) -> Vec<String> {
    let library = machine.library.as_ref().or(machine.library_error.as_ref());
    let mut lines = vec![format!("preload: {}", library.map_or("", String::as_str))];
    lines.extend(runtimes(&machine.runtimes));
    lines.push(driver(machine.driver.as_ref()));
    match &machine.driver {
        Some(driver) if !driver.gpus.is_empty() => lines.extend(driver.gpus.iter().flat_map(gpu)),
        _ => lines.push(without_gpu()),
    }
    lines
}

fn runtimes(runtimes: &[Runtime]) -> Vec<String> {
    let mut lines = vec!["OpenMP runtimes:".into()];
    for runtime in runtimes {
        let path = &runtime.path;
        lines.push(match (runtime.llvm, &runtime.untested) {
            (_, Some(description)) => format!("  {path}: {description}; traced, but never tested"),
            (Some(major), None) => format!("  {path}: LLVM {major}, traced"),
            (None, None) => format!("  {path}: queries are answered, and mappings are not traced"),
        });
    }
    if runtimes.iter().all(|runtime| runtime.llvm.is_none()) {
        let advice = "  no libomptarget was found on LD_LIBRARY_PATH, beside PATH or under \
                      /usr/lib; on Debian it is in libomp-19-dev";
        lines.push(advice.into());
    }
    lines
}

fn driver(driver: Option<&Driver>) -> String {
    let Some(Driver { version, error, .. }) = driver else {
        return "CUDA driver: none".into();
    };
    match error {
        Some(error) => format!("CUDA driver: for CUDA {version}, but it does not start: {error}"),
        None => format!("CUDA driver: for CUDA {version}"),
    }
}

fn without_gpu() -> String {
    "No GPU is needed: a GPU build gets a dry run, and one built with the options of `omplens \
     flags` gets every check."
        .into()
}

fn gpu(gpu: &Gpu) -> Vec<String> {
    let ordinary = if !gpu.pageable_memory_access {
        "ordinary memory"
    } else if gpu.uses_host_page_tables {
        "ordinary memory, by ATS"
    } else {
        "ordinary memory, by HMM"
    };
    let abilities = [
        (ordinary, gpu.pageable_memory_access),
        ("pinned memory", gpu.unified_addressing),
        (
            "registered memory at its host address",
            gpu.host_pointer_for_registered_memory,
        ),
        ("read-only registration", gpu.read_only_host_register),
        ("managed memory", gpu.managed_memory),
        (
            "managed memory, whatever its attachment",
            gpu.concurrent_managed_access,
        ),
        ("memory pools", gpu.memory_pools),
    ];
    let mut table = Table::new(&[Align::Left; 2]);
    for (what, can_use) in abilities {
        table.row(&[what, if can_use { "yes" } else { "no" }]);
    }
    let mut lines = vec![format!(
        "GPU {}: {} ({}) can use",
        gpu.ordinal, gpu.name, gpu.architecture
    )];
    lines.extend(table.lines("  "));
    lines
}
