//! Finds others' work on the card.

use picojoule_gpu::NvmlTelemetry;
use picojoule_sim::{MishapKind, Parameters};
use std::fs;

/// The id that a simulated card gives its other process.
const SIMULATED_PID: u32 = 1;

/// Why power that is not ours may be in the readings.
#[derive(Clone, Debug, thiserror::Error, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Sharing {
    /// As in some containers.
    #[error("NVML does not list the GPU's processes here, so other users would go unnoticed")]
    UnlistedProcesses,
    /// The card is one of several slices.
    #[error("the GPU is split by MIG, and its power readings include every other slice")]
    Partitioned,
    /// These processes had the card before us.
    #[error("{} other process(es) on the GPU, with ids {:?}", .0.len(), .0)]
    SharedGpu(Vec<u32>),
}

impl Sharing {
    /// Ask before our worker opens the GPU: in a container, its id differs from the one that NVML reports.
    pub(crate) fn of(nvml: &NvmlTelemetry) -> Option<Self> {
        if nvml.is_partitioned() {
            return Some(Self::Partitioned);
        }
        match nvml.processes() {
            None => Some(Self::UnlistedProcesses),
            Some(pids) if pids.is_empty() => None,
            Some(pids) => Some(Self::SharedGpu(pids)),
        }
    }

    /// The same for a program that may have the card open itself.
    pub(crate) fn beside_us(nvml: &NvmlTelemetry) -> Option<Self> {
        let all = Self::of(nvml);
        let Some(Self::SharedGpu(listed)) = all else { return all };
        let mut pids: Vec<u32> = listed.iter().copied().filter(|&pid| !is_ours(pid)).collect();
        // In a container, NVML lists us under the host's id.
        let is_only_us = listed.len() == 1 && pids.iter().any(|&pid| parent_of(pid).is_none()) && has_cuda_context();
        if is_only_us {
            pids.clear();
        }
        if pids.is_empty() { None } else { Some(Self::SharedGpu(pids)) }
    }

    /// What a simulated card has from the start.
    pub(crate) fn simulated(parameters: &Parameters) -> Option<Self> {
        let has = |kind| parameters.mishaps.iter().any(|mishap| mishap.kind == kind && mishap.at_s == 0.0);
        if has(MishapKind::Partitioned) {
            return Some(Self::Partitioned);
        }
        if has(MishapKind::OtherProcess) { Some(Self::SharedGpu(vec![SIMULATED_PID])) } else { None }
    }

    /// The processes on the card that we did not start. A container hides whose they are, and then none is named.
    pub(crate) fn strangers(nvml: &NvmlTelemetry) -> Option<Self> {
        let mut pids = nvml.processes()?;
        pids.retain(|&pid| parent_of(pid).is_some() && !is_ours(pid));
        if pids.is_empty() { None } else { Some(Self::SharedGpu(pids)) }
    }
}

/// Whether a process is one that we started, or in a container may be.
pub(crate) fn may_be_ours(pid: u32) -> bool {
    parent_of(pid).is_none() || is_ours(pid)
}

/// Whether this process has. Reading NVML alone does not map that device.
fn has_cuda_context() -> bool {
    fs::read_to_string("/proc/self/maps").is_ok_and(|maps| maps.contains("/dev/nvidia-uvm"))
}

fn parent_of(pid: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
}

pub(crate) fn is_ours(pid: u32) -> bool {
    std::iter::successors(Some(pid), |&pid| parent_of(pid)).any(|ancestor| ancestor == std::process::id())
}
