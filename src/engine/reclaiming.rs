//! Giving memory back when it is short. A limit's own requests sweep only that limit, so one that was flooded and is
//! now idle would keep the memory from all the others.

use super::Engine;
use crate::collections::memory;
use crate::units::{MAX_TIME, Nanos};

/// The most that one call frees, in rows. That is about what it takes to end a shortage.
const MOST_FREED: u32 = 1 << 15;
/// What a partition counts as, in rows.
const PARTITION_ROWS: u32 = 64;
/// How many rows a table is shortened by between two sweeps.
const SHRINK_ROWS: u32 = 64;

/// Freeing a key was paid for by adding it. A look that frees nothing is not, so those are rationed: a few for each
/// call, and more as time passes, since that is what makes keys fresh.
const LOOKS_PER_CALL: u32 = 4;
const NANOS_PER_LOOK: Nanos = 1 << 15;
const MOST_LOOKS: Nanos = 1 << 15;
/// A table of more keys than this is searched over several turns, so that the others get theirs.
const KEYS_PER_TURN: u32 = 4096;

#[derive(Default)]
pub(super) struct Reclaimer {
    /// The limit whose turn is next.
    next: u32,
    last_at: Nanos,
    /// Whether the last call stopped with more to free. The next then goes on, though the shortage may be over.
    is_unfinished: bool,
}

impl Engine {
    /// If memory is short, forgets some of the fresh keys and partitions of all limiters. Requests do this themselves.
    /// A host whose own memory is short calls it first, so that it can free its part of those partitions.
    #[doc(hidden)]
    pub fn reclaim(&mut self, now: Nanos) {
        if self.should_reclaim() {
            self.reclaim_some(now.min(MAX_TIME));
        }
    }

    #[inline]
    pub(super) fn should_reclaim(&self) -> bool {
        // A call that is repeated with supplies must find the partitions that it found before.
        (self.reclaimer.is_unfinished || memory::is_short()) && self.supplies.is_empty()
    }

    /// Gives the limits their turns, for one round at most.
    #[cold]
    #[inline(never)]
    pub(super) fn reclaim_some(&mut self, now: Nanos) {
        let elapsed = now.saturating_sub(core::mem::replace(&mut self.reclaimer.last_at, now));
        let (mut looks, mut freed) = (LOOKS_PER_CALL + (elapsed / NANOS_PER_LOOK).min(MOST_LOOKS) as u32, 0);
        for _ in 0..self.limits.len() {
            let next = self.limits.next_index(self.reclaimer.next).or_else(|| self.limits.next_index(0));
            let Some(index) = next.filter(|_| looks > 0) else { break };
            // In a circle of tables, one may be kept only by a partition that it drops.
            self.limits[index].users += 1;
            let mut turn = looks.min(1 + self.limits[index].keys.len().min(KEYS_PER_TURN) / 2);
            while turn > 0 && freed < MOST_FREED {
                match self.reclaim_from(index, now) {
                    0 => (turn, looks) = (turn - 1, looks - 1),
                    rows => freed += rows,
                }
            }
            self.let_go(index);
            self.reclaimer.next = index + u32::from(freed < MOST_FREED);
            if freed >= MOST_FREED {
                break;
            }
        }
        self.reclaimer.is_unfinished = freed >= MOST_FREED;
    }

    /// Shortens and sweeps one table a little. Returns how many rows that was worth.
    fn reclaim_from(&mut self, index: u32, now: Nanos) -> u32 {
        let limit = &mut self.limits[index];
        let (now, keys) = (now.max(limit.latest), limit.keys.len());
        let rows = (0..SHRINK_ROWS).take_while(|_| limit.shrink(now)).count() as u32;
        self.sweep(index, now);
        let limit = &mut self.limits[index];
        let dropped = keys - limit.keys.len();
        let freed = rows.max(dropped * if limit.is_table() { PARTITION_ROWS } else { 1 });
        if freed > 0 {
            // A key that comes back must not go back before the time at which it was found fresh.
            limit.latest = now;
        }
        freed
    }
}

/// Only a wasm build runs short of memory, so these call for the work themselves.
#[cfg(test)]
mod tests {
    use alloc::{format, string::String, vec::Vec};

    use super::*;
    use crate::keys::ABSENT;
    use crate::{Key, Kind, LimiterId, Need, Options, Request};

    const SECOND: Nanos = 1_000_000_000;

    fn keyed(engine: &mut Engine, kind: Kind) -> (LimiterId, u32) {
        let options = Options::new().with("limit", 100).with("per", "100s").with("by", "user");
        let limiter = engine.create(kind, options).unwrap();
        (limiter, engine.chains[limiter.0.index].home())
    }

