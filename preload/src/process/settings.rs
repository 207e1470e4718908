//! The `OMPLENS_*` variables, read once.

use crate::base::fault::warn_once;
use crate::base::sys;
use once_cell::race::OnceBox;
use std::path::PathBuf;

const DEFAULT_FOLDER: &str = "omplens-trace";
/// It costs only address space.
const LEAST_STACK_SIZE: u64 = 64 << 20;
const DEFAULT_SIZE_CAP: u64 = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
pub enum Observe {
    Off,
    Sampled,
    All,
}

pub struct Settings {
    /// Absolute, because the program may change directory. `None` writes no trace.
    pub folder: Option<PathBuf>,
    /// Set by `omplens run` to tell its own processes' files from others.
    pub run: Option<String>,
    /// Never without a trace.
    pub deep: bool,
    /// Never without `deep`.
    pub sanitize: bool,
    /// Never without `sanitize`.
    pub checks_host: bool,
    /// The same.
    pub checks_races: bool,
    /// Races are looked for in all of every launch.
    pub is_exhaustive: bool,
    pub realign: bool,
    /// For each of a kernel's threads.
    pub stack_size: u64,
    /// How many threads libomp gives to all teams together.
    pub most_team_threads: u32,
    /// The trace may hold the program's command line.
    pub arguments: bool,
    pub observe: Observe,
    pub size_cap: u64,
    pub may_map: bool,
}

/// Unlike a `OnceLock`, this cannot be left locked by a fork.
static SETTINGS: OnceBox<Settings> = OnceBox::new();

/// For use outside the guard. It is false until the settings have been read.
pub fn is_deep() -> bool {
    SETTINGS.get().is_some_and(|settings| settings.deep)
}

/// The same.
pub fn is_realigning() -> bool {
    SETTINGS.get().is_some_and(|settings| settings.realign)
}

pub fn get() -> &'static Settings {
    SETTINGS.get_or_init(|| Box::new(read()))
}

fn read() -> Settings {
    let folder = folder();
    let run = setting("OMPLENS_RUN", "a name without `/`", run_name);
    let deep = setting("OMPLENS_DEEP", "0 or 1", switch);
    let sanitize = setting("OMPLENS_SANITIZE", "0 or 1", switch).unwrap_or(false);
    let skipped =
        setting("OMPLENS_SKIP", "`host`, `races` or `host,races`", parts).unwrap_or_default();
    let checks = |part| sanitize && folder.is_some() && !skipped.contains(&part);
    let exhaustive = setting("OMPLENS_EXHAUSTIVE", "0 or 1", switch);
    let arguments = setting("OMPLENS_ARGUMENTS", "0 or 1", switch);
    let observe = setting("OMPLENS_OBSERVE", "off, sampled or all", observe);
    let size_cap = setting("OMPLENS_MAX_SIZE", "a size such as 500M or 4G", size);
    let may_map = setting("OMPLENS_MMAP", "0 or 1", switch);
    Settings {
        deep: (sanitize || deep.unwrap_or(false)) && folder.is_some(),
        sanitize: sanitize && folder.is_some(),
        checks_host: checks("host"),
        checks_races: checks("races"),
        is_exhaustive: exhaustive.unwrap_or(false),
        realign: setting("OMPLENS_REALIGN", "0 or 1", switch).unwrap_or(false),
        stack_size: stack_size(),
        most_team_threads: libomp_setting("KMP_TEAMS_THREAD_LIMIT", |it| it.parse().ok())
            .unwrap_or(sys::processors()),
        folder,
        run,
        arguments: arguments.unwrap_or(false),
        observe: observe.unwrap_or(Observe::Sampled),
        size_cap: size_cap.unwrap_or(DEFAULT_SIZE_CAP),
        may_map: may_map.unwrap_or(true),
    }
}

fn folder() -> Option<PathBuf> {
    let given = std::env::var_os("OMPLENS_TRACE").unwrap_or_default();
    let folder = match given.to_str() {
        Some("off") => return None,
        Some("") => PathBuf::from(DEFAULT_FOLDER),
        _ => PathBuf::from(given),
    };
    Some(std::path::absolute(&folder).unwrap_or(folder))
}

fn setting<T>(name: &str, expected: &str, parse: fn(&str) -> Option<T>) -> Option<T> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
    let value = parse(text.trim());
    if value.is_none() {
        warn_once(format_args!(
            "{name}={text:?} is ignored: expected {expected}"
        ));
    }
    value
}

/// libomp itself complains of a bad one.
fn libomp_setting<T>(name: &str, parse: fn(&str) -> Option<T>) -> Option<T> {
    parse(std::env::var(name).ok()?.trim())
}

fn stack_size() -> u64 {
    let in_kibibytes = |text: &str| text.parse::<u64>().ok()?.checked_mul(1 << 10);
    let asked = libomp_setting("OMP_STACKSIZE", |it| Some(it.to_owned()));
    let asked = asked.and_then(|it| in_kibibytes(&it).or(size(&it)));
    asked.unwrap_or(0).max(LEAST_STACK_SIZE)
}

fn parts(text: &str) -> Option<Vec<&'static str>> {
    let known = |word: &str| {
        ["host", "races"]
            .into_iter()
            .find(|it| word.trim().eq_ignore_ascii_case(it))
    };
    text.split(',').map(known).collect()
}

fn run_name(text: &str) -> Option<String> {
    (!text.contains('/')).then(|| text.to_owned())
}

fn observe(text: &str) -> Option<Observe> {
    match text {
        "all" => Some(Observe::All),
        "sampled" => Some(Observe::Sampled),
        _ if switch(text) == Some(false) => Some(Observe::Off),
        _ => None,
    }
}

fn switch(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "on" | "yes" | "true" => Some(true),
        "0" | "off" | "no" | "false" => Some(false),
        _ => None,
    }
}

fn size(text: &str) -> Option<u64> {
    parse_size::Config::new()
        .with_binary()
        .parse_size(text)
        .ok()
}
