//! The replayed table does what the runtime's own does, for random sequences of constructs.

use crate::support::*;
use fastrand::Rng;
use std::collections::BTreeMap;

const DIRECTIVES: usize = 120;

/// List items that go together, and the host range that must not be partly mapped.
const ITEMS: [(&str, &str); 22] = [
    ("a", "a, 64"),
    ("a[4:8]", "a + 4, 32"),
    ("a[6:2]", "a + 6, 8"),
    ("a[0:4]", "a, 16"),
    ("a[5:0]", "a, 0"),
    ("p[0:16]", "pointee, 64"),
    ("p[2:4]", "pointee + 2, 16"),
    ("grid", "grid, 96"),
    ("grid[1:2]", "grid[1], 48"),
    ("cell", "&cell, 32"),
    ("cell.count, cell.mass", "(char *)&cell, 16"),
    ("cell.mass, cell.items[0:8]", "&cell.mass, 16"),
    ("cell.items[0:8]", "&cell.items, 8"),
    ("other.count, other.tail", "&other.count, 28"),
    ("other.mass", "&other.mass, 8"),
    ("list", "&list, 16"),
    ("lists", "lists, 48"),
    ("lists[1:1]", "lists + 1, 16"),
    ("pair", "&pair.first, 8"),
    ("pairs", "pairs, 36"),
    ("global", "global, 16"),
    ("placed[2:4]", "placed + 2, 16"),
];

fn directive(random: &mut Rng) -> String {
    let mut chosen = random.choose_multiple(ITEMS, 2);
    let variable = |item: &str| item.split(['.', '[']).next().unwrap().to_owned();
    chosen.truncate(
        if variable(chosen[0].0) == variable(chosen[1].0) || random.bool() {
            1
        } else {
            2
        },
    );
    let guard = chosen
        .iter()
        .map(|(_, range)| format!("is_uniform({range}, device)"))
        .collect::<Vec<_>>()
        .join(" && ");
    let mut maps = |modifiers: &[&str], kinds: &[&str]| {
        let clause = |(item, _): &(&str, &str)| {
            format!(
                "map({}{}: {item})",
                random.choice(modifiers).unwrap(),
                random.choice(kinds).unwrap()
            )
        };
        chosen.iter().map(clause).collect::<Vec<_>>().join(" ")
    };
    let (plain, any) = (
        ["", "", "", "always, ", "close, "],
        ["to", "from", "tofrom", "alloc"],
    );
    let [enter, exit, launch, held] = [
        maps(&plain, &["to", "alloc"]),
        maps(&plain, &["from", "from", "release", "delete"]),
        maps(&plain, &any),
        maps(&["", "ompx_hold, "], &any),
    ];
    let pragma = |text: &str| format!("_Pragma(\"omp target {text} device(device)\")");
    let wait = "_Pragma(\"omp taskwait\")";
    let (first, range) = chosen[0];
    let direction = random.choice(["to", "from"]).unwrap();
    match random.u8(..24) {
        0..=3 => format!(
            "if ({guard}) {{ {} }}",
            pragma(&format!("enter data {enter}"))
        ),
        4 => format!(
            "if ({guard}) {{ {} {wait} }}",
            pragma(&format!("enter data nowait {enter}"))
        ),
        5..=11 => pragma(&format!("exit data {exit}")),
        12..=14 => format!("if ({guard}) {{ {} {{}} }}", pragma(&launch)),
        15 => format!(
            "{} if (never) {}++;",
            pragma(""),
            random
                .choice(["a[0]", "p[0]", "other.mass", "grid[0][0]"])
                .unwrap()
        ),
        16 | 17 => format!(
            "if ({guard} && !depth) {{ {} {{ step(&device); step(&device); MARK; }} }}",
            pragma(&format!("data {held}"))
        ),
        18 | 19 => pragma(&format!("update {direction}({first})")),
        20 => pragma(&format!(
            "update {direction}({})",
            random
                .choice([
                    "grid[0:2:2][1:3]",
                    "grid[1:2][0:3:2]",
                    "a[1:4:3]",
                    "grid[0:2:2][0:6]"
                ])
                .unwrap()
        )),
        21 => format!(
            "if (omp_target_is_present({}, device) || rand() % 20 == 0) {{ {} {{}} }}",
            range.split(',').next().unwrap(),
            pragma(&format!("map(present, alloc: {first})"))
        ),
        22 => "if (!omp_target_is_present(placed + 2, device)) omp_target_associate_ptr(placed, \
               omp_target_alloc(32, device), 32, 0, device); else if (!depth) \
               omp_target_disassociate_ptr(placed, device);"
            .into(),
        _ => "{ void *block = omp_target_alloc(64, device); omp_target_memcpy(block, a, 64, 0, 0, \
              device, host); omp_target_memcpy(a, block, 32, 0, 0, host, device); }"
            .into(),
    }
}

