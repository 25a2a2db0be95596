//! An agreement with its provenance, and the calibration that follows from it.

use crate::other_cards::Added;
use crate::{Comparison, View};
use picojoule_types::{
    Agreement, CalibratedReading, Calibration, Format, MeasuringPoint, Origin, Record, Sensor, SourceTotal,
};
use serde::Serialize;
use std::path::PathBuf;

/// A gain that is known less well than this would correct little.
const WIDEST_CALIBRATED_GAIN: f64 = 0.03;

/// What `agree` found, as it is printed and stored.
#[derive(Debug, Serialize)]
pub struct Report {
    /// Of `agreement.json`.
    pub format_version: u32,
    /// Whether the readings came from hardware or from the simulator.
    pub origin: Origin,
    /// The figures and the verdict.
    #[serde(flatten)]
    pub agreement: Agreement,
    /// Who checked which card with what, and when.
    pub record: Record,
    /// The card, if it is known. A calibration needs it.
    pub gpu_uuid: Option<String>,
    /// The figures are of the sum of several cards.
    pub is_of_several_cards: bool,
    /// Nobody said what the meter sees.
    #[serde(skip)]
    pub is_point_assumed: bool,
    /// The card and the rig, or the logs and how they were read.
    pub provenance: Vec<String>,
    /// From a rig: each source's energy, the wall's among them.
    pub sources: Vec<SourceTotal>,
    /// Where the page and the data were written, if anywhere.
    pub folder: Option<PathBuf>,
    /// The calibration file, if one was written.
    pub calibration: Option<PathBuf>,
}

/// `assumed` is the slot's share for a meter on the cables, and the supply's efficiency for one at the wall.
pub fn view(point: MeasuringPoint, assumed: Option<f64>) -> View {
    match (point, assumed, point.what_it_misses()) {
        (MeasuringPoint::Cables, Some(share), _) => View::Assumed {
            board_watts: 1.0 / (1.0 - share),
            assumption: format!(
                "The slot is not metered, and is assumed to carry {:.0} % of any change in load.",
                share * 100.0
            ),
        },
        (MeasuringPoint::Wall, Some(efficiency), _) => View::Assumed {
            board_watts: efficiency,
            assumption: format!(
                "The meter is at the wall, and {:.0} % of any change there is assumed to reach the board.",
                efficiency * 100.0
            ),
        },
        (_, _, Some(missed)) => View::Other { what_it_misses: missed.into() },
        (_, _, None) => View::Board,
    }
}

pub fn sensor_named(name: &str) -> Sensor {
    match name {
        _ if name.contains("instant") => Sensor::NvmlInstant,
        _ if name.contains("average") => Sensor::NvmlAverage,
        _ => Sensor::NvmlUsage,
    }
}

impl Report {
    pub(crate) fn new(origin: Origin, agreement: Agreement, gpu_uuid: Option<String>, provenance: Vec<String>) -> Self {
        Self {
            format_version: Format::Agreement.version(),
            origin,
            agreement,
            is_point_assumed: false,
            record: Record::default(),
            gpu_uuid,
            is_of_several_cards: false,
            provenance,
            sources: Vec::new(),
            folder: None,
            calibration: None,
        }
    }

    /// A gain of several cards belongs to no UUID.
    pub(crate) fn of_cards(mut self, added: Option<Added>) -> Self {
        if let Some(Added { note, is_of_all }) = added {
            self.agreement.notes.insert(0, note);
            self.is_of_several_cards = is_of_all;
            self.gpu_uuid = self.gpu_uuid.filter(|_| !is_of_all);
        }
        self
    }

    /// The calibration that follows from the result, or why none does.
    pub fn to_calibration(&self, comparison: &Comparison) -> Result<Calibration, &'static str> {
        let meter = comparison.meter.as_ref().ok_or("there is no meter")?;
        if self.is_of_several_cards {
            return Err("the gain is that of several cards together");
        }
        if !self.agreement.faults.is_empty() {
            return Err("NVML is at fault in a way that no gain mends");
        }
        let assumption = match &meter.view {
            View::Board => None,
            View::Assumed { assumption, .. } => Some(assumption.clone()),
            View::Other { .. } => {
                return Err("the meter does not see the board, and nothing states how the two relate");
            }
        };
        if comparison.nvml.iter().all(|series| series.is_energy) {
            return Err("a calibration is of a power reading, and the log has only the energy counter");
        }
        let powers = self.agreement.readings.iter().zip(&comparison.nvml).filter(|(_, series)| !series.is_energy);
        let readings = powers.filter_map(|(reading, _)| {
            let gain = reading.gain.clone().ok().filter(|gain| gain.high - gain.value <= WIDEST_CALIBRATED_GAIN)?;
            let offset_w = reading.offset_w.as_ref().ok().map(|offset| offset.value);
            Some(CalibratedReading { sensor: sensor_named(&reading.name), gain, offset_w })
        });
        let readings: Vec<CalibratedReading> = readings.collect();
        if readings.is_empty() {
            return Err("no gain is known to within 0.03");
        }
        if !readings.iter().all(|reading| Calibration::CREDIBLE_GAIN.contains(&reading.gain.value)) {
            return Err(
                "no card's sensor is that far off, so check that the meter's rails are all that feed this card",
            );
        }
        if self.is_point_assumed
            && !readings.iter().all(|reading| Calibration::USUAL_GAIN.contains(&reading.gain.value))
        {
            return Err("no published card has such a gain, so say what the meter sees with --meter-point");
        }
        Ok(Calibration {
            format_version: Format::Calibration.version(),
            origin: self.origin,
            gpu_uuid: self
                .gpu_uuid
                .clone()
                .ok_or("the card's whole UUID is neither in the log nor given as the GPU")?,
            date: Some(self.record.date.clone()),
            driver: self.record.driver.clone(),
            meter: meter.name.clone(),
            meter_uncertainty_percent: meter.uncertainty_percent,
            assumption,
            readings,
        })
    }
}
