//! The CUDA driver's account of this machine, through cudarc.

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute::*};
use serde::Serialize;

#[derive(Serialize)]
pub struct Driver {
    /// The CUDA version that it supports, such as "13.0".
    pub version: String,
    /// Why it shows no GPU.
    pub error: Option<String>,
    pub gpus: Vec<Gpu>,
}

#[derive(Serialize)]
pub struct Gpu {
    pub ordinal: i32,
    pub name: String,
    pub architecture: String,
    pub unified_addressing: bool,
    pub managed_memory: bool,
    pub pageable_memory_access: bool,
    pub concurrent_managed_access: bool,
    pub host_pointer_for_registered_memory: bool,
    pub uses_host_page_tables: bool,
    pub read_only_host_register: bool,
    pub memory_pools: bool,
}

/// `None` without a driver, where any other call of cudarc's would panic.
pub fn driver() -> Option<Driver> {
    // SAFETY: loading NVIDIA's driver has no precondition.
    if !unsafe { sys::is_culib_present() } {
        return None;
    }
    let mut version = 0;
    // SAFETY: `version` is a valid output.
    unsafe { sys::cuDriverGetVersion(&mut version) };
    let major = version / 1000;
    let minor = version % 1000 / 10;
    let gpus = gpus();
    Some(Driver {
        version: format!("{major}.{minor}"),
        error: gpus.as_ref().err().map(|error| format!("{:?}", error.0)),
        gpus: gpus.unwrap_or_default(),
    })
}

fn gpus() -> Result<Vec<Gpu>, DriverError> {
    result::init()?;
    (0..result::device::get_count()?).map(gpu).collect()
}

fn gpu(ordinal: i32) -> Result<Gpu, DriverError> {
    let device = result::device::get(ordinal)?;
    // SAFETY: the device is one that the driver has just returned.
    let value =
        |attribute| unsafe { result::device::get_attribute(device, attribute) }.unwrap_or(0);
    let has = |attribute| value(attribute) != 0;
    Ok(Gpu {
        ordinal,
        name: result::device::get_name(device)?,
        architecture: format!(
            "sm_{}{}",
            value(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
            value(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        ),
        unified_addressing: has(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING),
        managed_memory: has(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY),
        pageable_memory_access: has(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS),
        concurrent_managed_access: has(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS),
        host_pointer_for_registered_memory: has(
            CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM,
        ),
        uses_host_page_tables: has(
            CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES,
        ),
        read_only_host_register: has(CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED),
        memory_pools: has(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED),
    })
}
