//! What can go wrong with a GPU, its driver or NVML.

use serde::{Deserialize, Serialize};

/// A GPU cannot be found, opened, read or run. It is serialisable, because most of these arise in the worker process.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::AsRefStr, Serialize, Deserialize)]
#[strum(serialize_all = "kebab-case", prefix = "gpu-")]
#[allow(missing_docs, reason = "each variant's message says what it is, and what its fields are")]
pub enum GpuError {
    #[error("no NVIDIA driver: libcuda cannot be loaded")]
    NoDriver,
    #[error("the libcuda that was loaded is the toolkit's stub, not the driver")]
    StubLibrary,
    #[error("the NVIDIA kernel module and its libraries have different versions")]
    DriverMismatch,
    #[error("the driver supports CUDA {0}, and 12.0 or later is needed")]
    DriverTooOld(String),
    #[error("the NVIDIA driver sees no GPU")]
    NoGpu,
    #[error("there is no single GPU `{wanted}`; CUDA sees {}", present.join(", "))]
    NoSuchGpu { wanted: String, present: Vec<String> },
    #[error("the driver refused the kernels: {cause}{}{}", if log.is_empty() { "" } else { "\n" }, log)]
    Load { cause: String, log: String },
    #[error("CUDA failed to {action}: {cause}")]
    Cuda { action: String, cause: String },
    #[error("the GPU did not finish {action} within {deadline_s:.0} s")]
    Hung { action: String, deadline_s: f64 },
    #[error("the CUDA worker process failed: {0}")]
    Worker(String),
    #[error("NVML cannot be loaded: libnvidia-ml.so.1 is missing")]
    NoNvml,
    #[error("this user has no right to change the GPU's clocks")]
    NoRightToClocks,
    #[error("this user has no right to change the GPU's power limit")]
    NoRightToLimit,
    #[error("NVML failed to {action}: {cause}")]
    Nvml { action: String, cause: String },
}
