//! The driver's linker, for one piece of PTX at a time.

use crate::cuda::{JitOptions, put, text_at, with_context};
use crate::protocol::{Request, ask, code::INVALID_VALUE};
use std::ffi::{c_char, c_void};

const INPUT_PTX: u32 = 1;

/// What a linker's handle points to.
pub struct Linker {
    options: JitOptions,
    cubin: Option<Vec<u8>>,
}

/// The options must outlive the linker, as the real one asks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLinkCreate_v2(
    count: u32,
    keys: *const u32,
    values: *const *mut c_void,
    linker: *mut *mut Linker,
) -> u32 {
    let options = JitOptions { count: count as usize, keys, values };
    with_context(|_, _| unsafe { put(linker, Box::into_raw(Box::new(Linker { options, cubin: None }))) })
}

/// Compiles at once, as the real one does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLinkAddData_v2(
    linker: *mut Linker,
    kind: u32,
    text: *const c_char,
    _bytes: usize,
    _name: *const c_char,
    _option_count: u32,
    _options: *const u32,
    _values: *const *mut c_void,
) -> u32 {
    with_context(|_, gpu| {
        let linker = unsafe { linker.as_mut() }.filter(|_| kind == INPUT_PTX).ok_or(INVALID_VALUE)?;
        let compiled = ask(gpu, Request::Compile(unsafe { text_at(text) }));
        linker.cubin = Some(compiled.inspect_err(|refusal| unsafe { linker.options.write_error_log(&refusal.log) })?);
        Ok(())
    })
}

/// The cubin stays the linker's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLinkComplete(linker: *mut Linker, start: *mut *const u8, bytes: *mut usize) -> u32 {
    with_context(|_, _| {
        let cubin = unsafe { linker.as_ref() }.and_then(|linker| linker.cubin.as_ref()).ok_or(INVALID_VALUE)?;
        unsafe { put(start, cubin.as_ptr()) }?;
        unsafe { put(bytes, cubin.len()) }
    })
}

/// Frees its cubin too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLinkDestroy(linker: *mut Linker) -> u32 {
    with_context(|_, _| {
        drop(unsafe { Box::from_raw(linker) });
        Ok(())
    })
}
