//! Random functions that tests run before and after they are moved.
//!
//! Each keeps values in every register and in the flags across its accesses, and leaves them all in
//! a buffer. It uses only instructions whose flags are all defined.

use fastrand::Rng;
use iced_x86::code_asm::*;
use omplens_core::span::Span;

pub const DATA_SIZE: usize = 1024;
const CODE_SIZE: usize = 1 << 16;
/// `rsi` and `rdi` hold the two pointers, and `r15` a small index.
const VALUES: [AsmRegister64; 12] = [rax, rbx, rcx, rdx, rbp, r8, r9, r10, r11, r12, r13, r14];
const KEPT_FOR_CALLER: [AsmRegister64; 6] = [rbx, rbp, r12, r13, r14, r15];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Vectors {
    Sse,
    Avx2,
    Avx512,
}

/// What a run leaves behind.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// With the flags, and the low half of a vector register.
    registers: [u64; VALUES.len() + 2],
    first: Vec<u8>,
    second: Vec<u8>,
}

/// Fresh memory that can be written and run. With an address, it lies there.
pub fn map(address: u64, size: usize) -> &'static mut [u8] {
    map_with(address, size, 0)
}

/// The same in the lowest 2 GiB.
pub fn map_low(size: usize) -> &'static mut [u8] {
    map_with(0, size, libc::MAP_32BIT)
}

fn map_with(address: u64, size: usize, flags: i32) -> &'static mut [u8] {
    let rights = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | flags;
    // SAFETY: the kernel picks unused addresses, and they are never unmapped.
    unsafe {
        let pages = libc::mmap(address as *mut libc::c_void, size, rights, kind, -1, 0);
        assert!(pages != libc::MAP_FAILED && (address == 0 || pages as u64 == address));
        std::slice::from_raw_parts_mut(pages.cast(), size)
    }
}

pub struct Function {
    pub span: Span,
    pub bytes: Vec<u8>,
    /// Room for its copy, which is near enough.
    pub spare: &'static mut [u8],
}

impl Function {
    pub fn random(seed: u64, vectors: Vectors) -> Self {
        let (code, spare) = map(0, 64 << 20).split_at_mut(CODE_SIZE);
        let address = code.as_ptr() as u64;
        let mut assembler = CodeAssembler::new(u64::BITS).unwrap();
        write(&mut assembler, &mut Rng::with_seed(seed), vectors).unwrap();
        let bytes = assembler.assemble(address).unwrap();
        code[..bytes.len()].copy_from_slice(&bytes);
        Self {
            span: Span::sized(address, bytes.len() as u64),
            bytes,
            spare,
        }
    }

