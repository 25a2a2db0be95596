//! Rig files: which GPU, which meters, or which simulated card.

use crate::BenchError;
use picojoule_sim::{Air, Parameters};
use picojoule_tabular::{TYPED_FILE_BYTES, read_text};
use picojoule_types::{Format, GpuChoice, GpuList, MeasuringPoint, MeterConfig, Rig};
use serde::Deserialize;
use std::{collections::HashSet, path::Path, path::PathBuf, sync::Arc};

/// By the name that stands for each in place of a file.
const SIMULATED_RIGS: [(&str, &str); 5] = [
    ("sim", include_str!("../rigs/sim.toml")),
    ("sim:box", concat!(include_str!("../rigs/sim-h100.toml"), include_str!("../rigs/box.part"))),
    ("sim:h100", include_str!("../rigs/sim-h100.toml")),
    ("sim:h200", include_str!("../rigs/sim-h200.toml")),
    ("sim:rtx-3090", include_str!("../rigs/sim-rtx-3090.toml")),
];
/// In a file's name, it stands for each card's index.
const EACH_GPU: &str = "{gpu}";
/// Polling faster is reported to draw spurious errors from some drivers.
const USUAL_NVML_POLL_MS: u32 = 50;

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

/// `all`, or choices between commas. `None` for the choice of one GPU.
pub fn parse_gpu_list(text: &str) -> Result<Option<GpuList>, String> {
    if text.eq_ignore_ascii_case("all") {
        return Ok(Some(GpuList::All));
    }
    if !text.contains(',') {
        return Ok(None);
    }
    let choices = text.trim_end_matches(',').split(',').map(|each| parse_gpu_choice(each.trim()));
    Ok(Some(GpuList::Listed(choices.collect::<Result<_, _>>()?)))
}

/// The file of one card, if the name has `{gpu}` in it.
pub fn file_of_card(path: &Path, index: u32) -> Option<PathBuf> {
    let name = path.to_str().filter(|name| name.contains(EACH_GPU))?;
    Some(name.replace(EACH_GPU, &index.to_string()).into())
}

/// A rig as its file describes it.
#[derive(Clone, Debug)]
pub struct RigSpec {
    /// The GPU and the meters.
    pub rig: Rig,
    /// The file's text, for the run's provenance.
    pub text: Option<String>,
    /// The file sets `nvml_poll_ms` itself, so no job may poll faster.
    pub states_poll: bool,
    /// The file says itself which card it is of.
    states_gpu: bool,
    pub(crate) simulation: Option<Parameters>,
    /// What a simulated card shares with those that run beside it.
    pub(crate) air: Option<Arc<Air>>,
}

impl RigSpec {
    /// Reads `choice`, which is a file, `sim` or `sim:NAME`. Without one: the first GPU, and NVML alone. `gpu` overrides the file's.
    pub fn load(choice: Option<&Path>, gpu: Option<GpuChoice>) -> Result<Self, BenchError> {
        if let (Some(path), Some(GpuChoice::Index(index))) = (choice, &gpu)
            && let Some(own) = file_of_card(path, *index)
        {
            let mut spec = Self::load(Some(&own), None)?;
            if !spec.states_gpu && !spec.is_one_simulated_card() {
                spec.rig.gpu = GpuChoice::Index(*index);
            }
            return Ok(spec);
        }
        let mut spec = match choice {
            None => Self { text: None, ..Self::parse("name = 'NVML alone'", "the default rig")? },
            Some(path) if path == Path::new("sim") || path.to_string_lossy().starts_with("sim:") && !path.exists() => {
                Self::built_in(&path.to_string_lossy())?
            }
            Some(path) => match read_text(path, TYPED_FILE_BYTES) {
                Ok(text) => Self::parse(&text, &path.display().to_string())?,
                Err(error) => return Err(BenchError::UnreadableRig { path: path.into(), problem: error.to_string() }),
            },
        };
        spec.rig.gpu = gpu.unwrap_or(spec.rig.gpu);
        Ok(spec)
    }

    fn built_in(name: &str) -> Result<Self, BenchError> {
        match SIMULATED_RIGS.iter().find(|(own, _)| *own == name) {
            Some((_, text)) => Self::parse(text, name),
            None => {
                let known = SIMULATED_RIGS.map(|(own, _)| own).join(", ");
                Err(BenchError::NoSuchSimulatedRig { name: name.into(), known })
            }
        }
    }

    /// The same rig with these meters as well.
    pub fn with_meters(mut self, meters: &[MeterConfig]) -> Result<Self, BenchError> {
        self.rig.meters.extend_from_slice(meters);
        check_ports(&self.rig).map_err(|problem| BenchError::BadRig { file: self.rig.name.clone(), problem })?;
        Ok(self)
    }

    /// Reads a rig file's text. `file` names it in errors, and names the rig if the text does not.
    pub fn parse(text: &str, file: &str) -> Result<Self, BenchError> {
        let fault = |problem: String| BenchError::BadRig { file: file.to_owned(), problem };
        let syntax = |error: toml::de::Error| fault(error.to_string().trim_end().to_owned());
        let keys: toml::Table = toml::from_str(text).map_err(syntax)?;
        if keys.is_empty() {
            return Err(fault("it sets nothing; without a rig file, the first GPU is used with NVML alone".into()));
        }
        if let Some(found) = keys.get("format_version").and_then(toml::Value::as_integer) {
            let checked = Format::Rig.check(found.unsigned_abs());
            checked.map_err(|newer| BenchError::NewerRig { file: file.to_owned(), newer })?;
        }
        let parsed: RigFile = toml::from_str(text).map_err(syntax)?;
        let states_gpu = parsed.gpu.is_some();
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
        if let Some(parameters) = &parsed.simulation {
            parameters.check().map_err(|error| fault(error.to_string()))?;
        }
        Ok(Self {
            rig,
            states_poll: parsed.nvml_poll_ms.is_some(),
            states_gpu,
            simulation: parsed.simulation,
            air: None,
            text: Some(text.to_owned()),
        })
    }

    /// Other programs, such as a profiler, can reach its GPU through NVIDIA's driver.
    pub fn has_driver(&self) -> bool {
        self.simulation.is_none()
    }

    /// Its card is drawn from the seed alone, and belongs to no box.
    pub fn is_one_simulated_card(&self) -> bool {
        self.simulation.as_ref().is_some_and(|parameters| parameters.cards.is_none())
    }

    /// Why the card of a run on `earlier` is not this rig's, as far as the two files tell.
    pub fn other_card_than(&self, earlier: &Self) -> Option<&'static str> {
        let without_mishaps = |all: &Parameters| Parameters { mishaps: Vec::new(), ..all.clone() };
        match (&earlier.simulation, &self.simulation) {
            (Some(then), Some(now)) if without_mishaps(then) != without_mishaps(now) => {
                Some("the rig file simulates another card")
            }
            (Some(_), None) | (None, Some(_)) => Some("one of the two rigs is simulated, so the card differs"),
            _ => None,
        }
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
    for meter in &rig.meters {
        if !ports.insert(&meter.port) {
            return Err(format!("two meters have the port {}", meter.port));
        }
    }
    Ok(())
}
