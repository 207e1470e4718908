//! The replayed table does what the runtime's own does, for random sequences of constructs.

use crate::support::*;
use fastrand::Rng;
use serde_json::Value;
use std::collections::BTreeMap;
use std::ops::Range;

const DIRECTIVES: usize = 120;

#[derive(Clone, Copy)]
struct Group {
    /// List items that go together.
    items: &'static str,
    /// The start and size of the host range that must not be partly mapped.
    range: &'static str,
}

impl Group {
    const fn new(items: &'static str, range: &'static str) -> Self {
        Self { items, range }
    }

    fn variable(self) -> &'static str {
        self.items.split(['.', '[']).next().unwrap()
    }

    fn start(self) -> &'static str {
        self.range.split(',').next().unwrap()
    }
}

const GROUPS: [Group; 23] = [
    Group::new("a", "a, 64"),
    Group::new("a[4:8]", "a + 4, 32"),
    Group::new("a[6:2]", "a + 6, 8"),
    Group::new("a[0:4]", "a, 16"),
    Group::new("a[5:0]", "a, 0"),
    Group::new("p[0:16]", "pointee, 64"),
    Group::new("p[2:4]", "pointee + 2, 16"),
    Group::new("grid", "grid, 96"),
    Group::new("grid[1:2]", "grid[1], 48"),
    Group::new("cell", "&cell, 32"),
    Group::new("cell.count, cell.mass", "(char *)&cell, 16"),
    Group::new("cell.mass, cell.items[0:8]", "&cell.mass, 16"),
    Group::new("cell.items[0:8]", "&cell.items, 8"),
    Group::new("other.count, other.tail", "&other.count, 28"),
    Group::new("other.mass", "&other.mass, 8"),
    Group::new("wide.steps, wide.flux", "&wide.steps, 48"),
    Group::new("list", "&list, 16"),
    Group::new("lists", "lists, 48"),
    Group::new("lists[1:1]", "lists + 1, 16"),
    Group::new("pair", "&pair.first, 8"),
    Group::new("pairs", "pairs, 36"),
    Group::new("global", "global, 16"),
    Group::new("placed[2:4]", "placed + 2, 16"),
];

fn maps(random: &mut Rng, groups: &[Group], modifiers: &[&str], kinds: &[&str]) -> String {
    let mut clauses = Vec::new();
    for group in groups {
        let modifier = random.choice(modifiers).unwrap();
        let kind = random.choice(kinds).unwrap();
        clauses.push(format!("map({modifier}{kind}: {})", group.items));
    }
    clauses.join(" ")
}

/// Whether a program may also call the routines that need a real device.
#[derive(Clone, Copy)]
pub enum Steps {
    DirectivesOnly,
    WithRoutines,
}

/// The lines of a program's steps, and the options that build `random_constructs.c` with them.
pub fn random_steps(seed: u64, steps: Steps) -> (Vec<String>, [String; 2]) {
    let mut random = Rng::with_seed(seed);
    let lines: Vec<String> = (0..DIRECTIVES)
        .map(|index| {
            format!(
                "case {index}: MARK; {} break;",
                directive(&mut random, steps)
            )
        })
        .collect();
    let file = source("steps.h", &lines.join("\n"));
    let options = [
        format!("-DSTEPS=\"{}\"", text(file)),
        format!("-DCOUNT={DIRECTIVES}"),
    ];
    (lines, options)
}

fn directive(random: &mut Rng, steps: Steps) -> String {
    let mut chosen = random.choose_multiple(GROUPS, 2);
    if chosen[0].variable() == chosen[1].variable() || random.bool() {
        chosen.truncate(1);
    }
    let guards: Vec<String> = chosen
        .iter()
        .map(|group| format!("is_uniform({}, device)", group.range))
        .collect();
    let guard = guards.join(" && ");
    let plain = ["", "", "", "always, ", "close, "];
    let any = ["to", "from", "tofrom", "alloc"];
    let enter = maps(random, &chosen, &plain, &["to", "alloc"]);
    let exit = maps(
        random,
        &chosen,
        &plain,
        &["from", "from", "release", "delete"],
    );
    let launch = maps(random, &chosen, &plain, &any);
    let held = maps(random, &chosen, &["", "ompx_hold, "], &any);
    let pragma = |text: &str| format!("_Pragma(\"omp target {text} device(device)\")");
    let wait = "_Pragma(\"omp taskwait\")";
    let first = chosen[0].items;
    let direction = random.choice(["to", "from"]).unwrap();
    let kinds = match steps {
        Steps::DirectivesOnly => 22,
        Steps::WithRoutines => 24,
    };
    match random.u8(..kinds) {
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
            "if (is_present({}, device) || rand() % 20 == 0) {{ {} {{}} }}",
            chosen[0].start(),
            pragma(&format!("map(present, alloc: {first})"))
        ),
        22 => "if (!omp_target_is_present(placed + 2, device)) omp_target_associate_ptr(placed, \
               omp_target_alloc(32, device), 32, 0, device); else if (!depth) \
               omp_target_disassociate_ptr(placed, device);"
            .into(),
        _ => "{ void *block = omp_target_alloc(64, device); int host = omp_get_initial_device(); \
              omp_target_memcpy(block, a, 64, 0, 0, device, host); omp_target_memcpy(a, block, \
              32, 0, 0, host, device); }"
            .into(),
    }
}

