//! Notices a kernel's fault on a GPU. It shows only as the status of a later call, and the OpenMP
//! runtime asks the driver for the words of every status that it does not expect.

use crate::base::user_pointer::{Text, UserPointer};
use crate::process::trace;
use omplens_core::trace::DeviceFault;

/// An illegal address, a timeout, a failed assertion, a stack overflow, an illegal instruction, a
/// misaligned address, a wrong address space, a wild jump, and any other exception.
const KERNEL_FAULTS: [i32; 9] = [700, 702, 710, 714, 715, 716, 717, 718, 719];

pub fn explained(status: i32, text: UserPointer<Text>) {
    if KERNEL_FAULTS.contains(&status) {
        trace::write(DeviceFault {
            thread: trace::thread(),
            status,
            text: text.get().and_then(Text::text).unwrap_or_default(),
        });
    }
}
