//! Chooses among the definitions of a name. It takes none of our locks and allocates nothing.

use super::objects::{self, Object};
use crate::base::arch::Caller;

/// Libraries of which one process can hold several versions.
/// Python packages bring their own libgomp, under names such as `libgomp-a34b3233.so.1`.
const VERSIONED: [&str; 3] = ["libomptarget.so", "libcudart.so", "libgomp"];
/// Other libraries that are no interposers, wherever they come in the load order.
const UNVERSIONED: [&str; 3] = ["libcuda.so", "libomp.so", "libiomp5.so"];

/// The first fitting definition after this library, or else the first before it.
pub fn definition(caller: Caller, name: &str) -> Option<u64> {
    let mut is_after_us = false;
    let mut earlier = None;
    let later = objects::find(|object| {
        if object.is_ours() {
            is_after_us = true;
            return None;
        }
        let address = object.tables().symbol(name.as_bytes())?;
        let soname = object.tables().soname().unwrap_or_default();
        let fits = match family_of(soname, &VERSIONED) {
            Some(family) => is_wanted_version(caller, family, soname),
            // Any other earlier definition is an interposer that called us.
            None => is_after_us || family_of(soname, &UNVERSIONED).is_some(),
        };
        if fits && !is_after_us {
            earlier.get_or_insert(address);
        }
        (fits && is_after_us).then_some(address)
    });
    later.or(earlier)
}

/// Whether any object but this library defines a name.
pub fn is_defined_elsewhere(name: &[u8]) -> bool {
    let defines = |object: &Object| !object.is_ours() && object.tables().symbol(name).is_some();
    objects::find(|object| defines(object).then_some(true)).is_some()
}

fn family_of(soname: &[u8], families: &[&'static str]) -> Option<&'static str> {
    let mut families = families.iter().copied();
    families.find(|family| soname.starts_with(family.as_bytes()))
}

/// The executable's choice of library binds everyone; otherwise the caller's own does.
fn is_wanted_version(caller: Caller, family: &str, soname: &[u8]) -> bool {
    let verdict = objects::find(|object| {
        if !object.is_executable() && !object.span().contains(caller.address()) {
            return None;
        }
        let mut needed = object.tables().needed();
        let wanted = needed.find(|name| name.starts_with(family.as_bytes()))?;
        Some(wanted == soname)
    });
    verdict.unwrap_or(true)
}