    pub fn patch(&self, address: u64, bytes: &[u8]) {
        assert!(Span::sized(self.span.begin, CODE_SIZE as u64).contains(address));
        // SAFETY: the bytes are those of this function, which is not running.
        unsafe { (address as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
    }

    /// Both buffers start with the same bytes in every run.
    pub fn run(&self, first: &mut [u8], second: &mut [u8]) -> Outcome {
        let mut random = Rng::with_seed(0);
        first.fill_with(|| random.u8(..));
        second.fill_with(|| random.u8(..));
        let mut registers = [0; VALUES.len() + 2];
        assert!(first.len() == DATA_SIZE && second.len() == DATA_SIZE);
        // SAFETY: `write` made a function of this type, which stays within the three buffers.
        unsafe {
            let function: extern "C" fn(*mut u8, *mut u8, *mut u64) =
                std::mem::transmute(self.span.begin);
            function(
                first.as_mut_ptr(),
                second.as_mut_ptr(),
                registers.as_mut_ptr(),
            );
        }
        Outcome {
            registers,
            first: first.to_vec(),
            second: second.to_vec(),
        }
    }
}

fn write(a: &mut CodeAssembler, random: &mut Rng, vectors: Vectors) -> Result<(), IcedError> {
    for register in KEPT_FOR_CALLER {
        a.push(register)?;
    }
    a.push(rdx)?;
    for register in VALUES {
        a.mov(register, random.u64(..))?;
    }
    a.mov(r15d, random.u32(..8))?;
    // A gather keeps the lanes that its mask leaves out, so they must not be the caller's.
    if vectors != Vectors::Sse {
        a.vzeroall()?;
    }
    a.movq(xmm0, rax)?;
    a.cmp(rax, rbx)?;
    for _ in 0..60 {
        step(a, random, vectors)?;
    }

    a.pushfq()?;
    a.movq(r15, xmm0)?;
    a.push(r15)?;
    for register in VALUES {
        a.push(register)?;
    }
    let count = VALUES.len() as i32 + 2;
    a.mov(rsi, rsp)?;
    a.mov(rdi, ptr(rsp + 8 * count))?;
    a.mov(ecx, count)?;
    a.rep().movsq()?;
    a.add(rsp, 8 * (count + 1))?;
    for register in KEPT_FOR_CALLER.into_iter().rev() {
        a.pop(register)?;
    }
    a.ret()
}

fn step(a: &mut CodeAssembler, random: &mut Rng, vectors: Vectors) -> Result<(), IcedError> {
    let base = random.choice([rdi, rsi]).unwrap();
    let offset = 8 * random.i32(0..64);
    let place = if random.bool() {
        base + offset
    } else {
        base + r15 * 8 + offset
    };
    let value = random.choice(VALUES).unwrap();
    match random.u32(..14) {
        0 => a.mov(value, ptr(place)),
        1 => a.mov(ptr(place), value),
        2 => a.adc(value, ptr(place)),
        3 => a.sbb(ptr(place), value),
        4 => a.cmovo(value, ptr(place)),
        5 => a.setl(byte_ptr(place)),
        6 => a.inc(word_ptr(place)),
        7 => a.movzx(value, byte_ptr(place)),
        8 => a.lock().xadd(ptr(place), value),
        9 => a.mov(value, random.u64(..)),
        10 => {
            let mut skipped = a.create_label();
            a.jb(skipped)?;
            a.sub(value, ptr(place))?;
            a.set_label(&mut skipped)?;
            a.nop()
        }
        // The red zone holds data across a check.
        11 => {
            a.mov(ptr(rsp - 8), value)?;
            a.mov(value, ptr(place))?;
            a.add(value, ptr(rsp - 8))
        }
        _ => vector_step(a, place, base, vectors),
    }
}

fn vector_step(
    a: &mut CodeAssembler,
    place: AsmMemoryOperand,
    base: AsmRegister64,
    vectors: Vectors,
) -> Result<(), IcedError> {
    match vectors {
        Vectors::Sse => {
            a.movups(xmm1, ptr(place))?;
            a.paddq(xmm0, xmm1)?;
            a.movups(ptr(place), xmm0)
        }
        Vectors::Avx2 => {
            a.vmovdqu(ymm1, ptr(place))?;
            a.vpsrlq(ymm2, ymm1, 58)?;
            a.vpgatherqq_3(ymm0, ptr(base + ymm2 * 8), ymm1)?;
            a.vpmaskmovq(ptr(place), ymm0, ymm2)
        }
        Vectors::Avx512 => {
            a.kmovw(k1, ptr(place))?;
            a.vmovdqu64(zmm1.k1().z(), ptr(place))?;
            a.vpsrlq(zmm2, zmm1, 58)?;
            a.vpaddq(zmm0, zmm1, zmm2)?;
            a.vpscatterqq(ptr(base + zmm2 * 8).k1(), zmm0)
        }
    }
}

impl Vectors {
    /// If not, it says so, past the harness's capture of output.
    pub fn can_run(self) -> bool {
        let can_run = match self {
            Self::Sse => true,
            Self::Avx2 => is_x86_feature_detected!("avx2"),
            Self::Avx512 => is_x86_feature_detected!("avx512f"),
        };
        if !can_run {
            let remark = format!("NOT TESTED: this processor has no {self:?}\n");
            std::io::Write::write_all(&mut std::io::stderr(), remark.as_bytes()).unwrap();
        }
        can_run
    }
}
