//! Applies the findings' fixes to the files as they are on disk, in memory.

use super::Edit;
use crate::analysis::finding::Finding;
use crate::analysis::severity::Severity;
use crate::input::debuginfo::LARGEST_SOURCE;
use crate::input::directive::{self, Change, Directive};
use crate::input::files::{on_disk, read_whole};
use crate::input::place::Place;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64;

#[derive(Default)]
pub struct Patch<'a> {
    pub files: Vec<ChangedFile>,
    pub mended: Vec<&'a Finding>,
    /// Each error and warning without an edit, and any waste whose edit was held back.
    pub left: Vec<Left<'a>>,
    /// The notes that would get an edit if waste were asked for.
    pub unasked: usize,
}

pub struct ChangedFile {
    /// Relative to the working folder.
    pub path: PathBuf,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
}

pub struct Left<'a> {
    pub finding: &'a Finding,
    pub reason: String,
}

struct File<'a> {
    path: PathBuf,
    text: Vec<u8>,
    /// The same with a line feed at the end of each line.
    fed: Vec<u8>,
    hash: u64,
    /// By line.
    directives: BTreeMap<u32, Vec<&'a Edit>>,
}

/// The same for all links to a file.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
struct FileId {
    device: u64,
    inode: u64,
}

/// The files that edits refer to.
struct Files<'a> {
    root: &'a Path,
    opened: BTreeMap<FileId, File<'a>>,
}

impl<'a> Patch<'a> {
    /// `root` is the working folder, without symbolic links.
    pub fn new(findings: &'a [Finding], root: &'a Path, removes_waste: bool) -> Self {
        let (findings, unasked): (Vec<_>, Vec<_>) = findings
            .iter()
            .partition(|it| removes_waste || !it.is_waste());
        let mut files = Files {
            root,
            opened: BTreeMap::new(),
        };
        let mut by_directive: BTreeMap<_, Vec<&Change>> = BTreeMap::new();
        for edit in findings.iter().flat_map(|it| it.edits()) {
            let all = by_directive.entry(directive_key(edit)).or_default();
            all.extend(&edit.changes);
        }
        let collides = |edit: &Edit| {
            let mut others = by_directive[&directive_key(edit)].iter();
            others.any(|other| edit.changes.iter().any(|own| own.collides_with(other)))
        };

        let mut patch = Self {
            unasked: unasked.iter().filter(|it| it.fix.is_some()).count(),
            ..Self::default()
        };
        for finding in findings {
            let outcome = match (&finding.fix, &finding.no_fix) {
                (Some(fix), _) if fix.edits.iter().any(collides) => {
                    Err("its edit collides with another finding's".into())
                }
                (Some(fix), _) => files.accept(&fix.edits),
                (None, Some(reason)) => Err(reason.clone()),
                (None, None) if finding.severity == Severity::Note => continue,
                (None, None) => Err(format!("no edit is safe; {}", finding.help)),
            };
            match outcome {
                Ok(()) => patch.mended.push(finding),
                Err(reason) => patch.left.push(Left { finding, reason }),
            }
        }
        for file in files.opened.into_values() {
            if !file.directives.is_empty() {
                let new = file.rewritten();
                let (path, old) = (file.path, file.text);
                patch.files.push(ChangedFile { path, old, new });
            }
        }
        patch.files.sort_by(|a, b| a.path.cmp(&b.path));
        patch
    }

    pub fn rests_on_runs(&self) -> bool {
        let mut fixes = self.mended.iter().filter_map(|it| it.fix.as_ref());
        fixes.any(|fix| fix.rests_on_runs)
    }
}

/// Two compilations may spell a header's path differently, but read the same bytes.
fn directive_key(edit: &Edit) -> (Option<u64>, Option<u32>) {
    (edit.place.file_hash, edit.place.line)
}

impl<'a> Files<'a> {
    /// Takes all of the edits or none.
    fn accept(&mut self, edits: &'a [Edit]) -> Result<(), String> {
        let mut ids = Vec::new();
        for edit in edits {
            ids.push(self.open(&edit.place)?);
        }
        for (edit, id) in edits.iter().zip(ids) {
            if let (Some(file), Some(line)) = (self.opened.get_mut(&id), edit.place.line) {
                file.directives.entry(line).or_default().push(edit);
            }
        }
        Ok(())
    }

    fn open(&mut self, place: &Place) -> Result<FileId, String> {
        let path = self.locate(place)?;
        let whole = self.root.join(&path);
        let name = path.display();
        let cannot_read = |error| format!("cannot read {name}: {error}");
        let metadata = whole.metadata().map_err(cannot_read)?;
        let id = FileId {
            device: metadata.dev(),
            inode: metadata.ino(),
        };
        let file = match self.opened.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let text = read_whole(&whole, LARGEST_SOURCE).map_err(cannot_read)?;
                unknown.insert(File {
                    path: path.clone(),
                    hash: xxh3_64(&text),
                    fed: directive::with_line_feeds(&text, place),
                    text,
                    directives: BTreeMap::new(),
                })
            }
        };
        if place.file_hash != Some(file.hash) {
            return Err(format!(
                "{name} may have changed since the program was built; build and run it again"
            ));
        }
        Ok(id)
    }

    fn locate(&self, place: &Place) -> Result<PathBuf, String> {
        let mut path = on_disk(&place.path().unwrap_or_default());
        if !path.exists() {
            path = self.root.join(place.relative_to(&path, self.root));
        }
        let name = path.display();
        let real = path
            .canonicalize()
            .map_err(|error| format!("cannot read {name}: {error}"))?;
        match real.strip_prefix(self.root) {
            Ok(inside) => Ok(inside.into()),
            Err(_) => Err(format!("{} is outside the working folder", real.display())),
        }
    }
}

impl File<'_> {
    fn rewritten(&self) -> Vec<u8> {
        let mut new = Vec::new();
        let mut start = 0;
        let mut done = 0;
        for (number, line) in (1..).zip(directive::lines(&self.fed)) {
            let saved = &self.text[start..start + line.len()];
            let all = self.directives.get(&number).into_iter().flatten().copied();
            let (insertions, edits): (Vec<&Edit>, Vec<&Edit>) =
                all.partition(|it| it.is_insertion());
            if start >= done {
                new.extend(&self.text[done..start]);
                done = start;
                let mut endings = ["\r\n", "\r"].into_iter();
                let ending = endings.find(|it| saved.ends_with(it.as_bytes()));
                let ending = ending.unwrap_or("\n");
                for new_line in BTreeSet::from_iter(insertions.iter().map(|it| &it.result)) {
                    new.extend(new_line.bytes().chain(ending.bytes()));
                }
            }
            if !edits.is_empty()
                && start >= done
                && let Some(directive) = Directive::parse(&self.fed[start..], &edits[0].place)
            {
                let mut changes = Vec::new();
                for change in edits.iter().flat_map(|it| &it.changes) {
                    if !changes.contains(change) {
                        changes.push(change.clone());
                    }
                }
                let mut rewritten = directive.rewritten(&changes);
                if saved.ends_with(b"\r") {
                    for byte in rewritten.iter_mut().filter(|it| **it == b'\n') {
                        *byte = b'\r';
                    }
                }
                new.extend(rewritten);
                done = start + directive.text().len();
            }
            start += line.len();
        }
        new.extend(&self.text[done..]);
        new
    }
}
