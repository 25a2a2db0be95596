//! Instructions as the machine runs them, with every name resolved.

use crate::semantics::matrix::{Product, Role, Scaling};
use crate::semantics::{Alu, Type};

/// A destination that is thrown away.
pub const SINK: u32 = u32::MAX;

/// A state space of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    Generic,
    Global,
    Shared,
    /// Also the parameters of calls.
    Local,
    Const,
    /// The kernel's parameters.
    Param,
}

impl Space {
    /// The room that each space but global memory has among the generic addresses.
    pub const WINDOW_BYTES: u64 = 1 << 27;

    /// Where its addresses lie among the generic ones. All fit 32 bits, for old modules.
    pub fn window(self) -> u64 {
        match self {
            Self::Generic | Self::Global => 0,
            Self::Shared => 0xE000_0000,
            Self::Local => 0xE800_0000,
            Self::Const => 0xF000_0000,
            Self::Param => 0xF800_0000,
        }
    }

    /// The space that a generic address lies in.
    pub fn of_generic(address: u64) -> Self {
        let windows = [Self::Shared, Self::Local, Self::Const, Self::Param];
        windows
            .into_iter()
            .find(|space| address.wrapping_sub(space.window()) < Self::WINDOW_BYTES)
            .unwrap_or(Self::Global)
    }

    /// The space that an opcode's modifier names, if it names one.
    pub fn named(modifier: &str) -> Option<Self> {
        Some(match modifier {
            "global" => Self::Global,
            "shared" | "shared::cta" => Self::Shared,
            "local" | "param::func" => Self::Local,
            "const" => Self::Const,
            "param" | "param::entry" => Self::Param,
            _ => return None,
        })
    }
}

/// A special register. The numbers are axes: 0 for x.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Special {
    Tid(usize),
    Ntid(usize),
    Ctaid(usize),
    Nctaid(usize),
    LaneId,
    /// The lanes that stand in this relation to a thread's own.
    LaneMask(crate::semantics::Relation),
    DynamicSharedBytes,
    /// Unknown to a count. To an emulation, the warp instructions so far.
    Clock,
    /// An SM's number or the like, which only a real run has.
    Unpredictable,
}

/// Where an operand's value comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Register(u32),
    Not(u32),
    Constant(u64),
    /// An address in this call's part of local memory.
    Frame(u64),
    /// An address in the shared memory that the launch adds.
    DynamicShared(u64),
    Special(Special),
}

/// `[base+offset]` in some space.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub space: Space,
    pub base: Source,
    pub offset: i64,
}

/// Where a call's argument or result is kept.
#[derive(Clone, Copy, Debug)]
pub enum Slot {
    Value(Source),
    /// So many registers in a row, of so many bytes each.
    Vector {
        first: u32,
        lanes: u32,
        bytes: u64,
    },
    Memory {
        offset: u64,
        bytes: u64,
    },
}

/// What a call calls. An external function has no body in the module.
#[derive(Clone, Debug)]
pub enum Callee {
    /// By its index in the module.
    Function(usize),
    Pointer(Source),
    External(String),
}

/// How an atomic makes the new value from the old.
#[derive(Clone, Copy, Debug)]
pub enum Atomic {
    Alu(Alu),
    Increment,
    Decrement,
    Exchange,
    CompareAndSwap,
}

/// How the predicates of several threads are combined.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Vote {
    All,
    Any,
    Uniform,
    Ballot,
    Count,
}

/// An instruction in which a warp's lanes take part together.
#[derive(Clone, Copy, Debug)]
pub enum Collective {
    ShuffleUp,
    ShuffleDown,
    ShuffleButterfly,
    ShuffleIndex,
    Vote(Vote),
    Match {
        needs_all: bool,
        ty: Type,
    },
    Reduce(Alu),
    ActiveMask,
    Elect,
    /// `bar.warp.sync`
    Meet,
}

/// What is done to an `mbarrier`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BarrierAction {
    Init,
    /// Its source, if it has one, is the bytes to expect.
    Arrive,
    Test,
    Invalidate,
}

