//! Writes results through a C caller's pointers.

use std::ffi::c_char;

/// The caller gave nowhere to write to. Each library turns this into its own code.
pub struct NoRoom;

pub unsafe fn put<T>(out: *mut T, value: T) -> Result<(), NoRoom> {
    if out.is_null() {
        return Err(NoRoom);
    }
    unsafe { out.write(value) };
    Ok(())
}

/// Copies as much of `text` as fits, and a NUL.
pub unsafe fn put_text(out: *mut c_char, capacity: usize, text: &str) -> Result<(), NoRoom> {
    if out.is_null() || capacity == 0 {
        return Err(NoRoom);
    }
    let length = text.len().min(capacity - 1);
    unsafe { out.copy_from_nonoverlapping(text.as_ptr().cast(), length) };
    unsafe { put(out.add(length), 0) }
}
