//! Texture objects. Like all that the worker makes, they last until it exits.

use cudarc::driver::DriverError;
use cudarc::driver::sys::{self, CUDA_RESOURCE_DESC, CUDA_TEXTURE_DESC, CUarray_format, CUdeviceptr, CUresourcetype};
use picojoule_types::Texture;
use std::collections::HashMap;

type Resource = sys::CUDA_RESOURCE_DESC_st__bindgen_ty_1;
type Reserved = sys::CUDA_RESOURCE_DESC_st__bindgen_ty_1__bindgen_ty_5;
type Linear = sys::CUDA_RESOURCE_DESC_st__bindgen_ty_1__bindgen_ty_3;
type Pitched = sys::CUDA_RESOURCE_DESC_st__bindgen_ty_1__bindgen_ty_4;

const CHANNELS: u32 = 4;

/// The current context's texture objects, by the memory that they read and how.
#[derive(Default)]
pub struct Textures(HashMap<(CUdeviceptr, Texture), sys::CUtexObject>);

impl Textures {
    /// The handle that a kernel takes. The object is made when it is first asked for.
    pub fn handle(&mut self, start: CUdeviceptr, texture: Texture) -> Result<u64, DriverError> {
        if let Some(&known) = self.0.get(&(start, texture)) {
            return Ok(known);
        }
        let mut handle = 0;
        // SAFETY: both descriptions outlive the call, and the driver checks what they say.
        let outcome = unsafe {
            sys::cuTexObjectCreate(&raw mut handle, &resource(start, texture), &sampling(texture), std::ptr::null())
        };
        outcome.result()?;
        self.0.insert((start, texture), handle);
        Ok(handle)
    }
}

fn resource(start: CUdeviceptr, texture: Texture) -> CUDA_RESOURCE_DESC {
    let mut res = Resource { reserved: Reserved { reserved: [0; 32] } };
    let kind = match texture {
        Texture::Words { .. } => {
            res.linear = Linear {
                devPtr: start,
                format: CUarray_format::CU_AD_FORMAT_UNSIGNED_INT32,
                numChannels: CHANNELS,
                sizeInBytes: texture.bytes() as usize,
            };
            CUresourcetype::CU_RESOURCE_TYPE_LINEAR
        }
        Texture::Image { width, height } => {
            res.pitch2D = Pitched {
                devPtr: start,
                format: CUarray_format::CU_AD_FORMAT_UNSIGNED_INT8,
                numChannels: CHANNELS,
                width: width as usize,
                height: height as usize,
                pitchInBytes: CHANNELS as usize * width as usize,
            };
            CUresourcetype::CU_RESOURCE_TYPE_PITCH2D
        }
    };
    CUDA_RESOURCE_DESC { resType: kind, res, flags: 0 }
}

fn sampling(texture: Texture) -> CUDA_TEXTURE_DESC {
    let unfiltered = CUDA_TEXTURE_DESC {
        addressMode: [sys::CUaddress_mode::CU_TR_ADDRESS_MODE_CLAMP; 3],
        filterMode: sys::CUfilter_mode::CU_TR_FILTER_MODE_POINT,
        flags: sys::CU_TRSF_READ_AS_INTEGER,
        maxAnisotropy: 0,
        mipmapFilterMode: sys::CUfilter_mode::CU_TR_FILTER_MODE_POINT,
        mipmapLevelBias: 0.0,
        minMipmapLevelClamp: 0.0,
        maxMipmapLevelClamp: 0.0,
        borderColor: [0.0; 4],
        reserved: [0; 12],
    };
    match texture {
        Texture::Words { .. } => unfiltered,
        Texture::Image { .. } => {
            CUDA_TEXTURE_DESC { filterMode: sys::CUfilter_mode::CU_TR_FILTER_MODE_LINEAR, flags: 0, ..unfiltered }
        }
    }
}
