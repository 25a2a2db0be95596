//! Real sources on tokio. NVML calls and serial reads block, so each runs on the blocking pool.

use crate::{SensorError, Sensors};
use picojoule_gpu::{CounterReading, CounterRequests, NvmlChannel, NvmlTelemetry};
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

/// What the sources' tasks send. A meter is named by its place in the rig.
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

/// A rig's real sensors, read in the background until this is dropped.
pub struct LiveSensors {
    events: UnboundedReceiver<Event>,
    sender: UnboundedSender<Event>,
    meters: Vec<Meter>,
    faults: Vec<SensorError>,
    details: Details,
    counter: CounterRequests,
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
        let mut counter = CounterRequests::default();
        if let Some(telemetry) = telemetry {
            let channel = NvmlChannel::new(telemetry);
            counter = channel.counter.clone();
            runtime.spawn(poll_nvml(channel, nvml_poll, clock, sender.clone()));
        }
        let mut sensors = Self {
            events,
            sender,
            meters: Vec::new(),
            faults: Vec::new(),
            details: Details::default(),
            counter,
            clock,
            nvml_heard_s: None,
            is_nvml_lost: false,
            runtime: Some(runtime),
        };
        for (index, channel) in meters.into_iter().enumerate() {
            let config = channel.config().clone();
            sensors.meters.push(Meter { socket: Socket::note(&config.port), config, is_alive: true });
            sensors.listen(index, channel);
        }
        Ok(sensors)
    }

    fn listen(&self, index: usize, meter: MeterChannel) {
        let Some(runtime) = &self.runtime else { return };
        let sender = self.sender.clone();
        let clock = self.clock;
        runtime.spawn_blocking(move || read_meter(index, meter, clock, &sender));
    }

    /// Raises one fault when NVML has been silent for too long, and clears it if readings come back.
    fn watch_nvml(&mut self, samples: &[NvmlSample]) {
        let is_blank = |sample: &NvmlSample| *sample == NvmlSample { time_s: sample.time_s, ..NvmlSample::default() };
        if let Some(heard) = samples.iter().rfind(|sample| !is_blank(sample)) {
            self.nvml_heard_s = Some(heard.time_s);
        }
        let Some(heard_s) = self.nvml_heard_s else { return };
        self.is_nvml_lost = self.clock.now_s() - heard_s > NVML_SILENCE_LIMIT_S;
        if self.is_nvml_lost {
            self.nvml_heard_s = None;
            self.faults.push(SensorError::NvmlLost);
        }
    }
}

/// Polls until nobody listens.
async fn poll_nvml(
    mut channel: NvmlChannel<NvmlTelemetry>,
    period: Duration,
    clock: SystemClock,
    sender: UnboundedSender<Event>,
) {
    let mut ticks = time::interval(period);
    ticks.set_missed_tick_behavior(time::MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let Ok((sample, returned)) = task::spawn_blocking(move || (channel.poll(&clock), channel)).await else {
            return;
        };
        channel = returned;
        if sender.send(Event::Nvml(sample, channel.take_details())).is_err() {
            return;
        }
    }
}

/// Reads until the meter dies, or nobody listens. A send fails only in the second case.
fn read_meter(index: usize, mut meter: MeterChannel, clock: SystemClock, sender: &UnboundedSender<Event>) {
    while !sender.is_closed() {
        let mut samples = Vec::new();
        let outcome = meter.poll(&clock, METER_WAIT_S, &mut samples);
        if !samples.is_empty() {
            let _ = sender.send(Event::Meter(index, samples));
        }
        if let Err(error) = outcome {
            // The port must be free by the time that anybody tries it again.
            drop(meter);
            let _ = sender.send(Event::Died(index, error.into()));
            return;
        }
        if meter.has_own_clock() {
            clock.sleep_s(BATCH_S);
        }
    }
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
        self.watch_nvml(&nvml);
        Readings { nvml, meters: self.meters.iter().map(|meter| meter.config.source()).zip(meters).collect() }
    }

    fn read_counter(&mut self, when: CounterReading) {
        self.counter.ask(when);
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
                let channel = MeterChannel::connect(config, socket.reopen(config))?;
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
