//! Rewrites the end of a trace that is nearly full, with only the records that matter.

use super::Recorder;
use crate::base::fault::warn_once;
use omplens_core::trace::Record;

/// A longer stretch would cost memory, and thin the trace no better.
const LONGEST_STRETCH: u64 = 1 << 20;
/// Of the room that is left, one stretch takes this share.
const SHARE: u64 = 4;

/// The records that have been written since the trace was last thinned.
pub struct Stretch {
    offset: u64,
    length: u64,
    records: Vec<Record>,
}

impl Recorder {
    /// Called after each record has been appended.
    pub(super) fn thin_if_due(&mut self, record: &Record) {
        if let Record::Site(site) = record {
            self.thinner.add_site(site.id, site.kind);
        }
        let Some(sink) = &self.sink else { return };
        // A list must be in one stretch with the record that refers to it.
        let may_end_here = matches!(
            record,
            Record::Done(_) | Record::Memcpy(_) | Record::Release(_) | Record::Lookup(_)
        );
        let Some(stretch) = &mut self.stretch else {
            if may_end_here && sink.is_nearly_full() {
                self.begin_stretch();
            }
            return;
        };

        stretch.records.push(record.clone());
        if may_end_here && sink.written() - stretch.offset >= stretch.length {
            self.thin();
        }
    }

    fn begin_stretch(&mut self) {
        self.interned.forget_lists();
        self.stretch = self.sink.as_ref().map(|sink| Stretch {
            offset: sink.written(),
            length: LONGEST_STRETCH.min(sink.room() / SHARE),
            records: Vec::new(),
        });
    }

    fn thin(&mut self) {
        let (Some(stretch), Some(sink)) = (self.stretch.take(), &mut self.sink) else {
            return;
        };
        let kept = self.thinner.thin(stretch.records);
        let mut lines = Vec::new();
        for record in &kept {
            lines.extend(self.line.of(record));
        }
        if stretch.offset + lines.len() as u64 >= sink.written() {
            return self.begin_stretch();
        }

        warn_once(format_args!(
            "the trace {:?} keeps only what is new from here on: {}",
            sink.path(),
            sink.limit()
        ));
        if let Err(error) = sink.replace_from(stretch.offset, lines) {
            return self.stop_writing(&error.to_string());
        }
        self.begin_stretch();
        // Otherwise the counts alone would fill the trace.
        if let (Some(next), [Record::Skipped(_)]) = (&mut self.stretch, &kept[..]) {
            next.offset = stretch.offset;
            next.records = kept;
        }
    }
}
