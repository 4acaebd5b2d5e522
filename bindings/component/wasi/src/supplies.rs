//! The partitions that a guest has built for a limiter's next call.

use std::collections::BTreeSet;

use paceline::{LimiterId, MemberId, MemberKind};

use crate::limiter::Limiter;
use crate::shared::instance::engine;
use crate::shared::values::{Result, error};
use crate::wit::contract;
use crate::wit::types::{Error, ErrorKind, Need};

/// Kept with the limiter, not in the engine, so that a factory may call other limiters.
#[derive(Default)]
pub struct Supplies {
    built: Vec<(Need, contract::Limiter)>,
    /// The tables that its needs have named. One that lies inside a partition is not among its members.
    named: BTreeSet<u64>,
    /// How many of those were left when the ended ones were last taken out.
    named_and_live: usize,
}

impl Supplies {
    pub fn add(&mut self, asked: LimiterId, need: Need, partition: contract::Limiter) -> Result<()> {
        let members = engine(|engine| engine.members(asked))?;
        if engine(|engine| engine.name(partition.get::<Limiter>().id).is_err()) {
            return Err(error(ErrorKind::Closed, "the partition is closed"));
        }
        // A table can end while its factory runs. The repeated call then names its successor.
        let is_for_asked =
            members.iter().filter(|member| member.kind == MemberKind::Partitioned).any(|table| {
                table.id.to_bits() == need.table || self.named.contains(&need.table) || !is_live(need.table)
            });
        if !is_for_asked {
            let message = "the need is not of this limiter; supply the one whose call failed";
            return Err(error(ErrorKind::InvalidRequest, message));
        }
        self.built.push((need, partition));
        Ok(())
    }

    /// Hands them to the engine.
    pub fn offer(&self) -> Result<()> {
        for (Need { table, key }, partition) in self.built.iter().filter(|(need, _)| is_live(need.table)) {
            let (table, partition) = (MemberId::from_bits(*table), partition.get::<Limiter>().id);
            engine(|engine| engine.supply_partition(table, key, partition))?;
        }
        Ok(())
    }

    /// Ends a call. They are kept only for one that has a further need.
    pub fn end_call(&mut self, error: Option<&Error>) {
        let need = match error {
            Some(Error { need: Some(need), .. }) => need,
            Some(Error { kind: ErrorKind::NeedsZone, .. }) => return,
            _ => return self.built.clear(),
        };
        self.named.insert(need.table);
        if self.named.len() > 2 * self.named_and_live {
            self.named.retain(|&table| is_live(table));
            self.named_and_live = self.named.len();
        }
    }
}

fn is_live(table: u64) -> bool {
    engine(|engine| engine.describe(MemberId::from_bits(table))).is_some()
}
