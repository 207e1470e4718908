//! The page of `omplens binary`.

use crate::input::binary::{Binaries, Binary, Global, Image, Kernel};
use crate::text::{Align, Table, bytes, counted};

const UNKNOWN_OPENMP: &str =
    "unknown: it shows only with -fopenmp-version and -g -grecord-command-line";

pub fn lines(binaries: &Binaries) -> Vec<String> {
    let mut lines = Vec::new();
    for binary in &binaries.files {
        lines.push(binary.path.clone());
        lines.extend(facts(binary));
        lines.extend(listing("device images", &binary.images, images));
        lines.extend(listing("kernels", &binary.kernels, kernels));
        lines.extend(listing(
            "`declare target` variables",
            &binary.globals,
            globals,
        ));
        lines.push(String::new());
    }
    for mismatch in &binaries.mismatches {
        lines.push(format!("error[requires-mismatch]: {mismatch}"));
    }
    lines
}

fn listing<T>(what: &str, items: &Option<Vec<T>>, lines: fn(&[T]) -> Vec<String>) -> Vec<String> {
    match items {
        Some(items) => lines(items),
        None => vec![format!(
            "  {what}: unknown, because they are not laid out as LLVM's are"
        )],
    }
}

fn facts(binary: &Binary) -> Vec<String> {
    let mut runtime = binary.runtime.as_deref().unwrap_or("none").to_owned();
    if let Some(major) = binary.llvm {
        runtime += &format!(" (LLVM {major})");
    } else if runtime.starts_with("libomptarget") {
        runtime += " (no release that omplens was tested on)";
    }
    let traceable = match &binary.obstacle {
        Some(obstacle) => format!("no: it {obstacle}"),
        None => "yes".into(),
    };
    let debug_info = if binary.debug_info {
        "yes"
    } else {
        "no: without -g, alignment cannot be checked"
    };
    let version = binary.openmp_version.as_deref().unwrap_or(UNKNOWN_OPENMP);

    let mut table = Table::new(&[Align::Left; 2]);
    table.row(&["runtime", &runtime]);
    table.row(&["traceable", &traceable]);
    table.row(&["debug information", debug_info]);
    table.row(&["CUDA runtime", binary.cudart]);
    table.row(&["OpenMP version", version]);
    table.row(&["requires", &requires(binary)]);
    table.lines("  ")
}

fn requires(binary: &Binary) -> String {
    let Some(clauses) = &binary.requires else {
        return "unknown".into();
    };
    if clauses.is_empty() {
        return "nothing (compilers record only unified_shared_memory)".into();
    }
    let source = match binary.forced_usm {
        None => " (by the directive or by -fopenmp-force-usm)",
        Some(true) => " (by -fopenmp-force-usm)",
        Some(false) => "",
    };
    clauses.join(", ") + source
}

fn images(images: &[Image]) -> Vec<String> {
    let mut lines = vec![format!("  {}", counted(images.len(), "device image"))];
    for image in images {
        let triple = image.triple.as_deref().unwrap_or("unknown");
        let architecture = image
            .architecture
            .as_deref()
            .unwrap_or("no stated architecture");
        let size = bytes(image.size);
        lines.push(format!(
            "    {triple}, {architecture}: {}, {size}",
            image.kind
        ));
        lines.push(format!("      device runtime: {}", settings(image)));
    }
    lines
}

fn settings(image: &Image) -> String {
    let mut known = Vec::new();
    if let Some(kind) = image.debug_kind {
        known.push(format!("debug kind {kind}"));
    }
    for (name, value) in &image.assumptions {
        if value.is_some() {
            known.push(format!("assumes {}", name.replace('_', " ")));
        }
    }
    if known.is_empty() {
        return "debug kind and assumptions unknown".into();
    }
    known.join(", ") + "; the rest is off or unknown"
}

fn kernels(kernels: &[Kernel]) -> Vec<String> {
    let mut table = Table::new(&[Align::Left; 4]);
    for kernel in kernels {
        let name = kernel.function.as_ref().unwrap_or(&kernel.symbol);
        let line = kernel.line.map_or(String::new(), |it| format!("line {it}"));
        let cost = match kernel.moves_stack_to_shared_memory {
            Some(true) => {
                "moves stack variables to shared memory (__kmpc_alloc_shared), which is slow"
            }
            _ => "",
        };
        table.row(&[name, &line, kernel.mode.unwrap_or("mode unknown"), cost]);
    }
    section(&counted(kernels.len(), "kernel"), &table)
}

fn globals(globals: &[Global]) -> Vec<String> {
    let mut table = Table::new(&[Align::Left; 3]);
    for global in globals {
        let size = global.size.map_or("by pointer".into(), bytes);
        let clause = if global.link { "link" } else { "" };
        table.row(&[&global.name, &size, clause]);
    }
    section(&counted(globals.len(), "`declare target` variable"), &table)
}

fn section(heading: &str, table: &Table) -> Vec<String> {
    let mut lines = vec![format!("  {heading}")];
    lines.extend(table.lines("    "));
    lines
}
