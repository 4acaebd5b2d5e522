//! Refuses requests that would silently limit the wrong thing.

use alloc::{string::String, vec::Vec};

use super::chain::{Chain, Limits};
use crate::definition::Definition;
use crate::error::{Quoted, Result, error};
use crate::keys::check_length;
use crate::parse::same_name;
use crate::request::{Cost, Key};
use crate::units::MAX_COUNT;

type NameOf = fn(&Definition) -> &Option<String>;

impl Chain {
    #[inline]
    pub fn check_cost(&self, limits: &Limits, cost: Cost) -> Result<()> {
        match cost {
            Cost::Permits(0 | 1) => Ok(()),
            Cost::Permits(permits) if self.mixes_units => Err(error!(
                InvalidRequest,
                "the bare cost {permits} is ambiguous, as some members have a unit and some have none; give the cost by unit (the units here: {})",
                self.list(limits, |definition| &definition.unit)
            )),
            Cost::Permits(permits) => check_size(permits),
            Cost::Units(costs) => costs.iter().try_for_each(|&(unit, permits)| {
                self.check_name(limits, "the cost has the unknown unit", unit, |definition| {
                    &definition.unit
                })?;
                check_size(permits)
            }),
        }
    }

    /// Checks the key of a request, which a fair queue reads even if no member does.
    #[inline]
    pub fn check_request_key(&self, limits: &Limits, key: Key) -> Result<()> {
        match key {
            _ if !self.fair => self.check_key(limits, key),
            Key::None => Ok(()),
            Key::One(key) => check_length(key),
            Key::Named(keys) => keys.iter().try_for_each(|(_, key)| check_length(key)),
        }
    }

    #[inline]
    pub fn check_key(&self, limits: &Limits, key: Key) -> Result<()> {
        match key {
            Key::One(_) if !self.reads_keys => Err(error!(
                InvalidRequest,
                "nothing reads the key: give a limit the option \"by\" to count each key apart"
            )),
            Key::None | Key::One(_) => Ok(()),
            Key::Named(keys) => keys.iter().try_for_each(|(name, _)| {
                self.check_name(limits, "nothing reads the key", name, |definition| &definition.by)
            }),
        }
    }

    fn names<'a>(&self, limits: &'a Limits, name_of: NameOf) -> impl Iterator<Item = &'a str> {
        self.members().iter().filter_map(move |&member| name_of(&limits[member].definition).as_deref())
    }

    fn check_name(&self, limits: &Limits, problem: &str, name: &str, name_of: NameOf) -> Result<()> {
        if self.names(limits, name_of).any(|known| known == name)
            || self.names(limits, name_of).any(|known| same_name(known, name))
        {
            return Ok(());
        }
        Err(error!(
            InvalidRequest,
            "{problem} {}; the members have: {}",
            Quoted(name),
            self.list(limits, name_of)
        ))
    }

    fn list(&self, limits: &Limits, name_of: NameOf) -> String {
        let names: Vec<&str> = self.names(limits, name_of).collect();
        if names.is_empty() { "none".into() } else { names.join(", ") }
    }
}

fn check_size(permits: u64) -> Result<()> {
    if permits > MAX_COUNT {
        return Err(error!(
            InvalidRequest,
            "the cost must be a whole number from 0 to {MAX_COUNT}; got {permits}"
        ));
    }
    Ok(())
}
