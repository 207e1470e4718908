//! Writes the trace of an imaginary `app.c`, and the debug information that goes with it.

use crate::analysis::replay::Traces;
use crate::analysis::report::Report;
use crate::analysis::silence::Silence;
use crate::input::debuginfo::model::{Array, Container, Member, Object, Role, Shape, Type};
use crate::input::place::Place;
use crate::output::terminal::{Notes, Terminal};
use omplens_core::map::{Entry, Flags};
use omplens_core::span::Span;
use omplens_core::trace::*;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fs;
use std::num::NonZeroU64;
use std::sync::Arc;

pub const THREAD: u32 = 1;
pub const TOFROM: Flags = Flags(Flags::TO.0 | Flags::FROM.0);
pub const ALLOC: Flags = Flags::NONE;
const BUILD_ID: &str = "b1d";
const DECLARED_AT: u32 = 3;
const DOUBLE: u64 = 8;

/// One list item.
#[derive(Clone)]
pub struct Item {
    pub text: String,
    pub entry: Entry,
    pub object: Option<Object>,
}

/// A declared array of `double`.
pub struct Doubles {
    pub name: &'static str,
    pub address: u64,
    pub length: u64,
}

pub const GRID: Doubles = Doubles {
    name: "grid",
    address: 0x10000,
    length: 16,
};

impl Doubles {
    pub fn span(&self) -> Span {
        Span::sized(self.address, self.length * DOUBLE)
    }

    pub fn whole(&self, flags: Flags) -> Item {
        self.section(0, self.length, flags)
    }

    pub fn section(&self, first: u64, count: u64, flags: Flags) -> Item {
        let begin = self.address + first * DOUBLE;
        let double = scalar("double", DOUBLE);
        let array = Array {
            size: Some(self.span().len()),
            alignment: double.alignment,
        };
        Item {
            text: format!("{}[{first}:{count}]", self.name),
            entry: Entry::new(self.address, begin, (count * DOUBLE) as i64, flags.0),
            object: Some(Object {
                is_section: true,
                array: Some(array),
                ..object(&double, 0)
            }),
        }
    }
}

/// A variable of a struct type.
pub struct Struct {
    pub name: &'static str,
    pub address: u64,
    pub r#type: Arc<Type>,
}

