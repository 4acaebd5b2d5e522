//! A lease from before an update is settled in the units that it was granted in.

use alloc::{boxed::Box, string::String, vec::Vec};

use crate::engine::building::MAX_LIMITS;
use crate::engine::checks::check_size;
use crate::engine::{Chain, Engine};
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

impl Engine {
    pub(super) fn former_costs(&self, old: &Chain, new: &Chain) -> Option<Box<FormerCosts>> {
        let earlier = old.former_costs.as_deref().cloned().unwrap_or_default();
        let mut former = FormerCosts {
            units: Vec::new(),
            has_bare_costs: new.mixes_units && (!old.mixes_units || earlier.has_bare_costs),
        };
        let units = old.members().iter().filter_map(|&member| self.limits[member].definition.unit.clone());
        for unit in units.chain(earlier.units).take(MAX_LIMITS) {
            if !former.has(&unit) && new.check_cost(&self.limits, Cost::Units(&[(&unit, 0)])).is_err() {
                former.units.push(unit);
            }
        }
        (former != FormerCosts::default()).then(|| Box::new(former))
    }

    pub(in crate::engine) fn check_former_cost(
        &self,
        chain: &Chain,
        former: &FormerCosts,
        cost: Cost,
    ) -> Result<()> {
        match cost {
            Cost::Permits(permits) if former.has_bare_costs => check_size(permits),
            Cost::Permits(_) => chain.check_cost(&self.limits, cost),
            Cost::Units(costs) => costs.iter().try_for_each(|&(unit, permits)| match former.has(unit) {
                true => check_size(permits),
                false => chain.check_cost(&self.limits, Cost::Units(&[(unit, permits)])),
            }),
        }
    }
}

impl FormerCosts {
    fn has(&self, unit: &str) -> bool {
        self.units.iter().any(|former| same_name(former, unit))
    }
}
