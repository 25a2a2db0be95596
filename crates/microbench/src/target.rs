//! The header of a module, for architectures that are known and for those that are not yet.

use picojoule_types::{Arch, release};

/// The oldest PTX version that can name each target. From Hopper on, that is for its own features.
const TARGETS: [(u32, &str); 13] = [
    (70, "7.8"),
    (75, "7.8"),
    (80, "7.8"),
    (86, "7.8"),
    (87, "7.8"),
    (89, "7.8"),
    (90, "8.0"),
    (100, "8.6"),
    (101, "8.6"),
    (103, "8.8"),
    (110, "9.0"),
    (120, "8.7"),
    (121, "8.8"),
];
const OLDEST_VERSION: &str = "7.8";
/// The version that brought targets for a whole family, such as `sm_100f`.
const FAMILY_VERSION: &str = "8.8";
/// Every architecture from this one on has features of its own, which the suffix `a` turns on.
const FIRST_WITH_OWN_FEATURES: u32 = 90;

/// What to assemble for on a device, so as to reach all that it can do.
pub fn richest(device: Arch) -> Arch {
    if device.number >= FIRST_WITH_OWN_FEATURES { Arch { suffix: Some('a'), ..device } } else { device }
}

/// A stand-alone module of `kernels`, in the oldest PTX version that will do. PTX for an older target assembles for
/// every later one, so an architecture that is not in the list gets the nearest below it.
pub fn module_text<'a>(arch: Arch, least_version: &str, kernels: impl IntoIterator<Item = &'a str>) -> String {
    let nearest = TARGETS.into_iter().rfind(|(number, _)| *number <= arch.number);
    let (number, version) = nearest.unwrap_or((arch.number, OLDEST_VERSION));
    let target = if number == arch.number { arch } else { Arch::new(number) };
    // CUDA 11.8 knows Hopper, but not its own features.
    let version = if target == Arch::new(FIRST_WITH_OWN_FEATURES) { OLDEST_VERSION } else { version };
    let family_version = if target.suffix == Some('f') { FAMILY_VERSION } else { version };
    let version = [version, family_version, least_version].into_iter().max_by_key(|each| release(each));
    with_header(target, version.unwrap_or(OLDEST_VERSION), kernels)
}

/// A module of `kernels` that names exactly this target and version.
pub fn with_header<'a>(target: Arch, version: &str, kernels: impl IntoIterator<Item = &'a str>) -> String {
    let mut text = format!(".version {version}\n.target {target}\n.address_size 64\n");
    for kernel in kernels {
        text.push('\n');
        text += kernel;
    }
    text
}
