//! What a caller asks for.

use alloc::string::String;
use core::time::Duration;

use crate::parse::same_name;
use crate::plan::Plan;
use crate::units::{Nanos, nanos};

/// What a request costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost<'a> {
    /// This many from every member, but 1 from a member whose unit is `requests`. 0 is a probe.
    Permits(u64),
    /// So many of each unit, 1 from members that count requests or have no unit, and none from the rest.
    Units(&'a [(&'a str, u64)]),
}

/// Whose budget a request draws on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Key<'a> {
    /// No key.
    #[default]
    None,
    /// One key for every member that has `by`.
    One(&'a str),
    /// A key for each `by` name.
    Named(&'a [(&'a str, &'a str)]),
}

impl<'a> Key<'a> {
    /// The key that serves a member with this `by`.
    #[inline(always)]
    pub(crate) fn serving(self, by: &str) -> Option<&'a str> {
        match self {
            Self::None => None,
            Self::One(key) => Some(key),
            Self::Named(keys) => find_named(keys, by),
        }
    }

    pub(crate) fn is_none(self) -> bool {
        matches!(self, Self::None | Self::Named([]))
    }
}

pub(crate) fn find_named<T: Copy>(pairs: &[(&str, T)], wanted: &str) -> Option<T> {
    let exact = pairs.iter().find(|(name, _)| *name == wanted);
    exact.or_else(|| pairs.iter().find(|(name, _)| same_name(name, wanted))).map(|&(_, value)| value)
}

/// One request. The default costs 1, has no key and waits for as long as it takes.
///
/// ```
/// let request = paceline::Request::new().cost(3).key("user-1");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request<'a> {
    /// What it costs.
    pub cost: Cost<'a>,
    /// Whose budget it draws on.
    pub key: Key<'a>,
    /// Higher goes first.
    pub priority: i32,
    /// How long it may wait.
    pub timeout: Option<Nanos>,
    /// The numbers that it goes by, where those are not the definition's.
    pub plan: Option<&'a Plan>,
}

impl Default for Request<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a> Request<'a> {
    /// A request of cost 1.
    pub const fn new() -> Self {
        Self { cost: Cost::Permits(1), key: Key::None, priority: 0, timeout: None, plan: None }
    }

    /// Sets a bare cost.
    #[must_use]
    pub const fn cost(self, permits: u64) -> Self {
        Self { cost: Cost::Permits(permits), ..self }
    }

    /// Sets a cost for each unit.
    #[must_use]
    pub const fn units(self, costs: &'a [(&'a str, u64)]) -> Self {
        Self { cost: Cost::Units(costs), ..self }
    }

    /// Sets one key for every keyed member.
    #[must_use]
    pub const fn key(self, key: &'a str) -> Self {
        Self { key: Key::One(key), ..self }
    }

    /// Sets a key for each `by` name.
    #[must_use]
    pub const fn keys(self, keys: &'a [(&'a str, &'a str)]) -> Self {
        Self { key: Key::Named(keys), ..self }
    }

    /// Sets the plan.
    #[must_use]
    pub const fn plan(self, plan: &'a Plan) -> Self {
        Self { plan: Some(plan), ..self }
    }

    /// Sets the priority.
    #[must_use]
    pub const fn priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Sets the longest wait.
    #[must_use]
    pub const fn timeout(self, timeout: Nanos) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Sets the longest wait, as a [`Duration`].
    #[must_use]
    pub fn within(self, timeout: Duration) -> Self {
        self.timeout(nanos(timeout))
    }

    /// Its cost and key, if neither has names.
    #[inline(always)]
    pub(crate) fn bare(&self) -> Option<(u64, Option<&'a str>)> {
        match (self.cost, self.key) {
            (Cost::Permits(cost), Key::None) => Some((cost, None)),
            (Cost::Permits(cost), Key::One(key)) => Some((cost, Some(key))),
            _ => None,
        }
    }
}

impl From<u64> for Cost<'_> {
    #[inline]
    fn from(permits: u64) -> Self {
        Self::Permits(permits)
    }
}

impl From<()> for Key<'_> {
    #[inline]
    fn from((): ()) -> Self {
        Self::None
    }
}

impl<'a> From<&'a str> for Key<'a> {
    #[inline]
    fn from(key: &'a str) -> Self {
        Self::One(key)
    }
}

impl<'a> From<&'a String> for Key<'a> {
    #[inline]
    fn from(key: &'a String) -> Self {
        Self::One(key)
    }
}

/// A request of this cost.
impl From<u64> for Request<'_> {
    #[inline]
    fn from(permits: u64) -> Self {
        Self::new().cost(permits)
    }
}

/// A request of cost 1 with this key, or with none for `()`.
impl<'a, K: Into<Key<'a>>> From<K> for Request<'a> {
    #[inline]
    fn from(key: K) -> Self {
        Self { key: key.into(), ..Self::new() }
    }
}
