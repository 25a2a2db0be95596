//! Texture objects, of the kinds that the testbed can sample.

use crate::cuda::{put, with_context};
use crate::protocol::{Request, ask, code::INVALID_VALUE};
use picojoule_types::Texture;
use std::ffi::c_void;

// The kinds of resource, and the formats of a channel.
const LINEAR: u32 = 2;
const PITCHED: u32 = 3;
const UNSIGNED_8: u32 = 1;
const UNSIGNED_32: u32 = 3;

const CLAMP: u32 = 1;
const POINT_FILTER: u32 = 0;
const LINEAR_FILTER: u32 = 1;
const READ_AS_INTEGER: u32 = 1;

const START_ALIGNMENT_BYTES: u64 = 512;
const PITCH_ALIGNMENT_BYTES: usize = 32;

/// The start of a `CUDA_RESOURCE_DESC` of linear or pitched memory.
#[repr(C)]
pub struct Resource {
    kind: u32,
    start: u64,
    format: u32,
    channels: u32,
    /// The bytes of linear memory; or the width, the height and the pitch.
    sizes: [usize; 3],
}

/// The start of a `CUDA_TEXTURE_DESC`.
#[repr(C)]
pub struct Sampling {
    address_modes: [u32; 3],
    filter: u32,
    flags: u32,
}

fn described(resource: &Resource, sampling: &Sampling) -> Option<Texture> {
    if resource.channels != 4 || !resource.start.is_multiple_of(START_ALIGNMENT_BYTES) {
        return None;
    }
    match (resource.kind, resource.format, sampling.filter, sampling.flags) {
        (LINEAR, UNSIGNED_32, POINT_FILTER, READ_AS_INTEGER) => {
            Some(Texture::Words { texels: u32::try_from(resource.sizes[0] / 16).ok()? })
        }
        (PITCHED, UNSIGNED_8, LINEAR_FILTER, 0) if sampling.address_modes[..2] == [CLAMP; 2] => {
            let [width, height, pitch_bytes] = resource.sizes;
            if pitch_bytes / 4 != width || !pitch_bytes.is_multiple_of(PITCH_ALIGNMENT_BYTES) {
                return None;
            }
            Some(Texture::Image { width: width.try_into().ok()?, height: height.try_into().ok()? })
        }
        _ => None,
    }
}

/// Refuses any texture that picojoule has no use for, and any view of one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuTexObjectCreate(
    handle: *mut u64,
    resource: *const Resource,
    sampling: *const Sampling,
    view: *const c_void,
) -> u32 {
    with_context(|_, gpu| {
        let resource = unsafe { resource.as_ref() }.ok_or(INVALID_VALUE)?;
        let sampling = unsafe { sampling.as_ref() }.ok_or(INVALID_VALUE)?;
        let texture = described(resource, sampling).filter(|_| view.is_null()).ok_or(INVALID_VALUE)?;
        let made = ask(gpu, Request::Texture { address: resource.start, texture })?;
        unsafe { put(handle, made) }
    })
}
