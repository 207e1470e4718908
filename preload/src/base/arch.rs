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

/// The body of a naked function with any number of integer arguments. It shows the first six to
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
