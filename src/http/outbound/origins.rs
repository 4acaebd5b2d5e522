//! Applying a server's pauses and quotas, its *restrictions*, only to the calls that go to that server.
//!
//! While all calls with a key go to one origin, the limiter itself follows that origin's headers. So every caller and
//! process that shares the limiter is held too. Once a second origin is called, the restriction is taken back from the
//! limiter. From then on it goes to the *origin limiter*, which has no limit of its own. Each of its keys, an *origin key*,
//! stands for an origin, a part of the caller's key and a resource.

use alloc::{collections::BTreeMap, format, string::String, vec::Vec};
use core::{hash::Hasher, mem};

use super::RateHeaders;
use super::resources::{CORE, resource_of_path};
use crate::engine::{Engine, LimiterId};
use crate::error::Result;
use crate::keys::Seed;
use crate::options::Options;
use crate::policy::Kind;
use crate::units::{MAX_COUNT, Nanos, SECOND};

/// How long a key is remembered after its last call, if no restriction is in force.
const REMEMBERED: Nanos = 300 * SECOND;
const SEVERAL: u64 = 0;
// What a hash is of.
const ORIGIN: u8 = 1;
const KEY: u8 = 2;
const ORIGIN_KEY: u8 = 3;
const STREAK: u8 = 4;

#[derive(Clone, Copy, Default)]
struct Entry {
    /// Of a key: the one origin that it has called, or [`SEVERAL`].
    origin: Option<u64>,
    /// Of a key: when the pause ends that its origin has put on the limiter.
    paused_until: Nanos,
    /// Of an origin key: how often it has been paused. Of a streak: the secondary limits that have come in a row.
    pauses: u32,
    /// Until when the limiter, or the origin limiter, may be holding calls back.
    told_until: Nanos,
    used_at: Nanos,
}

/// Which origins the calls through one limiter go to. A host keeps one for each limiter.
#[doc(hidden)]
pub struct Origins {
    seed: Seed,
    /// By the hashes of keys, origin keys and streaks.
    entries: BTreeMap<u64, Entry>,
    sweep_at: usize,
}

/// Where a call goes.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub origin: &'a str,
    pub path: &'a str,
    /// The text of each part of its key. With no key, there is one that is empty.
    pub key: &'a [&'a str],
}

/// A restriction that the limiter gives up. The host resumes that part of the key, and pauses the origin key instead.
#[doc(hidden)]
pub struct TakenBack {
    pub part: usize,
    pub origin_key: String,
    pub pause: Nanos,
}

impl Origins {
    /// The origin limiter refills too slowly to be drained, so a sync holds it to the server's figures.
    pub fn build_origin_limiter(engine: &mut Engine) -> Result<LimiterId> {
        let options = Options::new().with("limit", MAX_COUNT).with("per", "36500d").with("by", "origin");
        engine.create(Kind::TokenBucket, options.with("name", "server"))
    }

    pub fn new(seed: u64) -> Self {
        Self { seed: Seed::new(seed), entries: BTreeMap::new(), sweep_at: 0 }
    }

    /// Notes a call that is about to wait.
    pub fn enter(&mut self, call: Destination, now: Nanos) -> Vec<TakenBack> {
        self.sweep(now);
        let (origin, mut taken) = (self.hash(ORIGIN, call.origin), Vec::new());
        for (part, key) in self.hashes_of_key(call).into_iter().enumerate() {
            let (first, entry) = self.note_origin(origin, key, now);
            if first != origin && first != SEVERAL && entry.told_until > now {
                let (pause, until) =
                    (entry.paused_until.saturating_sub(now), mem::take(&mut entry.told_until));
                entry.used_at = until;
                let origin_key = origin_key(first ^ key, CORE);
                self.note_restriction(&origin_key, until, true, now);
                taken.push(TakenBack { part, origin_key, pause });
            }
        }
        taken
    }

    /// Notes a response. Returns the parts of the key under which the limiter is to follow it, and the origin keys
    /// that are to.
    pub fn hear(
        &mut self,
        call: Destination,
        headers: &RateHeaders,
        now: Nanos,
    ) -> (Vec<usize>, Vec<String>) {
        let wait = headers.wait().unwrap_or(0);
        self.note_streak(call, headers, now);
        let lifetimes = headers.quotas.iter().map(|quota| headers.lifetime(quota));
        // A ration may follow a pause.
        let until = now + if wait > 0 { wait + headers.max_pause } else { lifetimes.max().unwrap_or(0) };
        let is_separate = headers.quotas.iter().any(|quota| quota.separate_resource().is_some());
        let pause = if is_separate { headers.retry_after.unwrap_or(0) } else { wait };
        let (origin, mut parts, mut origin_keys) = (self.hash(ORIGIN, call.origin), Vec::new(), Vec::new());
        for (part, key) in self.hashes_of_key(call).into_iter().enumerate() {
            let (first, entry) = self.note_origin(origin, key, now);
            if first == origin {
                entry.paused_until = entry.paused_until.max(now + pause);
                entry.told_until = entry.told_until.max(until);
                parts.push(part);
            } else {
                // It stays with the origin limiter for as long as the restriction lasts.
                entry.used_at = entry.used_at.max(until);
                origin_keys.push(origin_key(origin ^ key, CORE));
            }
            if is_separate && resource_of_path(call.path) != CORE {
                origin_keys.push(origin_key(origin ^ key, resource_of_path(call.path)));
            }
        }
        // Even a response that says nothing may answer a ban's probe.
        origin_keys.retain(|origin_key| until > now || self.restriction_on(origin_key, now).is_some());
        origin_keys.iter().for_each(|origin_key| self.note_restriction(origin_key, until, wait > 0, now));
        (parts, origin_keys)
    }

