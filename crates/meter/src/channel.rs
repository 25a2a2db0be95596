//! A meter's readings, turned into samples on the host's clock.

use crate::device_clock::DeviceClock;
use crate::overheard::Overheard;
use crate::{Driver, Link, MeterError, MeterFault, Reading};
use picojoule_types::{Clock, MeterConfig, MeterSample, RailPowers, Source};

/// A fast meter's readings are averaged over this long: well inside any window of NVML's.
const BIN_S: f64 = 0.01;
/// A reading stands for the time since the one before, unless it is this much later than its turn.
const LONGEST_SPAN_S: f64 = 0.1;
const SILENCE_LIMIT_S: f64 = 3.0;
const SETTLING_S: f64 = 0.5;

/// A connected meter. Dropping it leaves the meter as it was found.
pub struct MeterChannel {
    config: MeterConfig,
    source: Source,
    interval_s: f64,
    link: Overheard,
    driver: Box<dyn Driver>,
    device_clock: DeviceClock,
    /// Empty between polls. Kept for its capacity.
    readings: Vec<Reading>,
    last_heard_s: Option<f64>,
    last_reading_s: f64,
    /// The sample that is being averaged.
    bin: Option<Bin>,
}

/// Readings that are being averaged, each weighted by the time that it stands for.
#[derive(Default)]
struct Bin {
    time_s: f64,
    span_s: f64,
    frames: u32,
    power_w: f64,
    rails_w: [f64; RailPowers::MOST_RAILS],
    rail_count: usize,
}

impl Bin {
    fn add(&mut self, reading: &Reading, time_s: f64, span_s: f64) {
        self.time_s = time_s;
        self.span_s += span_s;
        self.frames += 1;
        if span_s <= 0.0 {
            return;
        }
        self.power_w += (reading.power_w - self.power_w) * span_s / self.span_s;
        let weight = span_s / self.span_s;
        self.rail_count = reading.rails_w.iter().count();
        for (mean_w, watts) in self.rails_w.iter_mut().zip(reading.rails_w.iter()) {
            *mean_w += (watts - *mean_w) * weight;
        }
    }

    fn into_sample(self) -> MeterSample {
        let Self { time_s, span_s, frames, power_w, rails_w, rail_count } = self;
        let rails_w = RailPowers::new(rails_w.into_iter().take(rail_count));
        MeterSample { time_s, span_s, power_w, frames, rails_w }
    }
}

impl MeterChannel {
    /// Identifies the meter and starts its readings. A `link` that failed to open is reported as this meter's fault.
    pub fn connect(config: &MeterConfig, link: Result<Box<dyn Link + Send>, MeterError>) -> Result<Self, MeterFault> {
        let failed = |error| MeterFault { name: config.source().name, error };
        let mut link = link.map_err(failed)?;
        Ok(Self {
            config: config.clone(),
            source: config.source(),
            interval_s: crate::interval_s(config),
            driver: crate::connect(config, link.as_mut()).map_err(failed)?,
            link: Overheard::new(link),
            device_clock: DeviceClock::default(),
            readings: Vec::new(),
            last_heard_s: None,
            last_reading_s: f64::MIN,
            bin: None,
        })
    }

    /// The settings that it was connected with.
    pub fn config(&self) -> &MeterConfig {
        &self.config
    }

    /// What its samples are filed under.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// Model and firmware, and settings that affect the readings.
    pub fn identity(&self) -> String {
        self.driver.identity()
    }

    /// Its readings carry their own times, so nothing is lost by fetching them in batches.
    pub fn has_own_clock(&self) -> bool {
        self.device_clock.is_running()
    }

    /// Why there has been no reading of late: a held display, replies that make no sense, or silence.
    pub fn why_no_readings(&self) -> MeterError {
        if self.driver.is_held() {
            return MeterError::Held;
        }
        self.link.last_words().map_or(MeterError::Stalled, MeterError::Undecodable)
    }

    /// Appends the samples that are complete, waiting at most `wait_s` for the meter.
    pub fn poll(&mut self, clock: &dyn Clock, wait_s: f64, out: &mut Vec<MeterSample>) -> Result<(), MeterFault> {
        if let Err(error) = self.read(clock, wait_s, out) {
            self.close_bin(out);
            return Err(MeterFault { name: self.source.name.clone(), error });
        }
        Ok(())
    }

    fn read(&mut self, clock: &dyn Clock, wait_s: f64, out: &mut Vec<MeterSample>) -> Result<(), MeterError> {
        let mut readings = std::mem::take(&mut self.readings);
        self.driver.poll(&mut self.link, clock.now_s(), wait_s, &mut readings)?;
        let now_s = clock.now_s();
        if !readings.is_empty() {
            self.last_heard_s = Some(now_s);
        }
        self.add_batch(&mut readings, now_s, out);
        readings.clear();
        self.readings = readings;

        let silent_s = now_s - *self.last_heard_s.get_or_insert(now_s);
        if silent_s < SETTLING_S {
            // This much may be the rest of a reply that was cut off as the meter fell silent.
            self.link.forget();
        }
        if silent_s > SILENCE_LIMIT_S + 2.0 * self.interval_s.max(self.driver.pace_s(self.interval_s)) {
            return Err(self.why_no_readings());
        }
        Ok(())
    }

    fn add_batch(&mut self, readings: &mut [Reading], now_s: f64, out: &mut Vec<MeterSample>) {
        // The device's time may slip at a gap, so what came before the last one stays on the old line.
        let last_gap = readings.iter().rposition(|reading| reading.follows_gap);
        let (before, after) = readings.split_at_mut(last_gap.unwrap_or(0));
        for reading in before {
            self.add(reading, now_s, out);
        }
        if let Some(device_s) = after.last().and_then(|reading| reading.device_time_s) {
            after[0].follows_gap |= self.device_clock.observe(device_s, now_s, last_gap.is_some());
        }
        for reading in after {
            self.add(reading, now_s, out);
        }
    }

    /// When a reading was taken: never later than it arrived, nor earlier than the one before.
    fn host_time_s(&self, reading: &Reading, now_s: f64) -> f64 {
        let time_s = match reading.device_time_s {
            Some(device_s) => self.device_clock.host_s(device_s).min(now_s),
            None => now_s - reading.age_s,
        };
        time_s.max(self.last_reading_s)
    }

    fn add(&mut self, reading: &Reading, now_s: f64, out: &mut Vec<MeterSample>) {
        let time_s = self.host_time_s(reading, now_s);
        let mut span_s = time_s - self.last_reading_s;
        self.last_reading_s = time_s;
        let pace_s = self.driver.pace_s(self.interval_s);
        if reading.follows_gap || span_s > LONGEST_SPAN_S + 1.5 * pace_s {
            self.close_bin(out);
            span_s = pace_s.min(span_s / 2.0);
        }
        let bin = self.bin.get_or_insert_default();
        bin.add(reading, time_s, span_s);
        if bin.span_s >= BIN_S || reading.device_time_s.is_none() {
            self.close_bin(out);
        }
    }

    fn close_bin(&mut self, out: &mut Vec<MeterSample>) {
        out.extend(self.bin.take().filter(|bin| bin.span_s > 0.0).map(Bin::into_sample));
    }
}

impl Drop for MeterChannel {
    fn drop(&mut self) {
        if let Err(error) = self.driver.stop(&mut self.link) {
            tracing::debug!(%error, meter = self.source.name, "cannot stop the meter");
        }
    }
}
