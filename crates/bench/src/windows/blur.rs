//! How far a source's slowness may put a window's energy off.

use picojoule_types::Window;

/// A step at an edge is misplaced by up to this share of the source's memory.
const EDGE_SHARE: f64 = 1.0 / 3.0;
/// If readings are snapshots of an erratic load, twice their sum's standard deviation is this many times the root of
/// the summed squares of their changes.
const SNAPSHOT_FACTOR: f64 = 1.2;

/// The readings from the last one before an edge until the source has forgotten that edge.
#[derive(Clone, Copy, Default)]
struct Edge {
    lowest_w: f64,
    highest_w: f64,
}

impl Edge {
    fn add(&mut self, since_s: f64, watts: f64, memory_s: f64) {
        if since_s <= 0.0 {
            *self = Self { lowest_w: watts, highest_w: watts };
        } else if since_s <= memory_s {
            self.lowest_w = self.lowest_w.min(watts);
            self.highest_w = self.highest_w.max(watts);
        }
    }

    fn step_w(self) -> f64 {
        self.highest_w - self.lowest_w
    }
}

/// Follows one source's readings, at the times at which they were taken.
#[derive(Clone)]
pub struct Blur {
    memory_s: f64,
    /// The time between readings that each see only a part of it. Zero for a source that sees all the time.
    snapshot_s: f64,
    last_w: Option<f64>,
    start: Edge,
    end: Edge,
    squared_changes_w2: f64,
    /// When the last reading was taken.
    pub read_s: f64,
    /// When it last had a new value.
    pub changed_s: f64,
}

impl Blur {
    pub fn new(memory_s: f64, snapshot_s: f64) -> Self {
        Self {
            memory_s,
            snapshot_s,
            last_w: None,
            start: Edge::default(),
            end: Edge::default(),
            squared_changes_w2: 0.0,
            read_s: f64::MIN,
            changed_s: f64::MIN,
        }
    }

    pub fn add(&mut self, time_s: f64, watts: f64, window: Window) {
        self.start.add(time_s - window.start_s, watts, self.memory_s);
        self.end.add(time_s - window.end_s, watts, self.memory_s);
        let change_w = watts - self.last_w.unwrap_or(watts);
        if window.start_s + self.memory_s < time_s && time_s <= window.end_s {
            self.squared_changes_w2 += change_w.powi(2);
        }
        if change_w != 0.0 {
            self.changed_s = time_s;
        }
        self.last_w = Some(watts);
        self.read_s = time_s;
    }

    /// Whether it has every reading that the window's end can be in.
    pub fn has_passed(&self, window: Window) -> bool {
        self.read_s > window.end_s + self.memory_s
    }

    pub fn half_width_j(&self) -> f64 {
        let edges_j = (self.start.step_w() + self.end.step_w()) * EDGE_SHARE * self.memory_s;
        edges_j + SNAPSHOT_FACTOR * self.snapshot_s * self.squared_changes_w2.sqrt()
    }
}
