//! Reading and changing a limiter while it runs. The [`Engine`](crate::Engine) method of the same name
//! has the details. A key is a [`Key`], a `&str`, or `()` for none.

use core::time::Duration;
use std::string::String;
use std::vec::Vec;

use super::limiter::Limiter;
use super::waits::Idle;
use crate::answer::Circuit;
use crate::engine::{Member, Statistics, Totals};
use crate::error::Result;
use crate::http::RateHeaders;
use crate::options::Options;
use crate::request::Key;
use crate::units::nanos;

impl Limiter {
    /// The counts, with the availability of `key`, or of a fresh key if it is `()`.
    pub fn statistics<'k>(&self, key: impl Into<Key<'k>>) -> Result<Statistics> {
        let key = key.into();
        self.with_engine(Key::None, |engine, id, now| engine.statistics(id, key, now))
    }

    /// The time that grants have lost to waits, and behind a pacer's schedule.
    pub fn totals(&self) -> Result<Totals> {
        self.with_engine(Key::None, |engine, id, now| engine.totals(id, now))
    }

    /// The members, in the order of a lease's readings.
    pub fn members(&self) -> Result<Vec<Member>> {
        self.0.room().enter().engine.members(self.0.id)
    }

    /// The live keys.
    pub fn keys(&self) -> Result<Vec<String>> {
        self.with_engine(Key::None, |engine, id, now| engine.keys(id, now))
    }

    /// The state of its circuit breaker, if it has one.
    pub fn circuit<'k>(&self, key: impl Into<Key<'k>>) -> Result<Option<Circuit>> {
        let key = key.into();
        self.with_engine(key, |engine, id, now| engine.circuit(id, key, now))
    }

    /// The present size of its adaptive limit, if it has one.
    pub fn adaptive_limit<'k>(&self, key: impl Into<Key<'k>>) -> Result<Option<u64>> {
        let key = key.into();
        self.with_engine(key, |engine, id, _| engine.adaptive_limit(id, key))
    }

    /// Moves every manual member on by one period. Returns whether there was one.
    pub fn replenish(&self) -> Result<bool> {
        self.with_engine(Key::None, |engine, id, now| engine.replenish(id, now))
    }

    /// Changes the given numbers. What is spent stays spent, and waiters keep their places.
    pub fn reconfigure(&self, changes: Options) -> Result<()> {
        self.with_engine(Key::None, |engine, id, now| engine.reconfigure(id, &changes, now))
    }

    /// Holds one key, or everyone. A pause never shortens another.
    pub fn pause<'k>(&self, duration: Duration, key: impl Into<Key<'k>>) -> Result<()> {
        let key = key.into();
        self.with_engine(key, |engine, id, now| engine.pause(id, nanos(duration), key, now))
    }

    /// Ends the pause of one key, or of everyone.
    pub fn resume<'k>(&self, key: impl Into<Key<'k>>) -> Result<()> {
        let key = key.into();
        self.with_engine(key, |engine, id, _| engine.resume(id, key))
    }

    /// Gives or takes permits by hand.
    pub fn adjust<'k>(&self, delta: i64, key: impl Into<Key<'k>>) -> Result<()> {
        let key = key.into();
        self.with_engine(key, |engine, id, now| engine.adjust(id, delta, key, now))
    }

    /// Follows a response's rate headers, which only tightens, and returns what they said. `options` are
    /// those of [`RateHeaders::parse`].
    pub fn sync<'k>(
        &self,
        headers: &[(&str, &str)],
        options: Options,
        key: impl Into<Key<'k>>,
    ) -> Result<RateHeaders> {
        let (headers, key) =
            (RateHeaders::parse(headers, &options, self.0.room().clock().wall())?, key.into());
        self.with_engine(key, |engine, id, now| headers.apply(engine, id, key, now)).map(|()| headers)
    }

    /// Forgets the usage of one key or, with `()`, all usage and pauses.
    pub fn reset<'k>(&self, key: impl Into<Key<'k>>) -> Result<()> {
        let key = key.into();
        self.with_engine(key, |engine, id, _| engine.reset(id, key))
    }

    /// Its usage and pauses, which any host can restore.
    pub fn snapshot(&self) -> Result<Vec<u8>> {
        self.with_engine(Key::None, |engine, id, now| engine.snapshot(id, now, self.0.room().clock().wall()))
    }

    /// Replaces its usage and pauses with a snapshot's. If that is refused, nothing changes.
    pub fn restore(&self, snapshot: &[u8]) -> Result<()> {
        self.with_engine(Key::None, |engine, id, now| {
            engine.restore(id, snapshot, now, self.0.room().clock().wall())
        })
    }

    /// Waits until nothing waits or runs.
    pub async fn idle(&self) {
        Idle { room: self.0.room(), limiter: self.0.id, number: None }.await;
    }

    /// Abandons its waiters. Later calls, through any clone, are errors.
    pub fn close(&self) {
        self.0.close();
    }
}