/// For each directive's line: creations, removals, and copies and bytes in each direction.
type Totals = BTreeMap<u64, [u64; 6]>;

/// Also gives the line that was last begun.
fn logged(log: &str) -> (Totals, u64) {
    let (mut totals, mut line, mut data) = (Totals::new(), 0, 0..0);
    for text in log.lines() {
        let field = |name| info_field(text, name).unwrap();
        let mut add = |counts: [u64; 6]| {
            totals
                .entry(line)
                .or_default()
                .iter_mut()
                .zip(counts)
                .for_each(|(sum, count)| *sum += count)
        };
        match text {
            _ if text.starts_with("DATA") => data = field("begin")..field("end"),
            _ if text.starts_with("LINE") => line = text[5..].parse().unwrap(),
            _ if text.contains("Creating new map entry") && text.contains("DynRefCount=INF") => {}
            _ if text.contains("Creating new map entry") => add([1, 0, 0, 0, 0, 0]),
            _ if text.contains("Removing map entry") => add([0, 1, 0, 0, 0, 0]),
            // The runtime sets an attached pointer by a copy from a buffer of its own.
            _ if !text.contains("Copying data")
                || !data.contains(&field("HstPtr"))
                || field("Size") == 0 => {}
            _ if text.contains("from host to device") => add([0, 0, 1, field("Size"), 0, 0]),
            _ => add([0, 0, 0, 0, 1, field("Size")]),
        }
    }
    (totals, line)
}

fn replayed(report: &serde_json::Value) -> Totals {
    const KEYS: [&str; 6] = [
        "allocations",
        "removals",
        "copies_to_device",
        "bytes_to_device",
        "copies_from_device",
        "bytes_from_device",
    ];
    let mut totals = Totals::new();
    for transfer in list(&report["transfers"]) {
        let sums = totals.entry(number(&transfer["line"])).or_default();
        sums.iter_mut()
            .zip(KEYS)
            .for_each(|(sum, key)| *sum += number(&transfer[key]));
    }
    totals
}

fn check(llvm: u32) {
    let (mut constructs, mut aborts) = (0, 0);
    for seed in 0..sample_size(3) {
        let mut random = Rng::with_seed(seed);
        let lines: Vec<String> = (0..DIRECTIVES)
            .map(|index| format!("case {index}: MARK; {} break;", directive(&mut random)))
            .collect();
        let steps = format!("-DSTEPS=\"{}\"", text(source("steps.h", &lines.join("\n"))));
        let program = program(
            llvm,
            "random_constructs.c",
            &[
                &steps,
                &format!("-DCOUNT={DIRECTIVES}"),
                if seed % 3 == 2 { "-DSHARED" } else { "-O0" },
            ],
        );
        for order in 0..12 {
            let logging = program.clone().args([order]).env("LIBOMPTARGET_INFO", 40);
            let run = logging.preloaded();
            let report = run.report();
            let ((mut expected, last), mut actual) = (logged(&run.done.stderr), replayed(&report));
            let context = format!("LLVM {llvm}, {steps}, order {order}");
            if run.done.status != 0 {
                let explains = |it: &serde_json::Value| {
                    it["line"] == last
                        && ["extension", "not-present"].contains(&string(&it["rule"]))
                };
                // LLVM 14's own logging can crash.
                let crashes_by_itself =
                    || !run.done.stderr.contains("fatal error") && logging.bare().status != 0;
                assert!(
                    list(&report["findings"]).iter().any(explains) || crashes_by_itself(),
                    "{context}: {}: {}",
                    run.done.status,
                    lines[last as usize - 1]
                );
                [&mut expected, &mut actual]
                    .into_iter()
                    .for_each(|totals| _ = totals.remove(&last));
                aborts += 1;
            }
            let differing = expected
                .keys()
                .chain(actual.keys())
                .filter(|line| expected.get(line) != actual.get(line));
            let differing: BTreeMap<_, _> = differing
                .map(|line| {
                    (
                        &lines[*line as usize - 1],
                        (expected.get(line), actual.get(line)),
                    )
                })
                .collect();
            assert!(
                differing.is_empty(),
                "{context}: logged and replayed:\n{}",
                differing
                    .iter()
                    .map(|it| format!("{it:?}\n"))
                    .collect::<String>()
            );
            constructs += number(&report["summary"]["constructs"]);
        }
    }
    println!("LLVM {llvm}: {constructs} constructs and {aborts} aborts agree");
    assert!(constructs > 1000 && aborts > 0);
}

#[test]
fn llvm_14() {
    check(14);
}

#[test]
fn llvm_15() {
    check(15);
}

#[test]
fn llvm_16() {
    check(16);
}

#[test]
fn llvm_19() {
    check(19);
}

#[test]
fn llvm_22() {
    check(22);
}
