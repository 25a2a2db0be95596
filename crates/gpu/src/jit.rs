//! The driver's own compiler, asked for its machine code so that it can be audited before it is loaded.

use crate::GpuError;
use crate::cuda::describe;
use cudarc::driver::DriverError;
use cudarc::driver::sys::{self, CUjit_option};
use std::ffi::{CStr, c_void};

const LOG_BYTES: usize = 64 * 1024;

/// Where the compiler writes its complaints, and the options that say so.
pub struct ErrorLog {
    text: Vec<u8>,
    pub options: [CUjit_option; 2],
    pub values: [*mut c_void; 2],
}

impl ErrorLog {
    pub fn new() -> Self {
        let mut text = vec![0_u8; LOG_BYTES + 1];
        let options = [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let values = [text.as_mut_ptr().cast(), std::ptr::without_provenance_mut(LOG_BYTES)];
        Self { text, options, values }
    }

    pub fn refusal(&self, error: DriverError) -> GpuError {
        let log = CStr::from_bytes_until_nul(&self.text).unwrap_or_default().to_string_lossy();
        GpuError::Load { cause: describe(error), log: log.trim().to_owned() }
    }
}

/// The cubin for the current context's GPU. Only the linker hands out what the compiler made.
pub fn compile(ptx: &str) -> Result<Vec<u8>, GpuError> {
    let mut log = ErrorLog::new();
    let mut linker = std::ptr::null_mut();
    // SAFETY: the log is as large as its option says, and outlives the linker.
    let created =
        unsafe { sys::cuLinkCreate_v2(2, log.options.as_mut_ptr(), log.values.as_mut_ptr(), &raw mut linker) };
    created.result().map_err(|error| log.refusal(error))?;
    let cubin = link(linker, ptx);
    // SAFETY: the linker was created above, and its output has been copied.
    unsafe { sys::cuLinkDestroy(linker) };
    cubin.map_err(|error| log.refusal(error))
}

fn link(linker: sys::CUlinkState, ptx: &str) -> Result<Vec<u8>, DriverError> {
    let mut text = [ptx.as_bytes(), b"\0"].concat();
    let mut start = std::ptr::null_mut();
    let mut bytes = 0;
    // SAFETY: the text ends in NUL and outlives the calls. The output is `bytes` long, and lives as long as the linker.
    unsafe {
        sys::cuLinkAddData_v2(
            linker,
            sys::CUjitInputType::CU_JIT_INPUT_PTX,
            text.as_mut_ptr().cast(),
            text.len(),
            c"module.ptx".as_ptr(),
            0,
            std::ptr::null_mut(),
            std::ptr::null_mut(),
        )
        .result()?;
        sys::cuLinkComplete(linker, &raw mut start, &raw mut bytes).result()?;
        Ok(std::slice::from_raw_parts(start.cast::<u8>(), bytes).to_vec())
    }
}
