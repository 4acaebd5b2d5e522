//! Refuses requests that would silently limit the wrong thing.

use alloc::{string::String, vec::Vec};

use super::chain::{Chain, Limits};
use crate::definition::{Counting, Definition};
use crate::error::{Quoted, Result, error, unless_secret};
use crate::keys::check_length;
use crate::limit::{Demand, Limit};
use crate::parse::same_name;
use crate::request::{Cost, Key};
use crate::units::MAX_COUNT;

type NameOf = fn(&Definition) -> &Option<String>;

/// The limits that could read a call's cost and key.
pub(super) struct Readers<'a> {
    pub limits: &'a Limits,
    pub indices: &'a [u32],
}

impl Chain {
    #[inline]
    pub fn check_cost(&self, limits: &Limits, cost: Cost) -> Result<()> {
        match cost {
            Cost::Permits(permits) if permits <= 1 || (!self.mixes_units && permits <= MAX_COUNT) => Ok(()),
            _ => Readers { limits, indices: self.members() }.check_cost(cost),
        }
    }

    /// Checks the key of a request. A fair queue, a partition or an outside member may read any.
    #[inline]
    pub fn check_request_key(&self, limits: &Limits, key: Key) -> Result<()> {
        match key {
            _ if !self.fair && !self.is_routed => self.check_key(limits, key),
            Key::None => Ok(()),
            Key::One(key) => check_length(key),
            Key::Named(keys) => keys.iter().try_for_each(|(_, key)| check_length(key)),
        }
    }

    #[inline]
    pub fn check_key(&self, limits: &Limits, key: Key) -> Result<()> {
        match key {
            Key::None => Ok(()),
            Key::One(_) if self.reads_keys => Ok(()),
            _ => Readers { limits, indices: self.members() }.check_key(key),
        }
    }
}

pub(super) fn indices_of(demands: &[Demand]) -> Vec<u32> {
    demands.iter().map(|demand| demand.limit).collect()
}

impl Readers<'_> {
    pub fn mixes_units(&self) -> bool {
        let counts = |counting| self.any(|limit| limit.is_metered() && limit.definition.counting == counting);
        counts(Counting::Permits) && counts(Counting::Other)
    }

    pub fn check_cost(&self, cost: Cost) -> Result<()> {
        let unit: NameOf = |definition| &definition.unit;
        match cost {
            Cost::Permits(permits) if permits > 1 && self.mixes_units() => Err(error!(
                InvalidRequest,
                "the bare cost {permits} is ambiguous, as some members have a unit and some have none; give the cost by unit (the units here: {})",
                self.list(unit)
            )),
            Cost::Permits(permits) => check_size(permits),
            Cost::Units(costs) => costs.iter().try_for_each(|&(name, permits)| {
                let excuses = |limit: &Limit| limit.is_excused_by(&[(name, permits)]);
                if !self.has_name(name, unit) && !self.any(excuses) && !self.may_be_read_elsewhere(costs) {
                    let (name, known) = (Quoted(name), self.list(unit));
                    return Err(error!(
                        InvalidRequest,
                        "the cost has the unknown unit {name}; the members have: {known}"
                    ));
                }
                check_size(permits)
            }),
        }
    }

    pub fn check_key(&self, key: Key) -> Result<()> {
        let by: NameOf = |definition| &definition.by;
        match key {
            Key::One(_) if !self.any(Limit::is_keyed) => Err(error!(
                InvalidRequest,
                "nothing reads the key: give a limit the option \"by\" to count each key apart"
            )),
            Key::Named(keys) if !self.any(|limit| limit.definition.by_function) => {
                keys.iter().find(|(name, _)| !self.has_name(name, by)).map_or(Ok(()), |(name, _)| {
                    let (name, known) = (Quoted(name), self.list(by));
                    Err(error!(InvalidRequest, "nothing reads the key {name}; the members have: {known}"))
                })
            }
            _ => Ok(()),
        }
    }

    /// Whether a unit that none of these limits has can be right all the same. There is no telling what an outside
    /// member reads. Another partition may have it too, but beside a unit that the cost leaves out it is taken
    /// for a misspelling of that.
    fn may_be_read_elsewhere(&self, costs: &[(&str, u64)]) -> bool {
        let is_left_out = |limit: &Limit| limit.is_metered() && limit.cost_of(Cost::Units(costs)).is_none();
        self.any(Limit::is_outside) || (self.any(Limit::is_table) && !self.any(is_left_out))
    }

    fn any(&self, test: impl Fn(&Limit) -> bool) -> bool {
        self.indices.iter().any(|&index| test(&self.limits[index]))
    }

    fn names(&self, name_of: NameOf) -> impl Iterator<Item = &str> {
        let members = self.indices.iter().map(|&index| &self.limits[index]).filter(|limit| limit.is_member());
        members.filter_map(move |limit| name_of(&limit.definition).as_deref()).filter(|name| !name.is_empty())
    }

    fn has_name(&self, name: &str, name_of: NameOf) -> bool {
        self.names(name_of).any(|known| known == name)
            || self.names(name_of).any(|known| same_name(known, name))
    }

    fn list(&self, name_of: NameOf) -> String {
        let names: Vec<&str> = self.names(name_of).map(unless_secret).collect();
        if names.is_empty() { "none".into() } else { names.join(", ") }
    }
}

pub(super) fn check_size(permits: u64) -> Result<()> {
    if permits > MAX_COUNT {
        return Err(error!(
            InvalidRequest,
            "the cost must be a whole number from 0 to {MAX_COUNT}; got {permits}"
        ));
    }
    Ok(())
}
