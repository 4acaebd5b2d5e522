//! The engine: all the limiters of one clock, and everyone who waits on them.

mod adding_keys;
mod adjusting;
mod answering;
mod bottleneck;
mod building;
mod chain;
#[cfg(feature = "std")]
mod checkout;
mod checks;
mod control;
mod deciding;
#[cfg(feature = "json")]
mod definitions;
mod events;
mod fast_chain;
mod fast_path;
mod feedback;
mod former_costs;
mod idle;
mod lease_table;
mod leases;
mod outside;
mod overrides;
mod partitions;
mod plans;
mod presets;
mod queue;
mod reclaiming;
mod reporting;
mod route;
mod settling;
mod shared;
mod statistics;
mod zones;

use alloc::{boxed::Box, collections::VecDeque, vec::Vec};

pub use building::{Member, MemberKind};
pub(crate) use chain::Chain;
use chain::Limits;
pub use deciding::Mode;
pub use events::{Event, EventKind, Notice};
pub use fast_path::FastAnswer;
pub use feedback::Sample;
pub use lease_table::LeaseTable;
pub use leases::{Acquired, Lease, Ticket};
pub use outside::{Reply, Step};
pub use overrides::Override;
use partitions::Supply;
use queue::Waiter;
use reclaiming::Reclaimer;
pub(crate) use route::Part;
pub use settling::Share;
use shared::{Batch, Link};
pub use shared::{CallResult, StoreAct, StoreCall};
pub use statistics::{Statistics, Totals};

use crate::answer::Answer;
use crate::calendar::Zones;
use crate::collections::{Lines, Slab};
use crate::error::{Result, error};
pub(crate) use crate::ids::{LimiterId, MemberId, TicketId};
use crate::keys::Seed;
use crate::limit::Demand;
use crate::units::{MAX_TIME, NEVER, Nanos};

/// Holds limiters that share a clock, and so can be chained.
///
/// It does no I/O. Each call takes the time, in nanoseconds since the Unix epoch on a clock that
/// should not step back. To serve waiters, a host sleeps until [`next_deadline`](Self::next_deadline)
/// and then calls [`poll`](Self::poll); any call but a read can bring that deadline forward.
pub struct Engine {
    chains: Slab<Chain>,
    pub(crate) limits: Limits,
    waiters: Slab<Waiter>,
    /// Waiters by the time at which to look at them again.
    timers: Lines,
    /// Waiters to look at now, by rank.
    woken: Lines,
    /// No waiter needs a look before this.
    quiet_until: Nanos,
    /// Tickets that have their answer, or a step for their host, and have not been polled.
    announced: VecDeque<TicketId>,
    notices: VecDeque<Notice>,
    /// What the host has worked out for the call in hand.
    supplies: Vec<Supply>,
    events: VecDeque<Event>,
    samples: VecDeque<Sample>,
    links: Slab<Link>,
    store_calls: VecDeque<StoreCall>,
    batches: Slab<Batch>,
    /// Batches by the time at which they end.
    batch_timers: Lines,
    reclaimer: Reclaimer,
    pub(crate) seed: Seed,
    pub(crate) zones: Zones,
    serial: u64,
    /// The demands and the answer of the request in hand, kept to save allocating them.
    demands: Vec<Demand>,
    answer: Answer,
    /// For the next waiter's answer.
    spare_answer: Option<Box<Answer>>,
}

impl Default for Engine {
    fn default() -> Self {
        Self::new()
    }
}

impl Engine {
    /// An engine with no limiters.
    pub fn new() -> Self {
        Self {
            chains: Slab::default(),
            limits: Slab::default(),
            waiters: Slab::default(),
            timers: Lines::default(),
            woken: Lines::default(),
            quiet_until: NEVER,
            announced: VecDeque::new(),
            notices: VecDeque::new(),
            supplies: Vec::new(),
            events: VecDeque::new(),
            samples: VecDeque::new(),
            links: Slab::default(),
            store_calls: VecDeque::new(),
            batches: Slab::default(),
            batch_timers: Lines::default(),
            reclaimer: Reclaimer::default(),
            seed: Seed::new(0),
            zones: Zones::default(),
            serial: 0,
            demands: Vec::new(),
            answer: Answer::default(),
            spare_answer: None,
        }
    }

    /// Sets the secret for hashing keys. Give it a random number before the first key that outsiders
    /// can choose. It never affects a decision.
    pub fn seed(&mut self, seed: u64) {
        self.seed = Seed::new(seed);
    }

    fn limiter_id(&self, chain: u32) -> LimiterId {
        LimiterId(self.chains.handle(chain))
    }

    fn member_id(&self, limit: u32) -> MemberId {
        MemberId(self.limits.handle(limit))
    }

    /// The same as [`held_time`](Self::held_time), for the limits of one request.
    fn time_for(&self, demands: &[Demand], now: Nanos) -> Nanos {
        demands.iter().fold(now.min(MAX_TIME), |now, demand| now.max(self.limits[demand.limit].latest))
    }

    pub(crate) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    #[inline(never)]
    pub(crate) fn chain_of(&self, limiter: LimiterId) -> Result<&Chain> {
        open(&self.chains, limiter)
    }

    /// The time as a limiter's limits see it: never before what any of them has seen.
    #[inline(never)]
    pub(crate) fn held_time(&self, chain: &Chain, now: Nanos) -> Nanos {
        chain.limits.iter().fold(now.min(MAX_TIME), |now, &limit| now.max(self.limits[limit].latest))
    }
}

#[inline]
fn open(chains: &Slab<Chain>, limiter: LimiterId) -> Result<&Chain> {
    chains.get(limiter.0).ok_or_else(|| error!(Closed, "the limiter is closed"))
}