    /// Short and long ones.
    fn key(n: u32) -> String {
        format!("{n:k<width$}", width = n as usize % 30)
    }

    fn spend(engine: &mut Engine, limiter: LimiterId, n: u32, cost: u64, now: Nanos) -> u64 {
        let mut lease = engine.attempt(limiter, &Request::new().key(&key(n)).cost(cost), now).unwrap();
        let remaining = lease.reading().remaining;
        lease.abandon(engine, now);
        remaining
    }

    fn reclaim_all(engine: &mut Engine, now: Nanos) {
        engine.reclaim_some(now);
        while engine.reclaimer.is_unfinished {
            engine.reclaim(now);
        }
    }

    #[test]
    fn a_drained_table_shrinks_around_its_live_keys_and_grows_again() {
        let mut engine = Engine::new();
        let (limiter, limit) = keyed(&mut engine, Kind::TokenBucket);
        let cost = |n: u32| if n.is_multiple_of(500) { 20 + u64::from(n / 500 % 70) } else { 1 };
        (0..50_000).for_each(|n| _ = spend(&mut engine, limiter, n, cost(n), 0));

        engine.reclaim_some(10 * SECOND);
        assert!(engine.limits[limit].keys.len() > 50_000 - MOST_FREED - 100, "one call does a bounded part");
        reclaim_all(&mut engine, 10 * SECOND);
        let keys = &engine.limits[limit].keys;
        assert_eq!((keys.len(), keys.span()), (100, 1124));

        for n in 0..50_000 {
            assert_eq!(
                spend(&mut engine, limiter, n, 1, 10 * SECOND),
                99 - cost(n).saturating_sub(10),
                "{n}"
            );
        }
        assert_eq!(engine.limits[limit].keys.span(), 50_000);
    }

    #[test]
    fn a_paused_key_keeps_its_row_until_the_pause_ends() {
        let mut engine = Engine::new();
        let (limiter, limit) = keyed(&mut engine, Kind::SlidingLog);
        (0..5_000).for_each(|n| _ = spend(&mut engine, limiter, n, 1, 0));
        engine.pause(limiter, 500 * SECOND, Key::One(&key(4_000)), 0).unwrap();

        reclaim_all(&mut engine, 200 * SECOND);
        let keys = &engine.limits[limit].keys;
        assert_eq!((keys.len(), keys.span(), keys.find(&key(4_000))), (1, 4_001, 4_000));
        reclaim_all(&mut engine, 600 * SECOND);
        let keys = &engine.limits[limit].keys;
        assert_eq!((keys.span(), keys.find(&key(4_000))), (1024, ABSENT));
    }

    #[test]
    fn the_fresh_partitions_of_an_idle_table_are_dropped() {
        let mut engine = Engine::new();
        let tenants = engine.partitioned(Options::new()).unwrap();
        for n in 0..2_000 {
            let stopped = engine.attempt(tenants, &Request::new().key(&key(n)), 0).unwrap_err();
            let Some(Need::Partition { table, key }) = stopped.need() else { unreachable!() };
            let options = Options::new().with("limit", 100).with("per", "100s");
            let built = engine.create(Kind::TokenBucket, options).unwrap();
            engine.supply_partition(*table, key, built).unwrap();
            engine.close(built, 0);
            spend(&mut engine, tenants, n, if n.is_multiple_of(800) { 50 } else { 1 }, 0);
            engine.clear_supplies();
        }
        reclaim_all(&mut engine, 10 * SECOND);
        let kept = (0..2_000).filter(|&n| engine.partition(tenants, &key(n)).unwrap().is_some());
        assert_eq!(kept.collect::<Vec<_>>(), [0, 800, 1_600]);
        assert_eq!(engine.limits.len(), 4);
    }

    #[test]
    fn a_call_looks_at_few_live_keys_unless_time_has_passed() {
        let mut engine = Engine::new();
        let (limiter, limit) = keyed(&mut engine, Kind::TokenBucket);
        // Its first 2,000 keys stay live, and a sweep starts among the first few.
        (0..4_000).for_each(|n| _ = spend(&mut engine, limiter, n, if n < 2_000 { 50 } else { 1 }, 0));
        engine.limits[limit].sweeper = Default::default();
        engine.reclaimer.last_at = 10 * SECOND;
        (0..100).for_each(|_| engine.reclaim_some(10 * SECOND));
        assert_eq!(engine.limits[limit].keys.len(), 4_000);
        engine.reclaim_some(11 * SECOND);
        assert_eq!(engine.limits[limit].keys.len(), 2_000);
    }
}
