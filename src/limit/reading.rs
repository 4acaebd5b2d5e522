//! Which part of a request one limit reads.

use alloc::borrow::Cow;

use super::Limit;
use crate::definition::Counting;
use crate::error::{Error, Quoted, Result, error};
use crate::keys::{ABSENT, Row, model_group, stored_form};
use crate::parse::same_name;
use crate::request::{Cost, Key, find_named};

impl Limit {
    /// What a grant charges it, or `None` if the request passes it by.
    #[inline(always)]
    pub fn cost_of(&self, cost: Cost) -> Option<u64> {
        match cost {
            Cost::Permits(permits) => Some(self.bare_cost(permits)),
            Cost::Units(costs) => self.cost_in_units(costs),
        }
    }

    #[inline(never)]
    fn cost_in_units(&self, costs: &[(&str, u64)]) -> Option<u64> {
        match self.definition.counting {
            // A chain's own cap on queued permits goes by the largest of the costs.
            _ if !self.is_metered() => Some(costs.iter().fold(1, |most, &(_, cost)| most.max(cost))),
            Counting::Other => self.real_cost_of(Cost::Units(costs)),
            _ if self.is_excused_by(costs) => None,
            _ => self.real_cost_of(Cost::Units(costs)).or(Some(1)),
        }
    }

    /// A member that counts every request is passed by if the cost gives its name a 0, as that of a call to GitHub does.
    pub fn is_excused_by(&self, costs: &[(&str, u64)]) -> bool {
        let name = self.definition.name.as_deref().filter(|_| self.definition.counting != Counting::Other);
        name.is_some_and(|name| costs.iter().any(|&(given, cost)| cost == 0 && same_name(given, name)))
    }

    #[inline(always)]
    pub fn bare_cost(&self, permits: u64) -> u64 {
        if self.definition.counting == Counting::Requests { permits.min(1) } else { permits }
    }

    /// What a settlement says that the grant really cost it, or `None` if it stays as charged.
    pub fn real_cost_of(&self, cost: Cost) -> Option<u64> {
        match cost {
            Cost::Permits(permits) => (self.definition.counting != Counting::Requests).then_some(permits),
            Cost::Units(costs) => find_named(costs, self.definition.unit.as_ref()?),
        }
    }

    /// The row of a request's one key, if the table has it; or the only row, for no key.
    #[inline(always)]
    pub fn known_row(&self, key: Option<&str>) -> Option<Row> {
        let row = match (key, self.is_keyed()) {
            (None, false) => 0,
            (Some(key), true) => self.keys.find_inline(key),
            _ => ABSENT,
        };
        if row == ABSENT { None } else { Some(row) }
    }

    /// Whether any part of this key is meant for it.
    pub fn reads(&self, key: Key) -> bool {
        let by = self.definition.by.as_deref();
        !key.is_none() && (self.definition.by_function || by.is_some_and(|by| key.serving(by).is_some()))
    }

    /// Its key in stored form, if it has `by` and the key is given.
    #[inline]
    pub fn given_key<'a>(&self, key: Key<'a>) -> Result<Option<Cow<'a, str>>> {
        self.definition.by.as_ref().and_then(|by| key.serving(by)).map(|key| self.stored_key(key)).transpose()
    }

    /// The row of its key or, if that is not given, a fresh one.
    pub fn row_to_read(&self, key: Key) -> Result<Row> {
        Ok(self.given_key(key)?.map_or(if self.is_keyed() { ABSENT } else { 0 }, |key| self.find(&key)))
    }

    /// Its key in stored form; empty if it has no `by`.
    #[inline]
    pub fn key_of<'a>(&self, key: Key<'a>) -> Result<Cow<'a, str>> {
        let Some(by) = &self.definition.by else { return Ok(Cow::Borrowed("")) };
        self.stored_key(key.serving(by).ok_or_else(|| self.missing_key())?)
    }

    /// The fast paths look a key up as it is given. A model that has another name here is not found, and so comes this way.
    #[inline]
    pub fn stored_key<'a>(&self, key: &'a str) -> Result<Cow<'a, str>> {
        stored_form(if self.definition.groups_models { model_group(key) } else { key })
    }

    #[cold]
    pub fn missing_key(&self) -> Error {
        match self.definition.by.as_deref().unwrap_or_default() {
            "" => error!(
                InvalidRequest,
                "the key is missing: a partitioned limiter needs one key to choose the partition"
            ),
            by => error!(
                InvalidRequest,
                "the key is missing: a limit counts by {}, so the call needs that key",
                Quoted(by)
            ),
        }
    }
}
