//! Sums up a block's marks, at each copy and at its end.

use super::State;
use super::blocks::Block;
use crate::trace;
use omplens_core::marks::{self, READ_AS_SENT, READ_AS_WRITTEN, SENT, WRITTEN};
use omplens_core::span::Span;
use omplens_core::trace::Usage;

impl State {
    /// For the block that holds an address.
    pub fn write_usage(&mut self, address: u64, thread: u32) {
        if let Some(block) = self.blocks.holding(address) {
            block.usage.lent |= block.unchecked_runs_before != self.unchecked_runs;
            block.write_usage(thread);
        }
    }
}

impl Block {
    pub fn copied_in(&mut self, span: Span) {
        let marks = self.marks(span);
        self.usage.wrote = self.usage.wrote || marks.any_has(WRITTEN);
        marks.update(marks::after_copy_in);
    }

    pub fn copied_out(&mut self, span: Span) {
        let marks = self.marks(span);
        let usage = &mut self.usage;
        usage.returned_results = usage.returned_results || marks.any_has(WRITTEN);
        usage.returned_input = usage.returned_input || marks.any_has(SENT);
        usage.returned_unset = usage.returned_unset || marks.any(marks::unset);
        marks.update(marks::after_copy_out);
    }

    fn write_usage(&self, thread: u32) {
        let Some(link) = self.link else { return };
        let marks = self.all_marks();
        let has_results = marks.any_has(WRITTEN);
        let has_unread_results = marks.any(|word| word & WRITTEN & !marks::written_and_read(word));
        trace::write(Usage {
            thread,
            device: self.device,
            begin: link.mapping.span.begin,
            read_input: marks.any_has(READ_AS_SENT),
            wrote: self.usage.wrote || self.usage.returned_results || has_results,
            reread: marks.any(|word| word & READ_AS_WRITTEN | marks::written_and_read(word)),
            left_unset: marks.any(marks::unset),
            writer: if has_unread_results {
                self.usage.writer
            } else {
                None
            },
            ..self.usage
        });
    }
}
