//! One limiter in an open store.

use paceline::MAX_COUNT;
use paceline::native::console::Console;
use paceline::store::{StoreKey, plain_name};

use super::address::Address;
use super::arguments::Target;
use super::keys::{self, IfMissing};
use super::limiter::{Kind, Limiter, Member, Selection, distinct};
use super::report::Report;
use super::wording::quoted_list;
use super::{catalog, standing};
use crate::failure::{Exit, Result};
use crate::output::Output;

pub struct Session {
    pub console: Box<dyn Console>,
    pub limiter: Limiter,
}

impl Session {
    pub fn open(address: &Address, name: &str) -> Result<Self> {
        let mut console = address.open()?;
        let limiter = catalog::find(&mut *console, name)?;
        Ok(Self { console, limiter })
    }

    /// A test for the member that `--member` names, or for all.
    pub fn meant(&self, member: Option<&str>) -> Result<impl Fn(&Member) -> bool + use<>> {
        let label = member.map(|text| self.limiter.label(text).map(String::from)).transpose()?;
        Ok(move |member: &Member| label.as_ref().is_none_or(|label| *label == member.label))
    }

    pub fn select(
        &mut self,
        target: &Target,
        is_meant: &dyn Fn(&Member) -> bool,
        if_missing: IfMissing,
    ) -> Result<Selection> {
        keys::select(&mut *self.console, &self.limiter, &target.key, target.exact, is_meant, if_missing)
    }

    /// The counter's callers compare its count with a maximum of their own.
    pub fn refuse_counter(&self) -> Result<()> {
        if self.limiter.kind != Kind::Counter {
            return Ok(());
        }
        Err(Exit::Usage
            .because("a counter only counts, and its maximum is in the caller's code; it can only be reset"))
    }

    pub fn inspect(
        &mut self,
        keys: &[String],
        is_exact: bool,
        costs: &[String],
        output: Output,
    ) -> Result<()> {
        let costs = self.costs(costs)?;
        let selection =
            keys::select(&mut *self.console, &self.limiter, keys, is_exact, &|_| true, IfMissing::Read)?;
        self.report(&selection, &costs, None, output)
    }

    /// Prints where the selected keys stand in all of their members, after a change if there was one.
    pub fn report(
        &mut self,
        selection: &Selection,
        costs: &[u64],
        done: Option<&str>,
        output: Output,
    ) -> Result<()> {
        let limiter = &self.limiter;
        let key_of = |member: &Member| match member.by {
            None => Some(StoreKey::default()),
            _ => limiter
                .members
                .iter()
                .zip(selection)
                .find_map(|(it, key)| key.clone().filter(|_| it.by == member.by)),
        };
        let standings = standing::read(&mut *self.console, limiter, &limiter.select(key_of), costs)?;
        let report = Report::new(limiter, standings, done);
        output.print(&report.json(), || report.text())
    }

    /// Each member's.
    fn costs(&self, arguments: &[String]) -> Result<Vec<u64>> {
        let Limiter { members, kind, .. } = &self.limiter;
        let unit_of = |member: &Member| match kind {
            Kind::Named => member.label.clone(),
            _ => self.limiter.limit(member).unit.clone(),
        };
        let mut costs = vec![None; members.len()];
        let mut plain = None;
        for argument in arguments {
            let (unit, number) =
                argument.split_once('=').map_or((None, &**argument), |(unit, it)| (Some(unit), it));
            let cost = number.trim().parse().ok().filter(|cost| (1..=MAX_COUNT).contains(cost));
            let cost = cost.ok_or_else(|| {
                Exit::Usage.because(format!("a cost must be a whole number from 1; got {number:?}"))
            })?;
            let Some(unit) = unit else {
                if plain.replace(cost).is_some() {
                    return Err(Exit::Usage.because("two costs are given with no unit"));
                }
                continue;
            };
            let is_its = |member: &Member| plain_name(&unit_of(member)) == plain_name(unit);
            if !members.iter().any(is_its) {
                let units = distinct(members.iter().map(unit_of).filter(|unit| !unit.is_empty()));
                let has = if units.is_empty() {
                    "none has a unit".into()
                } else {
                    format!("they count {}", quoted_list(&units))
                };
                return Err(Exit::Usage.because(format!("no member counts {unit:?}; {has}")));
            }
            costs
                .iter_mut()
                .zip(members)
                .filter(|(_, member)| is_its(member))
                .for_each(|(own, _)| *own = Some(cost));
        }
        Ok(costs.into_iter().map(|cost| cost.or(plain).unwrap_or(1)).collect())
    }
}
