//! The header of a module, for architectures that are known and for those that are not yet.

use picojoule_types::Arch;

/// The oldest PTX version for each target that brings instructions which a recipe may need.
const TARGETS: [(u32, &str); 8] =
    [(70, "8.0"), (75, "8.0"), (80, "8.0"), (86, "8.0"), (89, "8.0"), (90, "8.0"), (100, "8.6"), (120, "8.7")];
/// The one target whose own features have recipes.
const HOPPER: Arch = Arch { number: 90, suffix: Some('a') };

/// What to assemble for on a device, so as to reach all that it can do.
pub fn richest(device: Arch) -> Arch {
    if device.number == HOPPER.number { HOPPER } else { device }
}

fn release(version: &str) -> Vec<u32> {
    version.split('.').filter_map(|part| part.parse().ok()).collect()
}

/// A stand-alone module of `kernels`. PTX for an older target assembles for every later one, so an architecture
/// that is not in the list gets the nearest below it.
pub fn module_text<'a>(arch: Arch, least_version: &str, kernels: impl IntoIterator<Item = &'a str>) -> String {
    let nearest = TARGETS.into_iter().rfind(|(number, _)| *number <= arch.number);
    let (number, version) = nearest.unwrap_or((arch.number, "8.0"));
    let target = if arch == HOPPER { HOPPER } else { Arch::new(number) };
    let version = std::cmp::max_by_key(version, least_version, |each| release(each));
    let mut text = format!(".version {version}\n.target {target}\n.address_size 64\n");
    for kernel in kernels {
        text.push('\n');
        text += kernel;
    }
    text
}
