//! A launch's energy from a profiler's counts of it, at the costs that a prediction uses.

use crate::energy::{HELPER, JOULES_PER_PJ, USUAL_LANE_SHARE};
use crate::l1::SECTOR_BYTES;
use crate::prices::{Cost, Price};
use crate::sass::{INTEGER, Plain, Product};
use crate::total::{Costs, WORK_DOUBT};
use crate::work::multiply_adds;
use crate::{DeviceProfile, Model};
use picojoule_types::MemoryLevel::{Dram, L1, L2, Shared};
use picojoule_types::breakdown::Cause;
use picojoule_types::{WARP_SIZE, published};
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

const LANES: f64 = WARP_SIZE as f64;
/// Without opcodes, an instruction's cost is known to this share of it...
const UNNAMED_DOUBT: f64 = 0.5;
/// ...and without its shape, a product may be half or twice as large.
const SHAPELESS_DOUBT: f64 = 0.75;
const OFF_CHIP: [&str; 2] = ["DRAM", "DRAM awake"];

/// What a profiler counted of one launch. Instructions and requests are warps'. Pairs are of loads and then stores.
#[derive(Clone, Debug, Default)]
pub struct CountedLaunch {
    /// Under the profiler.
    pub time_s: f64,
    /// Likewise.
    pub clock_mhz: Option<f64>,
    /// By opcode of the machine code. It is empty if they were not collected.
    pub opcodes: Vec<(Rc<str>, f64)>,
    /// Of all opcodes.
    pub instructions: f64,
    /// Those of the FP32 and multiplying pipe, of FP64's and of FP16's, for when there are no opcodes.
    pub by_pipe: [f64; 3],
    /// The tensor instructions among them.
    pub products: Vec<Product>,
    /// The share of a warp's lanes that take part, on average.
    pub lanes_share: f64,
    /// Global and local.
    pub l1_requests: f64,
    /// Likewise.
    pub l1_sectors: f64,
    /// To shared memory.
    pub shared_requests: [f64; 2],
    /// With the replays.
    pub shared_wavefronts: [f64; 2],
    /// The wavefronts that bank conflicts add.
    pub shared_replays: [f64; 2],
    /// That the SMs ask of L2.
    pub l2_sectors: [f64; 2],
    /// The requests that those come in.
    pub l2_requests: [f64; 2],
    /// That reach DRAM.
    pub dram_bytes: [f64; 2],
}

/// What a counted launch costs.
#[derive(Default)]
pub struct CounterBill {
    /// They add up to the board's energy while it runs.
    pub causes: Vec<Cause>,
    /// Half of that sum's interval.
    pub doubt_j: f64,
    /// The opcodes that have no row, and what they were taken to cost.
    pub unpriced_j: Vec<(String, f64)>,
}

/// A table's costs, ready for counters.
pub struct CounterPrices<'a> {
    costs: &'a Costs<'a>,
    profile: &'a DeviceProfile,
    /// Finding the nearest row is slow, and an export has thousands of launches.
    known: RefCell<HashMap<&'static str, Price<'a>>>,
}

/// Picojoules by cause.
#[derive(Default)]
struct Work {
    causes_pj: Vec<(&'static str, Cost)>,
    unpriced_j: Vec<(String, f64)>,
}

impl Model<'_> {
    /// `None` without a table.
    pub fn counter_prices(&self) -> Option<CounterPrices<'_>> {
        Some(CounterPrices { costs: self.costs.as_ref()?, profile: self.profile(), known: RefCell::default() })
    }
}

fn doubted(cost: Cost, share: f64) -> Cost {
    Cost { doubt: cost.doubt + share * cost.value, ..cost }
}

