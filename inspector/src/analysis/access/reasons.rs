//! Each reason for an answer in plain words, with how to make a 0 a 1.

use omplens_core::access::Reason::{self, *};

const PIN_IT: &str = "allocate it with cudaMallocHost, cudaMallocManaged or \
                      llvm_omp_target_alloc_host, or register it with cudaHostRegister";

pub struct Explanation {
    pub text: &'static str,
    pub help: Option<&'static str>,
}

pub fn explain(reason: Reason) -> Explanation {
    let yes = |text| Explanation { text, help: None };
    let no = |text, help| Explanation {
        text,
        help: Some(help),
    };
    match reason {
        Host => yes("the device is the host"),
        Pinned => yes("pinned host memory, which every device reaches at the same address"),
        Registered => yes("registered host memory, which this device reaches at the same address"),
        RegisteredReadOnly => yes("registered host memory, which kernels may read but not write"),
        Managed => yes("managed memory, which moves to whichever side uses it"),
        OwnMemory => yes("the device's own memory"),
        PeerMemory => yes("another device's memory, to which this one has peer access"),
        Granted => yes("pool or virtual memory that this device has been given access to"),
        Pageable => yes(
            "ordinary host memory, which this device reaches (HMM, ATS or unified shared memory)",
        ),
        AddressableShadow => yes(
            "the host shadow of a device or constant variable: a kernel can reach it, but it is \
             not the variable",
        ),
        RuntimeSaidYes => yes("omplens does not know this device, and its runtime said yes"),

        Null => no("the pointer is null", "check that the allocation succeeded"),
        WrapsAround => no(
            "the range runs past the end of the address space",
            "check the size; it may be a negative number",
        ),
        NoSuchDevice => no(
            "there is no such device",
            "use a number below omp_get_num_devices()",
        ),
        Ordinary => no(
            "ordinary host memory, which this device cannot reach; mapping it only makes a copy",
            PIN_IT,
        ),
        PastRegionEnd => no(
            "it starts in accessible memory and runs past its end",
            "ask for fewer bytes, or allocate more",
        ),
        Unreadable => no(
            "part of the range is not mapped or not readable, even on the host",
            "check the pointer and the size",
        ),
        OtherAddress => no(
            "page-locked memory that this device reaches only at another address",
            "give kernels the result of cudaHostGetDevicePointer, or use cudaMallocHost without \
             write-combining",
        ),
        ManagedUnsupported => no(
            "managed memory, which this device does not support",
            "use cudaMallocHost",
        ),
        AttachedToHost => no(
            "managed memory that is attached to the host",
            "allocate or attach it with cudaMemAttachGlobal",
        ),
        AttachedToStream => no(
            "managed memory that only one stream may use",
            "attach it with cudaMemAttachGlobal",
        ),
        OtherDevice => no(
            "another device's memory",
            "enable peer access with cudaDeviceEnablePeerAccess, or copy it with omp_target_memcpy",
        ),
        NotGranted => no(
            "pool or virtual memory that this device has no access to",
            "grant it with cudaMemPoolSetAccess or cuMemSetAccess",
        ),
        Shadow => no(
            "the host shadow of a device or constant variable, not the variable",
            "get the variable's address with cudaGetSymbolAddress, or declare it managed",
        ),
        Freed => no(
            "memory that the program has freed",
            "free it only after its last use",
        ),
        CudaNotInitialised => no(
            "CUDA is not initialised, and omplens does not initialise it to find out more",
            PIN_IT,
        ),
        RuntimeSaidNo => no(
            "omplens does not know this device, and its runtime said no",
            "see that runtime's manual; on AMD, try HSA_XNACK=1",
        ),
        RuntimeCannotSay => no(
            "omplens does not know this device, and its runtime has no answer",
            "map the memory instead",
        ),
        Unknown => Explanation {
            text: "a reason that a newer omplens recorded",
            help: None,
        },
    }
}
