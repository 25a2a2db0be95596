//! Real sources on tokio. NVML calls and serial reads block, so each runs on the blocking pool.

use crate::{SensorError, Sensors};
use picojoule_gpu::{NvmlChannel, NvmlTelemetry};
use picojoule_meter::{MeterChannel, Socket};
use picojoule_types::{Clock, MeterConfig, MeterSample, NvmlSample, Readings, SystemClock, details::Details};
use std::time::Duration;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::{task, time};

/// How soon a meter's task notices that it should stop.
const METER_WAIT_S: f64 = 0.05;
/// A stream is read in batches this far apart, which saves most wake-ups and is far from filling a port's buffer.
const BATCH_S: f64 = 0.004;
/// NVML can pause for seconds while another process starts CUDA.
const NVML_SILENCE_LIMIT_S: f64 = 5.0;
/// A call that is stuck in the NVIDIA driver must not keep the program from ending.
const SHUTDOWN_WAIT: Duration = Duration::from_secs(3);

enum Event {
    Nvml(NvmlSample, Details),
    Meter(usize, Vec<MeterSample>),
    Died(usize, SensorError),
}

struct Meter {
    config: MeterConfig,
    socket: Socket,
    is_alive: bool,
}

pub struct LiveSensors {
    events: UnboundedReceiver<Event>,
    sender: UnboundedSender<Event>,
    meters: Vec<Meter>,
    faults: Vec<SensorError>,
    details: Details,
    clock: SystemClock,
    /// When NVML last gave a reading, while it counts as alive.
    nvml_heard_s: Option<f64>,
    is_nvml_lost: bool,
    runtime: Option<Runtime>,
}

impl LiveSensors {
    pub fn start(
        clock: SystemClock,
        telemetry: Option<NvmlTelemetry>,
        nvml_poll: Duration,
        meters: Vec<MeterChannel>,
    ) -> Result<Self, SensorError> {
        let runtime =
            Builder::new_multi_thread().worker_threads(1).enable_time().build().map_err(SensorError::Runtime)?;
        let (sender, events) = unbounded_channel();
        if let Some(telemetry) = telemetry {
            runtime.spawn(poll_nvml(NvmlChannel::new(telemetry), nvml_poll, clock, sender.clone()));
        }
        let known = meters.iter().map(MeterChannel::config);
        let sensors = Self {
            events,
            sender,
            meters: known
                .map(|config| Meter { config: config.clone(), socket: Socket::note(&config.port), is_alive: true })
                .collect(),
            faults: Vec::new(),
            details: Details::default(),
            clock,
            nvml_heard_s: None,
            is_nvml_lost: false,
            runtime: Some(runtime),
        };
        meters.into_iter().enumerate().for_each(|(index, meter)| sensors.listen(index, meter));
        Ok(sensors)
    }

    fn listen(&self, index: usize, meter: MeterChannel) {
        let (sender, clock) = (self.sender.clone(), self.clock);
        if let Some(runtime) = &self.runtime {
            runtime.spawn_blocking(move || read_meter(index, meter, clock, &sender));
        }
    }
}

async fn poll_nvml(
    mut channel: NvmlChannel<NvmlTelemetry>,
    period: Duration,
    clock: SystemClock,
    sender: UnboundedSender<Event>,
) -> Option<()> {
    let mut ticks = time::interval(period);
    ticks.set_missed_tick_behavior(time::MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let sample;
        (sample, channel) = task::spawn_blocking(move || (channel.poll(&clock), channel)).await.ok()?;
        sender.send(Event::Nvml(sample, channel.take_details())).ok()?;
    }
}

fn read_meter(
    index: usize,
    mut meter: MeterChannel,
    clock: SystemClock,
    sender: &UnboundedSender<Event>,
) -> Option<()> {
    while !sender.is_closed() {
        let mut samples = Vec::new();
        let outcome = meter.poll(&clock, METER_WAIT_S, &mut samples);
        if !samples.is_empty() {
            sender.send(Event::Meter(index, samples)).ok()?;
        }
        if let Err(error) = outcome {
            // The port must be free by the time that anybody tries it again.
            drop(meter);
            return sender.send(Event::Died(index, error.into())).ok();
        }
        if meter.has_own_clock() {
            clock.sleep_s(BATCH_S);
        }
    }
    None
}

impl Sensors for LiveSensors {
    fn drain(&mut self) -> Readings {
        let mut nvml = Vec::new();
        let mut meters = vec![Vec::new(); self.meters.len()];
        while let Ok(event) = self.events.try_recv() {
            match event {
                Event::Nvml(sample, details) => {
                    nvml.push(sample);
                    self.details.append(details);
                }
                Event::Meter(index, samples) => meters[index].extend(samples),
                Event::Died(index, error) => {
                    self.meters[index].is_alive = false;
                    self.faults.push(error);
                }
            }
        }
        let heard =
            nvml.iter().rfind(|sample| **sample != NvmlSample { time_s: sample.time_s, ..NvmlSample::default() });
        self.nvml_heard_s = heard.map(|sample| sample.time_s).or(self.nvml_heard_s);
        let lost = self.nvml_heard_s.take_if(|heard_s| self.clock.now_s() - *heard_s > NVML_SILENCE_LIMIT_S);
        self.is_nvml_lost = lost.is_some() || self.is_nvml_lost && self.nvml_heard_s.is_none();
        self.faults.extend(lost.map(|_| SensorError::NvmlLost));
        Readings { nvml, meters: self.meters.iter().map(|meter| meter.config.source()).zip(meters).collect() }
    }

    fn take_details(&mut self) -> Details {
        std::mem::take(&mut self.details)
    }

    fn check(&mut self) -> Result<(), SensorError> {
        self.faults.pop().map_or(Ok(()), Err)
    }

    fn revive(&mut self) -> Result<(), SensorError> {
        self.faults.clear();
        for index in 0..self.meters.len() {
            let Meter { config, socket, is_alive } = &mut self.meters[index];
            if !*is_alive {
                let channel = MeterChannel::connect(config, socket.reopen())?;
                *is_alive = true;
                self.listen(index, channel);
            }
        }
        if self.is_nvml_lost { Err(SensorError::NvmlLost) } else { Ok(()) }
    }
}

impl Drop for LiveSensors {
    fn drop(&mut self) {
        self.events.close();
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_timeout(SHUTDOWN_WAIT);
        }
    }
}
