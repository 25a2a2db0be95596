//! The power and temperature of a card's memory. nvml-wrapper cannot ask for a scope, so this call is made raw.

use nvml_wrapper::Device;
use nvml_wrapper::sys_exports::field_id::{NVML_FI_DEV_MEMORY_TEMP, NVML_FI_DEV_POWER_AVERAGE};
use nvml_wrapper_sys::bindings::{self as sys, nvmlFieldValue_t};

const MEMORY_SCOPE: u32 = 2;

fn value(field: &nvmlFieldValue_t) -> Result<f64, u32> {
    if field.nvmlReturn != sys::nvmlReturn_enum_NVML_SUCCESS {
        return Err(field.nvmlReturn);
    }
    // SAFETY: every member is a plain number, and `valueType` says which one the driver wrote.
    unsafe {
        match field.valueType {
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_DOUBLE => Ok(field.value.dVal),
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_INT => Ok(field.value.uiVal.into()),
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_SIGNED_INT => Ok(field.value.siVal.into()),
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_SIGNED_LONG_LONG => Ok(field.value.sllVal as f64),
            _ => Ok(field.value.ullVal as f64),
        }
    }
}

/// Milliwatts and degrees, or NVML's error code for each.
pub fn read(device: &Device) -> [Result<f64, u32>; 2] {
    let Ok(get_fields) = device.nvml().lib().nvmlDeviceGetFieldValues.as_ref() else {
        return [Err(sys::nvmlReturn_enum_NVML_ERROR_FUNCTION_NOT_FOUND); 2];
    };
    // SAFETY: a field is numbers only, so all zeros is a valid one.
    let mut fields: [nvmlFieldValue_t; 2] = unsafe { std::mem::zeroed() };
    fields[0].fieldId = NVML_FI_DEV_POWER_AVERAGE;
    fields[0].scopeId = MEMORY_SCOPE;
    fields[1].fieldId = NVML_FI_DEV_MEMORY_TEMP;
    // SAFETY: the handle lives as long as `device`, and the array has as many fields as the call is told.
    match unsafe { get_fields(device.handle(), 2, fields.as_mut_ptr()) } {
        sys::nvmlReturn_enum_NVML_SUCCESS => fields.each_ref().map(value),
        code => [Err(code); 2],
    }
}