#[derive(Debug, Default, PartialEq)]
struct Totals {
    allocations: u64,
    removals: u64,
    copies_to_device: u64,
    bytes_to_device: u64,
    copies_from_device: u64,
    bytes_from_device: u64,
}

type ByLine = BTreeMap<u64, Totals>;

/// What the runtime says that it did.
#[derive(Default)]
struct Log {
    totals: ByLine,
    /// The directive that was last begun.
    line: u64,
    /// The host addresses of the program's own data.
    data: Range<u64>,
}

impl Log {
    fn parse(text: &str) -> Self {
        let mut log = Self::default();
        for line in text.lines() {
            log.read(line);
        }
        log.totals.retain(|_, totals| *totals != Totals::default());
        log
    }

    fn read(&mut self, text: &str) {
        let field = |name| info_field(text, name).unwrap();
        if text.starts_with("DATA") {
            self.data = field("begin")..field("end");
        } else if let Some(line) = text.strip_prefix("LINE ") {
            self.line = line.parse().unwrap();
        } else if text.contains("Creating new map entry") && !text.contains("DynRefCount=INF") {
            // omplens may map a byte of its own, once.
            self.current().allocations += u64::from(field("Size") != 1);
        } else if text.contains("Removing map entry") {
            self.current().removals += u64::from(field("Size") != 1);
        } else if text.contains("Copying data") {
            let size = field("Size");
            // The runtime sets an attached pointer by a copy from a buffer of its own.
            // LLVM 18 swaps the two addresses of a copy back.
            let is_own = ["HstPtr", "TgtPtr"]
                .iter()
                .any(|it| self.data.contains(&field(it)));
            if size == 0 || !is_own {
                return;
            }
            let totals = self.current();
            if text.contains("from host to device") {
                totals.copies_to_device += 1;
                totals.bytes_to_device += size;
            } else {
                totals.copies_from_device += 1;
                totals.bytes_from_device += size;
            }
        }
    }

    fn current(&mut self) -> &mut Totals {
        self.totals.entry(self.line).or_default()
    }
}

fn replayed(report: &Value) -> ByLine {
    let mut by_line = ByLine::new();
    for transfer in list(&report["transfers"]) {
        let totals = by_line.entry(number(&transfer["line"])).or_default();
        for part in [transfer, &transfer["pointers"]] {
            totals.allocations += number(&part["allocations"]);
            totals.removals += number(&part["removals"]);
            totals.copies_to_device += number(&part["copies_to_device"]);
            totals.bytes_to_device += number(&part["bytes_to_device"]);
            totals.copies_from_device += number(&part["copies_from_device"]);
            totals.bytes_from_device += number(&part["bytes_from_device"]);
        }
    }
    by_line
}

fn explains_abort(report: &Value, line: u64) -> bool {
    list(&report["findings"]).iter().any(|finding| {
        finding["line"] == line && ["extension", "not-present"].contains(&string(&finding["rule"]))
    })
}

fn differences(logged: &ByLine, replayed: &ByLine, directives: &[String]) -> String {
    let mut text = String::new();
    for (line, directive) in (1..).zip(directives) {
        let logged = logged.get(&line);
        let replayed = replayed.get(&line);
        if logged != replayed {
            text += &format!("{directive}\n  logged {logged:?}\n  replayed {replayed:?}\n");
        }
    }
    text
}

fn check(llvm: u32) {
    let mut constructs = 0;
    let mut aborts = 0;
    for seed in 0..sample_size(3) {
        let (lines, [steps, count]) = random_steps(seed, Steps::WithRoutines);
        let memory = if seed % 3 == 2 { "-DSHARED" } else { "-O0" };
        let program = program(llvm, "random_constructs.c", &[&steps, &count, memory]);
        for order in 0..12 {
            let logging = program.clone().args([order]).env("LIBOMPTARGET_INFO", 40);
            let run = logging.preloaded();
            let report = run.report();
            let mut log = Log::parse(&run.done.stderr);
            let mut replayed = replayed(&report);
            let context = format!("LLVM {llvm}, {steps}, order {order}");
            if run.done.status != 0 {
                // LLVM 14's own logging can crash.
                let crashes_by_itself =
                    || !run.done.stderr.contains("fatal error") && logging.bare().status != 0;
                assert!(
                    explains_abort(&report, log.line) || crashes_by_itself(),
                    "{context}: {}: {}",
                    run.done.status,
                    lines[log.line as usize - 1]
                );
                log.totals.remove(&log.line);
                replayed.remove(&log.line);
                aborts += 1;
            }
            assert!(
                log.totals == replayed,
                "{context}:\n{}",
                differences(&log.totals, &replayed, &lines)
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

#[test]
#[cfg_attr(not(feature = "slow-tests"), ignore = "scripts/test --all runs it")]
fn borrowed_versions() {
    for llvm in [17, 18, 21, 23] {
        check(llvm);
    }
}
