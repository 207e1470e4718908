//! The way from a check into Rust and back, and the memory that each thread's checks use.

mod event;
mod site;

pub use event::{ARGUMENTS, Event};
pub use site::{Kind, Site};

use iced_x86::Register;
use std::cell::Cell;
use std::mem::offset_of;

/// A function may keep data this far below its stack pointer.
pub const RED_ZONE: i64 = 128;
/// What a check has put on the stack before its call: the red zone, the handler and the site.
const PUSHED: usize = RED_ZONE as usize + 2 * size_of::<u64>();
const WIDEST_VECTOR: usize = 64;

/// Decides about everything that a check cannot. It runs on the program's threads.
pub trait Handler: Sync {
    fn handle(&self, trap: &Trap);

    /// Before a call into a library: whether `handle` is needed. Only what such a call relies on has
    /// been saved, so this must be quick and call no library itself.
    fn glance(&self, _: &Trap) -> bool {
        true
    }
}

/// The word that generated code pushes for a handler.
pub fn leak(handler: &'static dyn Handler) -> u64 {
    let thin: &&dyn Handler = Box::leak(Box::new(handler));
    std::ptr::from_ref(thin) as u64
}

/// The copy of the jump has just read the same word.
pub fn word_read_by_jump(address: u64) -> u64 {
    // SAFETY: that read did not fault.
    unsafe { (address as *const u64).read_unaligned() }
}

/// A thread, stopped before an instruction.
pub struct Trap<'a> {
    frame: &'a Frame,
}

/// The stack, as `entry` leaves it.
#[repr(C)]
struct Frame {
    /// By number. The stack pointer's place holds nothing useful.
    registers: [u64; 16],
    flags: u64,
    return_address: u64,
    site: u64,
    handler: &'static &'static dyn Handler,
}

#[derive(Clone)]
#[repr(C)]
struct ThreadMemory {
    address_register: Cell<u64>,
    value_register: Cell<u64>,
    rax: Cell<u64>,
    flags: Cell<u64>,
    destination: Cell<u64>,
    anchor: Cell<u64>,
    mask: Cell<[u8; WIDEST_VECTOR]>,
    indices: Cell<[u8; WIDEST_VECTOR]>,
}

thread_local! {
    // SAFETY: it consists of integers.
    static MEMORY: ThreadMemory = const { unsafe { std::mem::zeroed() } };
}

/// For work in a trap that runs other checks on this thread, which use the same words.
pub fn keeping_thread_memory(work: fn()) {
    let kept = MEMORY.with(ThreadMemory::clone);
    work();
    MEMORY.with(|memory| {
        memory.address_register.swap(&kept.address_register);
        memory.value_register.swap(&kept.value_register);
        memory.rax.swap(&kept.rax);
        memory.flags.swap(&kept.flags);
        memory.destination.swap(&kept.destination);
        memory.anchor.swap(&kept.anchor);
        memory.mask.swap(&kept.mask);
        memory.indices.swap(&kept.indices);
    });
}

/// From the thread pointer to each word of `ThreadMemory`. A library that is loaded at start-up has
/// the same distances in every thread.
pub struct Offsets {
    pub address_register: i64,
    pub value_register: i64,
    pub rax: i64,
    pub flags: i64,
    pub destination: i64,
    pub anchor: i64,
    pub mask: i64,
    pub indices: i64,
}

/// From the thread pointer to a thread-local variable of this library.
pub fn thread_offset<T>(variable: &T) -> i64 {
    (std::ptr::from_ref(variable) as u64).wrapping_sub(machine::thread_pointer()) as i64
}

impl Offsets {
    pub fn of_this_library() -> Self {
        let start = MEMORY.with(thread_offset);
        Self {
            address_register: start + offset_of!(ThreadMemory, address_register) as i64,
            value_register: start + offset_of!(ThreadMemory, value_register) as i64,
            rax: start + offset_of!(ThreadMemory, rax) as i64,
            flags: start + offset_of!(ThreadMemory, flags) as i64,
            destination: start + offset_of!(ThreadMemory, destination) as i64,
            anchor: start + offset_of!(ThreadMemory, anchor) as i64,
            mask: start + offset_of!(ThreadMemory, mask) as i64,
            indices: start + offset_of!(ThreadMemory, indices) as i64,
        }
    }
}

/// Whether checks can run on this processor, in this process.
pub fn is_supported() -> bool {
    /// Memory that the loader allocated later lies anywhere.
    const STATIC_THREAD_MEMORY: std::ops::Range<i64> = -(1 << 30)..0;
    machine::can_save_vectors() && STATIC_THREAD_MEMORY.contains(&MEMORY.with(thread_offset))
}

pub fn entry_address() -> u64 {
    machine::entry as *const () as u64
}

pub fn glance_address() -> u64 {
    machine::glance as *const () as u64
}

impl Trap<'_> {
    /// Its index in [`crate::Moved::sites`].
    pub fn site(&self) -> usize {
        self.frame.site as usize
    }

    /// The address in the copy at which it has stopped.
    pub fn place(&self) -> u64 {
        self.frame.return_address
    }

    pub(crate) fn stack_pointer(&self) -> u64 {
        std::ptr::from_ref(&self.frame.site) as u64 + PUSHED as u64
    }

    pub(crate) fn destination(&self) -> u64 {
        MEMORY.with(|memory| memory.destination.get())
    }

    /// The value of a 64-bit general register, and 0 for a segment.
    pub(crate) fn general(&self, register: Register) -> u64 {
        match register {
            Register::RSP => self.stack_pointer(),
            _ if register.is_gpr64() => self.frame.registers[register.number()],
            _ => 0,
        }
    }

    pub(crate) fn goes_backwards(&self) -> bool {
        const DIRECTION_FLAG: u64 = 1 << 10;
        self.frame.flags & DIRECTION_FLAG != 0
    }

    /// One index of the gather or scatter that has trapped.
    pub(crate) fn index(&self, position: usize, size: usize) -> u64 {
        let indices = MEMORY.with(|memory| memory.indices.get());
        let mut bytes = [0; size_of::<u64>()];
        bytes[..size].copy_from_slice(&indices[position * size..][..size]);
        u64::from_le_bytes(bytes)
    }
}

