//! Rig files. `docs/rigs.md` describes every field.

use crate::{Error, text_file::read_text};
use picojoule_sim::Parameters;
use picojoule_types::{GpuChoice, MeasuringPoint, MeterConfig, Rig};
use serde::Deserialize;
use std::{collections::HashSet, path::Path};

const SIMULATED_RIG: &str = include_str!("../rigs/sim.toml");
const RIG_FORMAT_VERSION: u32 = 1;
/// Polling faster is reported to draw spurious errors from some drivers.
const USUAL_NVML_POLL_MS: u32 = 50;

#[derive(Deserialize)]
struct Versioned {
    format_version: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RigFile {
    #[serde(rename = "format_version")]
    _format_version: Option<u32>,
    name: Option<String>,
    gpu: Option<GpuField>,
    nvml_poll_ms: Option<u32>,
    #[serde(default, deserialize_with = "picojoule_meter::deserialize_meters")]
    meter: Vec<MeterConfig>,
    simulation: Option<Parameters>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`gpu` must be an index, such as 0, or a UUID in quotes")]
enum GpuField {
    Index(u32),
    Text(String),
}

/// An index, or a UUID or the start of one, with or without its `GPU-`.
pub fn parse_gpu_choice(text: &str) -> Result<GpuChoice, String> {
    if let Some(index) = text.parse().ok().filter(|_| text.len() <= 3) {
        return Ok(GpuChoice::Index(index));
    }
    let digits = text.strip_prefix("GPU-").or(text.strip_prefix("gpu-")).unwrap_or(text);
    if digits.len() >= 4 && digits.chars().all(|c| c.is_ascii_hexdigit() || c == '-') {
        return Ok(GpuChoice::Uuid(format!("GPU-{digits}")));
    }
    Err(format!("`{text}` is neither a GPU's index nor its UUID, as `nvidia-smi -L` prints it"))
}

/// `None` for a rig that sees the whole board, or has no meter.
pub fn what_the_meters_miss(rig: &Rig) -> Option<&'static str> {
    let first = rig.dc_meters().chain(&rig.meters).next().filter(|_| !rig.meters_cover_board())?;
    missed_at(first.point)
}

pub fn missed_at(point: MeasuringPoint) -> Option<&'static str> {
    match point {
        MeasuringPoint::Board => None,
        MeasuringPoint::Cables => Some(
            "A meter on the cables sees only part of the board: it misses the slot, which feeds published cards 1 to \
             30 % of their power, and more watts under load than at rest.",
        ),
        MeasuringPoint::Slot => {
            Some("A meter on the slot sees only part of the board: it misses the cables, which carry most of the load.")
        }
        MeasuringPoint::Wall => Some(
            "A wall meter sees the whole machine through its power supply, whose losses move with the load, so its \
             watts are not the board's.",
        ),
    }
}

#[derive(Clone, Debug)]
pub struct RigSpec {
    pub rig: Rig,
    pub simulation: Option<Parameters>,
    /// The file's text, for the run's provenance.
    pub text: Option<String>,
}

impl RigSpec {
    /// `choice` is `sim` or a file. Without one: the first GPU, and NVML alone.
    pub fn load(choice: Option<&Path>, gpu: Option<GpuChoice>) -> Result<Self, Error> {
        let mut spec = match choice {
            None => Self { text: None, ..Self::parse("name = 'NVML alone'", "the default rig")? },
            Some(path) if path == Path::new("sim") => Self::parse(SIMULATED_RIG, "sim")?,
            Some(path) => Self::parse(&read_text(path)?, &path.display().to_string())?,
        };
        spec.rig.gpu = gpu.unwrap_or(spec.rig.gpu);
        Ok(spec)
    }

    /// The same rig with these meters as well.
    pub fn with_meters(mut self, meters: &[MeterConfig]) -> Result<Self, Error> {
        self.rig.meters.extend_from_slice(meters);
        check_ports(&self.rig).map_err(|problem| Error::Rig { file: self.rig.name.clone(), problem })?;
        Ok(self)
    }

    pub fn parse(text: &str, file: &str) -> Result<Self, Error> {
        let fault = |problem: String| Error::Rig { file: file.to_owned(), problem };
        let syntax = |error: toml::de::Error| fault(error.to_string().trim_end().to_owned());
        let Versioned { format_version } = toml::from_str(text).map_err(syntax)?;
        if let Some(found) = format_version.filter(|&found| found != RIG_FORMAT_VERSION) {
            return Err(fault(format!("it has format version {found}, and this picojoule reads {RIG_FORMAT_VERSION}")));
        }
        if toml::from_str::<toml::Table>(text).map_err(syntax)?.is_empty() {
            return Err(fault("it sets nothing; leave `--rig` out to use the first GPU with NVML alone".into()));
        }
        let parsed: RigFile = toml::from_str(text).map_err(syntax)?;
        let rig = Rig {
            name: parsed.name.unwrap_or_else(|| file.to_owned()),
            gpu: match parsed.gpu {
                None => GpuChoice::default(),
                Some(GpuField::Index(index)) => GpuChoice::Index(index),
                Some(GpuField::Text(text)) => parse_gpu_choice(&text).map_err(fault)?,
            },
            nvml_poll_ms: parsed.nvml_poll_ms.unwrap_or(USUAL_NVML_POLL_MS),
            meters: parsed.meter,
        };
        check(&rig).map_err(fault)?;
        parsed.simulation.as_ref().map_or(Ok(()), Parameters::check).map_err(|error| fault(error.to_string()))?;
        Ok(Self { rig, simulation: parsed.simulation, text: Some(text.to_owned()) })
    }
}

fn check(rig: &Rig) -> Result<(), String> {
    if !(5..=200).contains(&rig.nvml_poll_ms) {
        return Err(format!("nvml_poll_ms is {}; it must be 5 to 200", rig.nvml_poll_ms));
    }
    for meter in &rig.meters {
        let fault = |problem: &dyn std::fmt::Display| format!("the meter on {}: {problem}", meter.port);
        picojoule_meter::check(meter).map_err(|error| fault(&error))?;
        if meter.point == MeasuringPoint::Board && rig.dc_meters().count() > 1 {
            return Err(fault(&"it sees the whole board, so adding another DC meter to it would count power twice"));
        }
    }
    check_ports(rig)
}

fn check_ports(rig: &Rig) -> Result<(), String> {
    let mut ports = HashSet::new();
    let twice = rig.meters.iter().find(|meter| !ports.insert(&meter.port));
    twice.map_or(Ok(()), |meter| Err(format!("two meters have the port {}", meter.port)))
}