    /// The call's origin keys that may be held back, and a number that changes whenever one of them is paused.
    pub fn held_keys(&self, call: Destination, now: Nanos) -> (Vec<String>, u32) {
        let (origin, mut origin_keys, mut pauses) = (self.hash(ORIGIN, call.origin), Vec::new(), 0u32);
        let own = Some(resource_of_path(call.path)).filter(|&resource| resource != CORE);
        for key in self.hashes_of_key(call) {
            for resource in own.into_iter().chain([CORE]) {
                let origin_key = origin_key(origin ^ key, resource);
                if let Some(entry) = self.restriction_on(&origin_key, now) {
                    pauses = pauses.wrapping_add(entry.pauses);
                    origin_keys.push(origin_key);
                }
            }
        }
        (origin_keys, pauses)
    }

    /// How many refusals in a row a secondary limit would now make. Those of calls that were in flight together are one.
    pub fn attempt(&self, call: Destination, now: Nanos) -> u32 {
        let streak = self.entries.get(&self.hash_of_streak(call)).filter(|streak| !streak.is_stale(now));
        streak.map_or(1, |streak| streak.pauses + u32::from(streak.told_until <= now))
    }

    fn note_streak(&mut self, call: Destination, headers: &RateHeaders, now: Nanos) {
        let (hash, attempt) = (self.hash_of_streak(call), self.attempt(call, now));
        if headers.is_secondary {
            let streak = self.entry(hash, now);
            (streak.pauses, streak.told_until) = (attempt, now + headers.wait().unwrap_or(0));
            streak.used_at = streak.told_until;
        } else if self.entries.get(&hash).is_some_and(|streak| streak.told_until <= now) {
            self.entries.remove(&hash);
        }
    }

    fn hash_of_streak(&self, call: Destination) -> u64 {
        self.hashes_of_key(call).into_iter().fold(self.hash(STREAK, call.origin), u64::wrapping_add)
    }

    fn hashes_of_key(&self, call: Destination) -> Vec<u64> {
        call.key.iter().map(|part| self.hash(KEY, part)).collect()
    }

    fn restriction_on(&self, origin_key: &str, now: Nanos) -> Option<&Entry> {
        self.entries.get(&self.hash(ORIGIN_KEY, origin_key)).filter(|entry| entry.told_until > now)
    }

    /// Returns the origin that the key had before, which is this one if it had none.
    fn note_origin(&mut self, origin: u64, key: u64, now: Nanos) -> (u64, &mut Entry) {
        let entry = self.entry(key, now);
        let first = entry.origin.unwrap_or(origin);
        entry.origin = Some(if first == origin { first } else { SEVERAL });
        entry.used_at = entry.used_at.max(now);
        (first, entry)
    }

    fn note_restriction(&mut self, origin_key: &str, until: Nanos, is_pause: bool, now: Nanos) {
        let entry = self.entry(self.hash(ORIGIN_KEY, origin_key), now);
        (entry.told_until, entry.used_at) = (entry.told_until.max(until), now);
        entry.pauses = entry.pauses.wrapping_add(is_pause.into());
    }

    fn entry(&mut self, hash: u64, now: Nanos) -> &mut Entry {
        let entry = self.entries.entry(hash).or_default();
        if entry.is_stale(now) {
            *entry = Entry::default();
        }
        entry
    }

    fn sweep(&mut self, now: Nanos) {
        if self.entries.len() >= self.sweep_at {
            let stale = self.entries.iter().filter(|(_, entry)| entry.is_stale(now));
            for hash in stale.map(|(&hash, _)| hash).collect::<Vec<_>>() {
                self.entries.remove(&hash);
            }
            self.sweep_at = 2 * self.entries.len() + 16;
        }
    }

    /// It is never [`SEVERAL`].
    fn hash(&self, kind: u8, text: &str) -> u64 {
        let mut hasher = self.seed.hasher();
        hasher.write_u8(kind);
        hasher.write(text.as_bytes());
        hasher.finish() | 1
    }
}

/// A sync follows a separate quota of GitHub's under a key that has its name.
fn origin_key(origin_and_key: u64, resource: &str) -> String {
    format!("{resource} {origin_and_key}")
}

impl Entry {
    fn is_stale(&self, now: Nanos) -> bool {
        self.told_until.max(self.used_at + REMEMBERED) < now
    }
}