#[cfg(target_arch = "x86_64")]
mod machine {
    use super::{Frame, PUSHED, Trap};

    /// The processor's bits for the x87, SSE, AVX and AVX-512 registers.
    const SAVED_PARTS: u32 = 0b1110_0111;
    /// Room for those.
    const VECTOR_STATE_SIZE: usize = 3 << 10;
    /// Where the saved state has a header, which must start as zeros.
    const HEADER: usize = 512;

    pub fn thread_pointer() -> u64 {
        let pointer;
        // SAFETY: the first word of a thread's block is its own address.
        unsafe { std::arch::asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, readonly)) };
        pointer
    }

    pub fn can_save_vectors() -> bool {
        is_x86_feature_detected!("xsave")
    }

    extern "C" fn dispatch(frame: &Frame) {
        frame.handler.handle(&Trap { frame });
    }

    extern "C" fn dispatch_glance(frame: &Frame) -> bool {
        frame.handler.glance(&Trap { frame })
    }

    /// The same as [`entry`] if the handler's glance asks for that. Until then it saves only the
    /// arguments of a call, each in its place in a [`Frame`].
    #[unsafe(naked)]
    pub extern "C" fn glance() {
        std::arch::naked_asm!(
            ".cfi_startproc",
            ".cfi_def_cfa rsp, {pushed} + 8",
            ".cfi_offset rip, -{pushed} - 8",
            "sub rsp, {frame}",
            ".cfi_adjust_cfa_offset {frame}",
            ".macro omplens_arguments operation",
            "\\operation rax, 0",
            "\\operation rcx, 1",
            "\\operation rdx, 2",
            "\\operation rbx, 3",
            "\\operation rsi, 6",
            "\\operation rdi, 7",
            "\\operation r8, 8",
            "\\operation r9, 9",
            "\\operation r10, 10",
            "\\operation r11, 11",
            ".endm",
            ".macro omplens_save register, number",
            "mov [rsp + 8 * \\number], \\register",
            ".endm",
            ".macro omplens_restore register, number",
            "mov \\register, [rsp + 8 * \\number]",
            ".endm",
            "omplens_arguments omplens_save",
            ".cfi_rel_offset rbx, 24",
            "mov rbx, rsp",
            ".cfi_def_cfa_register rbx",
            "sub rsp, 128",
            "and rsp, -16",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
            "movaps [rsp + 16 * \\n], xmm\\n",
            ".endr",
            "mov rdi, rbx",
            "call {dispatch}",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
            "movaps xmm\\n, [rsp + 16 * \\n]",
            ".endr",
            "mov rsp, rbx",
            ".cfi_def_cfa_register rsp",
            "test al, al",
            "omplens_arguments omplens_restore",
            "lea rsp, [rsp + {frame}]",
            ".cfi_adjust_cfa_offset -{frame}",
            ".cfi_same_value rbx",
            "jnz {entry}",
            "ret {pushed}",
            ".cfi_endproc",
            pushed = const PUSHED,
            frame = const std::mem::offset_of!(Frame, return_address),
            dispatch = sym dispatch_glance,
            entry = sym entry,
        )
    }

    /// Saves every register around the handler. To an unwinder, what the check pushed is part of
    /// this frame.
    #[unsafe(naked)]
    pub extern "C" fn entry() {
        std::arch::naked_asm!(
            ".cfi_startproc",
            ".cfi_def_cfa rsp, {pushed} + 8",
            ".cfi_offset rip, -{pushed} - 8",
            "pushfq",
            ".cfi_adjust_cfa_offset 8",
            ".irp r, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rsp, rbx, rdx, rcx, rax",
            "push \\r",
            ".cfi_adjust_cfa_offset 8",
            ".ifnc \\r, rsp",
            ".cfi_rel_offset \\r, 0",
            ".endif",
            ".endr",
            "mov rbx, rsp",
            ".cfi_def_cfa_register rbx",
            "cld",
            "sub rsp, {size}",
            "and rsp, -64",
            "xor edx, edx",
            ".irp offset, 0, 8, 16, 24, 32, 40, 48, 56",
            "mov [rsp + {header} + \\offset], rdx",
            ".endr",
            "mov eax, {parts}",
            "xsave64 [rsp]",
            "mov rdi, rbx",

            "call {dispatch}",
            "xor edx, edx",
            "mov eax, {parts}",
            "xrstor64 [rsp]",
            "mov rsp, rbx",
            ".cfi_def_cfa_register rsp",
            // The place of `rsp` goes to `rbp`, which then gets its own.
            ".irp r, rax, rcx, rdx, rbx, rbp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15",
            "pop \\r",
            ".cfi_adjust_cfa_offset -8",
            ".endr",
            "popfq",
            ".cfi_adjust_cfa_offset -8",
            "ret {pushed}",
            ".cfi_endproc",
            pushed = const PUSHED,
            size = const VECTOR_STATE_SIZE,
            header = const HEADER,
            parts = const SAVED_PARTS,
            dispatch = sym dispatch,
        )
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod machine {
    pub fn thread_pointer() -> u64 {
        0
    }

    pub fn can_save_vectors() -> bool {
        false
    }

    pub extern "C" fn entry() {}

    pub extern "C" fn glance() {}
}
