//! Everything that differs between x86-64 and aarch64.
//!
//! Rust cannot read a function's return address, so each export is a two-instruction stub that
//! passes it on in the first floating-point argument register, which no hooked function uses.

use object::elf::Machine;

/// The return address of a hooked call.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Caller(f64);

impl Caller {
    /// For our own calls, which any definition serves.
    pub const NONE: Self = Self(0.0);

    pub fn at(address: u64) -> Self {
        Self(f64::from_bits(address))
    }

    pub fn address(self) -> u64 {
        self.0.to_bits()
    }
}

/// The body of a naked function that jumps to `$target`, adding a [`Caller`] argument.
#[cfg(target_arch = "x86_64")]
macro_rules! jump_with_caller {
    ($target:path) => {
        std::arch::naked_asm!("movq xmm0, qword ptr [rsp]", "jmp {}", sym $target)
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! jump_with_caller {
    ($target:path) => {
        std::arch::naked_asm!("fmov d0, x30", "b {}", sym $target)
    };
}

/// The body of a naked function of two arguments. It asks `$router` where to go and jumps there,
/// so that the target sees the original return address.
#[cfg(target_arch = "x86_64")]
macro_rules! jump_by_router {
    ($router:path) => {
        std::arch::naked_asm!(
            "push rdi", "push rsi", "sub rsp, 8",
            "call {}",
            "add rsp, 8", "pop rsi", "pop rdi",
            "jmp rax",
            sym $router,
        )
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! jump_by_router {
    ($router:path) => {
        std::arch::naked_asm!(
            "stp x29, x30, [sp, #-32]!", "stp x0, x1, [sp, #16]",
            "bl {}",
            "mov x16, x0",
            "ldp x0, x1, [sp, #16]", "ldp x29, x30, [sp], #32",
            "br x16",
            sym $router,
        )
    };
}

/// The body of a naked function with any number of integer arguments. It shows its [`Frame`] to
/// `$look`, and jumps to the address that it gives.
#[cfg(target_arch = "x86_64")]
macro_rules! jump_after_look {
    ($look:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            ".irp r, rax, r9, r8, rcx, rdx, rsi, rdi", "push \\r", ".cfi_adjust_cfa_offset 8", ".endr",
            "mov rdi, rsp",
            "call {}",
            "mov r11, rax",
            ".irp r, rdi, rsi, rdx, rcx, r8, r9, rax", "pop \\r", ".cfi_adjust_cfa_offset -8", ".endr",
            "jmp r11",
            ".cfi_endproc",
            sym $look,
        )
    };
}

/// Only `--sanitize` leads there, and it needs x86-64.
#[cfg(target_arch = "aarch64")]
macro_rules! jump_after_look {
    ($look:path) => {
        std::arch::naked_asm!("b {}", sym $look)
    };
}

/// The stack, as [`jump_after_look`] leaves it. A change to `rax` reaches the target.
#[repr(C)]
pub struct Frame {
    pub registers: [u64; 6],
    pub rax: u64,
    return_address: u64,
}

impl Frame {
    /// # Safety
    /// The caller's stack must reach as far as that argument would lie.
    pub unsafe fn argument(&self, position: usize) -> u64 {
        let on_stack = std::ptr::from_ref(self).expose_provenance() + size_of::<Self>();
        match position.checked_sub(self.registers.len()) {
            // SAFETY: the caller vouches for it.
            Some(index) => unsafe {
                std::ptr::with_exposed_provenance::<u64>(on_stack)
                    .add(index)
                    .read()
            },
            None => self.registers[position],
        }
    }

    /// # Safety
    /// As for each of them.
    pub unsafe fn arguments(&self, positions: std::ops::Range<usize>) -> Vec<u64> {
        // SAFETY: the caller vouches for it.
        positions.map(|it| unsafe { self.argument(it) }).collect()
    }
}

/// The address of an instruction that only returns.
pub fn plain_return() -> u64 {
    #[unsafe(naked)]
    extern "C" fn only_return() {
        std::arch::naked_asm!("ret")
    }
    only_return as *const () as u64
}

/// Calls a function with any number of integer arguments. `first` takes the place of the first two.
///
/// # Safety
/// The function must take such arguments, and no more than these.
pub unsafe fn call(function: u64, arguments: &[u64], first: Option<[u64; 2]>) -> u64 {
    let mut registers = [0; 6];
    let (head, rest) = arguments.split_at(arguments.len().min(registers.len()));
    for (register, argument) in registers.iter_mut().zip(head) {
        *register = *argument;
    }
    if let Some(first) = first {
        registers[..2].copy_from_slice(&first);
    }
    call_with(function, &registers, rest.as_ptr(), rest.len())
}

#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
extern "C" fn call_with(
    function: u64,
    registers: &[u64; 6],
    rest: *const u64,
    count: usize,
) -> u64 {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        // An even number of words keeps the stack aligned.
        "test cl, 1",
        "jz 2f",
        "push rcx",
        "2:",
        "sub rcx, 1",
        "jb 3f",
        "push qword ptr [rdx + 8 * rcx]",
        "jmp 2b",
        "3:",
        "mov r11, rdi",
        "mov rax, rsi",
        "mov rdi, [rax]",
        "mov rsi, [rax + 8]",
        "mov rdx, [rax + 16]",
        "mov rcx, [rax + 24]",
        "mov r8, [rax + 32]",
        "mov r9, [rax + 40]",
        "call r11",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

#[cfg(not(target_arch = "x86_64"))]
fn call_with(_: u64, _: &[u64; 6], _: *const u64, _: usize) -> u64 {
    unreachable!("only --sanitize leads here, and it needs x86-64")
}

/// Runs `work` on another stack.
///
/// # Safety
/// `top` must be the aligned end of a stack that nothing else uses, and `work` must not unwind.
pub unsafe fn on_stack(top: u64, mut work: &mut dyn FnMut()) {
    extern "C" fn run(work: &mut &mut dyn FnMut()) {
        work();
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the caller vouches for the stack, and the callee keeps `r12`.
    unsafe {
        std::arch::asm!(
            "xchg rsp, r12", "call {}", "mov rsp, r12",
            sym run, inout("r12") top => _, in("rdi") &mut work, clobber_abi("C"),
        );
    }
    #[cfg(not(target_arch = "x86_64"))]
    {
        let _ = top;
        run(&mut work);
    }
}

#[cfg(target_arch = "x86_64")]
pub const ELF_MACHINE: Machine = object::elf::EM_X86_64;
#[cfg(target_arch = "aarch64")]
pub const ELF_MACHINE: Machine = object::elf::EM_AARCH64;
