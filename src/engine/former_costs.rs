//! A lease from before an update is settled in the units that it was granted in.

use alloc::{string::String, vec::Vec};

use super::checks::{Readers, check_size};
use crate::error::Result;
use crate::parse::same_name;
use crate::request::Cost;

/// The costs that a limiter took under earlier definitions, and no longer does.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct FormerCosts {
    /// The latest first.
    units: Vec<String>,
    has_bare_costs: bool,
}

#[cfg(feature = "json")]
impl super::Engine {
    pub(super) fn former_costs(
        &self,
        old: &super::Chain,
        new: &super::Chain,
    ) -> Option<alloc::boxed::Box<FormerCosts>> {
        let earlier = old.former_costs.as_deref().cloned().unwrap_or_default();
        let mut former = FormerCosts {
            units: Vec::new(),
            has_bare_costs: new.mixes_units && (!old.mixes_units || earlier.has_bare_costs),
        };
        let units = old.members().iter().filter_map(|&member| self.limits[member].definition.unit.clone());
        for unit in units.chain(earlier.units).take(super::building::MAX_LIMITS) {
            if !former.has(&unit) && new.check_cost(&self.limits, Cost::Units(&[(&unit, 0)])).is_err() {
                former.units.push(unit);
            }
        }
        (former != FormerCosts::default()).then(|| former.into())
    }
}

impl FormerCosts {
    /// Checks a real cost that may be one of these.
    pub(super) fn check(&self, readers: &Readers, cost: Cost) -> Result<()> {
        match cost {
            Cost::Permits(permits) if self.has_bare_costs => check_size(permits),
            Cost::Permits(_) => readers.check_cost(cost),
            Cost::Units(costs) => {
                let current: Vec<_> = costs.iter().copied().filter(|(unit, _)| !self.has(unit)).collect();
                readers.check_cost(Cost::Units(&current))?;
                costs.iter().try_for_each(|&(_, permits)| check_size(permits))
            }
        }
    }

    fn has(&self, unit: &str) -> bool {
        self.units.iter().any(|former| same_name(former, unit))
    }
}