impl Struct {
    pub fn new(name: &'static str, address: u64, members: Vec<Member>) -> Self {
        let alignment = members.iter().map(|it| it.alignment).max().unwrap();
        let end = members.iter().map(|it| it.offset + it.size).max().unwrap();
        let r#type = Arc::new(Type {
            name: "struct Cell".into(),
            size: end.next_multiple_of(alignment.get()),
            alignment,
            shape: Shape::Struct(members),
        });
        Self {
            name,
            address,
            r#type,
        }
    }

    pub fn whole(&self, flags: Flags) -> Item {
        let size = self.r#type.size as i64;
        Item {
            text: self.name.into(),
            entry: Entry::new(self.address, self.address, size, flags.0),
            object: Some(object(&self.r#type, 0)),
        }
    }

    /// The members from the `first`th on, behind their combined entry.
    pub fn members_from(&self, first: usize, flags: Flags) -> Vec<Item> {
        let members = &self.r#type.members()[first..];
        let begin = self.address + members[0].offset;
        let size = self.r#type.size - members[0].offset;
        let mut items = vec![Item {
            text: self.name.into(),
            entry: Entry::new(self.address, begin, size as i64, ALLOC.0),
            object: None,
        }];
        for member in members {
            let begin = self.address + member.offset;
            let container = Container {
                r#type: self.r#type.clone(),
                whole: self.name.into(),
                prefix: format!("{}.", self.name),
                offset: member.offset,
            };
            items.push(Item {
                text: format!("{}.{}", self.name, member.name),
                entry: Entry {
                    member_of: 1,
                    ..Entry::new(self.address, begin, member.size as i64, flags.0)
                },
                object: Some(Object {
                    alignment: member.alignment,
                    container: Some(container),
                    ..object(&member.r#type, member.offset)
                }),
            });
        }
        items
    }
}

/// A type that is aligned to its size.
pub fn scalar(name: &str, size: u64) -> Arc<Type> {
    let is_pointer = name.ends_with('*');
    Arc::new(Type {
        name: name.into(),
        size,
        alignment: NonZeroU64::new(size).unwrap(),
        shape: if is_pointer {
            Shape::Pointer
        } else {
            Shape::Scalar
        },
    })
}

pub fn member(name: &str, offset: u64, r#type: Arc<Type>) -> Member {
    Member {
        name: name.into(),
        offset,
        size: r#type.size,
        alignment: r#type.alignment,
        r#type,
        role: Role::Public,
    }
}

fn object(r#type: &Arc<Type>, offset: u64) -> Object {
    Object {
        r#type: r#type.clone(),
        alignment: r#type.alignment,
        is_section: false,
        array: None,
        container: None,
        offset_from_base: Some(offset),
        local_to: None,
        is_from_caller: false,
        axes: Vec::new(),
    }
}

pub struct Script {
    records: Vec<Record>,
    debug_info: Value,
    sites: BTreeSet<u32>,
    pub device: i64,
}

impl Script {
    /// A `--deep` run on one host-plugin device.
    pub fn new() -> Self {
        Self::on(22)
    }

    pub fn on(llvm: u32) -> Self {
        let mut script = Self {
            records: Vec::new(),
            debug_info: json!({"frames": {}, "objects": {}, "statements": {}}),
            sites: BTreeSet::new(),
            device: 0,
        };
        script.add(Header {
            format: FORMAT,
            program: "app".into(),
            pid: 7,
            deep: true,
            ..Header::default()
        });
        script.add(Module {
            id: 0,
            path: "app".into(),
            build_id: Some(BUILD_ID.into()),
            modified: None,
            bias: 0,
            image: None,
        });
        script.add(Runtime {
            untested: false,
            vendor: None,
            soname: "libomptarget.so".into(),
            llvm,
        });
        script.add(Devices {
            count: 1,
            disabled: false,
            is_asked_for: false,
        });
        script.add(Device {
            number: 0,
            kind: DeviceKind::HostPlugin,
            ordinal: None,
            pageable: None,
        });
        script
    }

    pub fn add(&mut self, record: impl Into<Record>) -> &mut Self {
        self.records.push(record.into());
        self
    }

    /// The code of a line, whose address is its number.
    pub fn code(&mut self, line: u32) -> Code {
        let place = Place {
            file: Some("app.c".into()),
            line: Some(line),
            function: Some("main".into()),
            ..Place::default()
        };
        self.debug_info["frames"][format!("{BUILD_ID}+{line:#x}")] = json!([place]);
        Code {
            module: 0,
            address: line.into(),
        }
    }

    /// A construct that has yet to return.
    pub fn begin(&mut self, kind: Construct, line: u32, items: &[Item]) -> &mut Self {
        if self.sites.insert(line) {
            self.add_site(kind, line, items);
        }
        let mut entries = Vec::new();
        for item in items {
            let mut entry = item.entry.clone();
            entry.name = Some(self.add_name(line, item));
            if kind == Construct::Launch && entry.member_of == 0 {
                entry.flags = entry.flags | Flags::TARGET_PARAM;
            }
            entries.push(entry);
        }
        self.add(List {
            id: line,
            site: line,
            entries,
            more: false,
        });
        self.add(Begin {
            may_be_host: false,
            defaults_to_host: false,
            thread: THREAD,
            at: self.records.len() as u64 * 1000,
            site: line,
            device: self.device,
            list: line,
        })
    }

    /// Makes it a run with `--sanitize`.
    pub fn sanitize(&mut self) -> &mut Self {
        if let Some(Record::Header(header)) = self.records.first_mut() {
            header.sanitize = true;
        }
        self.add(Checked { device: 0 })
    }

    pub fn done(&mut self) -> &mut Self {
        self.add(Done {
            kernel: Some(0),
            thread: THREAD,
            took: 500,
        })
    }

    pub fn launch(&mut self, line: u32, items: &[Item]) -> &mut Self {
        self.begin(Construct::Launch, line, items).done()
    }

    pub fn enter(&mut self, line: u32, items: &[Item]) -> &mut Self {
        self.begin(Construct::Enter, line, items).done()
    }

    pub fn exit(&mut self, line: u32, items: &[Item]) -> &mut Self {
        self.begin(Construct::Exit, line, items).done()
    }

    /// Deep mode finds that all of `span` differs.
    pub fn differs(&mut self, kind: DifferenceKind, span: Span) -> &mut Self {
        self.add(Difference {
            thread: THREAD,
            device: self.device,
            kind,
            span,
            bytes: span.len(),
            runs: vec![span],
            site: None,
            hash: None,
        })
    }

    /// The program exits normally.
    pub fn end(mut self) -> Self {
        self.add(End {
            at: 1_000_000,
            dropped: 0,
        });
        self
    }

    pub fn report(&self) -> Report {
        let folder = tempfile::tempdir().unwrap();
        let trace = folder.path().join("app.jsonl");
        let mut lines = String::new();
        for record in &self.records {
            lines += &serde_json::to_string(record).unwrap();
            lines.push('\n');
        }
        fs::write(&trace, lines).unwrap();
        let saved = folder.path().join("app.debuginfo.json");
        fs::write(saved, self.debug_info.to_string()).unwrap();
        Report::new(&Traces::new(vec![trace], &[]), &Silence::default()).unwrap()
    }

    pub fn text(&self) -> String {
        let mut text = Vec::new();
        let mut terminal = Terminal::new(&mut text, &Vec::new(), Notes::Full);
        terminal.report(&self.report()).unwrap();
        String::from_utf8(text).unwrap()
    }

    /// "severity rule subject" for each finding.
    pub fn findings(&self) -> Vec<String> {
        let mut brief = Vec::new();
        for finding in self.report().findings {
            let severity = finding.severity.name();
            let subject = finding.subject.unwrap_or_default();
            brief.push(format!("{severity} {} {subject}", finding.rule));
        }
        brief
    }

    fn add_site(&mut self, kind: Construct, line: u32, items: &[Item]) {
        let typed = items.iter().filter(|item| item.object.is_some());
        let texts: Vec<&str> = typed.map(|item| item.text.as_str()).collect();
        let statement = format!("#pragma omp target map({})", texts.join(", "));
        self.debug_info["statements"][format!("{BUILD_ID} app.c:{line}")] = statement.into();
        let code = self.code(line);
        self.add(Site {
            id: line,
            kind,
            code: Some(code),
            location: Some(format!(";app.c;main;{line};1;;")),
            kernel: None,
            nowait: false,
        });
    }

    fn add_name(&mut self, line: u32, item: &Item) -> u32 {
        let id = self.records.len() as u32;
        let text = &item.text;
        let key = format!("{BUILD_ID}+{line:#x} {DECLARED_AT} {text}");
        self.debug_info["objects"][key] = json!(item.object.as_slice());
        self.add(Name {
            id,
            text: format!(";{text};app.c;{DECLARED_AT};1;;"),
        });
        id
    }
}