/// The types that a `tcgen05.mma` can multiply. Its instruction descriptor picks among them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProductKind {
    F16,
    Tf32,
    I8,
    /// Each element takes a byte's room.
    F8F6F4,
    /// Two elements to a byte.
    F4,
}

/// What is done to a block's tensor memory. An address there is a lane in its upper half and a column in its lower.
#[derive(Clone, Copy, Debug)]
pub enum TensorAction {
    /// Leaves the address at this place. Its source is the columns.
    Allocate(Address),
    /// Its sources are the address and the columns.
    Release,
    /// A load or a store of one column for each register. Each thread has a lane, unless the warp is split:
    /// then its upper half has the lanes of the lower, so many columns on.
    Move { place: Address, split: Option<u64> },
    /// From the rows that its source describes. Fewer than 128 are repeated.
    Copy { place: Address, rows: u64, row_bytes: u64 },
    /// Its sources are the descriptors of A, of B and of the instruction, and whether to add to the sums.
    /// With block scaling, it has the places of A's and B's factors, and the blocks in a row.
    Product { sums: Address, kind: ProductKind, factors: Option<([Address; 2], usize)> },
}

/// What only an emulation computes. To a count, these are [`Kind::Foreign`].
#[derive(Clone, Copy, Debug)]
pub enum Emulated {
    /// Its sources are A, B and C, of which A and B have this many registers.
    /// With block scaling, it has the registers of A's and B's factors.
    Mma(Product, [usize; 2], Option<(Scaling, [Source; 2])>),
    /// Its sources are A or its descriptor, B's descriptor, whether to add D, and the signs of A and B.
    Wgmma(Product, usize),
    /// `wmma.load` and `wmma.store`. The last source is the stride.
    Fragment {
        product: Product,
        role: Role,
        address: Address,
        is_by_rows: bool,
    },
    Transpose,
    Mbarrier(Address, BarrierAction),
    /// Done at once. Its source is the bytes.
    BulkCopy {
        to: Address,
        from: Address,
        barrier: Option<Address>,
    },
    /// `tex`, from the texture with this handle. Its sources are one integer coordinate, or two in floating point.
    Texture(Source),
    /// Done at once.
    TensorMemory(TensorAction),
}

/// What an [`Op`] does.
#[derive(Clone, Debug)]
pub enum Kind {
    Alu(Alu),
    /// Each source to its destination.
    Moves,
    /// Joins its sources, or splits its one source, in parts of this many bits.
    Pack(u32),
    Unpack(u32),
    IsSpace(Space),
    Load(Address, Type),
    Store(Address, Type),
    Atomic(Address, Type, Atomic),
    /// `cp.async`, which is done at once. A source may cut the bytes that are read.
    Copy {
        to: Address,
        from: Address,
        bytes: u64,
    },
    /// `ldmatrix` and `stmatrix`.
    Matrix {
        address: Address,
        is_load: bool,
        is_transposed: bool,
    },
    Collective(Collective),
    /// Its sources are the barrier's number, its thread count or 0, and the predicate of a reduction.
    Barrier {
        waits: bool,
        reduction: Option<Vote>,
    },
    /// To the target that its source picks, or to the only one. Threads that do not jump go to `next`.
    Branch {
        targets: Vec<usize>,
        next: usize,
    },
    Exit,
    Call {
        callee: Callee,
        arguments: Vec<Slot>,
        results: Vec<Slot>,
    },
    Trap,
    Nothing,
    /// Counted, but not computed: its results are unknown.
    Foreign {
        touches_memory: bool,
        emulated: Option<Box<Emulated>>,
    },
    /// Not in the text: joins blocks that were moved apart.
    Jump(usize),
    /// Not in the text: where a loop's threads gather before its next trip.
    Latch(usize),
}

/// One step of a routine. Registers are named by their numbers in it.
#[derive(Clone, Debug)]
pub struct Op {
    pub kind: Kind,
    pub guard: Option<Source>,
    pub destinations: Vec<u32>,
    pub sources: Vec<Source>,
    /// Its instruction's number among all of the module's.
    pub site: usize,
    /// The innermost loop that holds it.
    pub within: Option<usize>,
}