impl<'a> CounterPrices<'a> {
    fn price(&self, row: &'static str) -> Price<'a> {
        let level = [("shared", Shared), ("global", L1)].into_iter().find(|(space, _)| row.contains(space));
        *self.known.borrow_mut().entry(row).or_insert_with(|| self.costs.prices.of(row, level.map(|it| it.1)))
    }

    fn add_instructions(&self, launch: &CountedLaunch, work: &mut Work) {
        let lane_share = self.costs.prices.lane_share.unwrap_or(USUAL_LANE_SHARE).clamp(0.0, 1.0);
        let threads = LANES * (1.0 - lane_share * (1.0 - launch.lanes_share));
        for (opcode, warps) in &launch.opcodes {
            let Some(plain) = Plain::of(opcode) else { continue };
            let price = self.price(plain.row);
            let pj = price.pj.times(warps * threads * plain.share());
            // Such an instruction may as well work on data, at its row's whole cost.
            work.causes_pj.push((plain.cause, doubted(pj, if plain.cause == INTEGER { 0.3 } else { 0.0 })));
            if !price.kind.is_covered() {
                work.unpriced_j.push((opcode.to_string(), pj.value * JOULES_PER_PJ));
            }
        }
        if !launch.opcodes.is_empty() {
            return;
        }
        let accesses = launch.l1_requests + launch.shared_requests.iter().sum::<f64>();
        let products: f64 = launch.products.iter().map(|product| product.instructions).sum();
        let others = (launch.instructions - launch.by_pipe.iter().sum::<f64>() - accesses - products).max(0.0);
        let pipes = [("FP32 and multiplies", "fma.rn.f32"), ("FP64", "fma.rn.f64"), ("FP16", "fma.rn.f16x2")];
        for ((cause, row), warps) in pipes.into_iter().zip(launch.by_pipe) {
            work.causes_pj.push((cause, doubted(self.price(row).pj.times(warps * threads), UNNAMED_DOUBT / 2.0)));
        }
        let others_pj = self.price(HELPER).pj.times(others * threads * Plain { cause: INTEGER, row: HELPER }.share());
        work.causes_pj.push(("other instructions", doubted(others_pj, UNNAMED_DOUBT)));
    }

    fn add_products(&self, launch: &CountedLaunch, work: &mut Work) {
        for product in &launch.products {
            let (row, row_size) = product.kind.row();
            let price = self.price(row);
            let size = product.multiply_adds.unwrap_or(product.instructions * row_size);
            // A stand-in of another kind does its own multiply-adds in about the same time and energy.
            let mut pj = match price.row.and_then(|row| multiply_adds(&row.opcode)) {
                Some(own_size) if price.kind.is_covered() => price.pj.times(LANES * size / own_size),
                Some(own_size) if own_size <= 4096.0 => price.pj.times(LANES * size / row_size),
                _ => doubted(Cost { value: published::TENSOR_PJ * size * 2048.0 / row_size, doubt: 0.0 }, 1.0),
            };
            if product.multiply_adds.is_none() {
                pj = doubted(pj, SHAPELESS_DOUBT);
            }
            if !price.kind.is_covered() {
                work.unpriced_j.push((row.into(), pj.value * JOULES_PER_PJ));
            }
            work.causes_pj.push(("tensor", pj));
        }
    }

    fn add_memory(&self, launch: &CountedLaunch, work: &mut Work) {
        let prices = &self.costs.prices;
        let events = &prices.events;
        let l1_requests = events.plain_l1_requests(launch.l1_requests, launch.l1_sectors, 1.0);
        work.causes_pj.push(("L1", self.price("ld.global.b32").pj.times(LANES * l1_requests)));
        for (way, row) in ["ld.shared.b32", "st.shared.b32"].into_iter().enumerate() {
            let is_stored = way == 1;
            let replays = launch.shared_replays[way].min(launch.shared_wavefronts[way]);
            let needed = [launch.shared_requests[way], launch.shared_wavefronts[way] - replays, 0.0];
            for (cause, counts) in [("shared memory", needed), ("bank conflicts", [0.0, 0.0, replays])] {
                let requests = events.plain_shared_requests(is_stored, counts, 1.0);
                work.causes_pj.push((cause, self.price(row).pj.times(LANES * requests)));
            }
            let l2_bytes =
                events.whole_line_bytes(is_stored, launch.l2_sectors[way] * SECTOR_BYTES, launch.l2_requests[way]);
            work.causes_pj.push(("L2", prices.step(L1, L2, is_stored).times(l2_bytes)));
            // A sector that is read alone is fetched alone. One that is written waits in L2 for its neighbour.
            let lone_share = if is_stored {
                0.0
            } else {
                (2.0 - launch.l2_sectors[way] / launch.l2_requests[way].max(1.0)).clamp(0.0, 1.0)
            };
            let dram_bytes =
                events.stream_bytes(is_stored, launch.dram_bytes[way], lone_share * launch.dram_bytes[way]);
            work.causes_pj.push(("DRAM", prices.step(L2, Dram, is_stored).times(dram_bytes)));
        }
    }

    /// At the launch's own clock.
    pub fn bill(&self, launch: &CountedLaunch) -> CounterBill {
        let mut work = Work::default();
        self.add_instructions(launch, &mut work);
        self.add_products(launch, &mut work);
        self.add_memory(launch, &mut work);

        let costs = self.costs;
        let table_mhz = costs.prices.table.clock_mhz.unwrap_or(self.profile.clock_mhz);
        let scale = costs.clocks.scale(launch.clock_mhz.unwrap_or(table_mhz), table_mhz);
        let resting_j =
            Cost::from(costs.floor_w).plus(costs.activity_w().times(self.profile.sm_count.into())).times(launch.time_s);
        let awake_j =
            costs.awake_w(self.profile, launch.dram_bytes.iter().sum::<f64>() / launch.time_s).times(launch.time_s);
        let mut causes = vec![Cause { name: "floor", energy_j: resting_j.value * scale.floor }];
        let mut work_j = Cost::default();
        let mut moved_j = resting_j.value * (scale.floor - 1.0);
        let own_j = work.causes_pj.into_iter().map(|(name, pj)| (name, pj.times(JOULES_PER_PJ)));
        for (name, table_j) in own_j.chain([("DRAM awake", awake_j)]) {
            let cost_j = table_j.times(if OFF_CHIP.contains(&name) { 1.0 } else { scale.cost });
            moved_j += cost_j.value - table_j.value;
            work_j = work_j.plus(cost_j);
            causes.push(Cause { name, energy_j: cost_j.value });
        }
        let doubts_j =
            [work_j.doubt, WORK_DOUBT * work_j.value, resting_j.doubt, moved_j * costs.clocks.doubt(scale.clock_mhz)];

        // The launch ran in this time, so it drew no more than the limit.
        let energy_j: f64 = causes.iter().map(|cause| cause.energy_j).sum();
        let left = (self.profile.power_limit_w * launch.time_s / energy_j).min(1.0);
        causes.iter_mut().for_each(|cause| cause.energy_j *= left);
        CounterBill { causes, doubt_j: doubts_j.into_iter().fold(0.0, f64::hypot) * left, unpriced_j: work.unpriced_j }
    }

    /// What an awake card draws with nothing to do, at the table's clock.
    pub fn floor_w(&self) -> f64 {
        self.costs.floor_w.value
    }
}
