use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::iter;

use paceline::{LimiterId, MemberId, MemberKind, Outcome, TicketId};

use super::id;
use crate::Component;
use crate::shared::calls;
use crate::shared::instance::{engine, engine_now};
use crate::shared::options::of_settings;
use crate::shared::values::{Result, error};
use crate::wit::engine_callbacks::{Ending, Guest, Key, Reply, Sample, Setting, Step};
use crate::wit::types::ErrorKind;

thread_local! {
    /// Samples that the host has taken and not answered.
    static SAMPLES: RefCell<BTreeMap<u64, paceline::Sample>> = const { RefCell::new(BTreeMap::new()) };
    static LAST_SAMPLE: Cell<u64> = const { Cell::new(0) };
}

impl Guest for Component {
    fn partitioned(settings: Vec<Setting>) -> Result<u64> {
        let options = of_settings(settings)?;
        Ok(engine(|engine| engine.partitioned(options))?.to_bits())
    }

    fn supply_key(table: u64, key: String) -> Result<()> {
        let table = live_table(table)?;
        engine(|engine| engine.supply_key(table, &key));
        Ok(())
    }

    fn supply_partition(table: u64, key: String, built: u64) -> Result<u64> {
        let table = live_table(table)?;
        Ok(engine(|engine| engine.supply_partition(table, &key, id(built)))?.to_bits())
    }

    fn clear_supplies() {
        engine(|engine| engine.clear_supplies());
    }

    fn partition(table: u64, key: String) -> Result<Option<u64>> {
        Ok(engine(|engine| engine.partition(id(table), &key))?.map(LimiterId::to_bits))
    }

    fn delete_partition(table: u64, key: String) -> Result<bool> {
        Ok(engine_now(|engine, now| engine.delete_partition(id(table), &key, now))?)
    }

    fn stand_in(settings: Vec<Setting>) -> Result<u64> {
        let options = of_settings(settings)?;
        Ok(engine(|engine| engine.outside(options))?.to_bits())
    }

    fn list_own(limiter: u64, key: Key) -> Result<Vec<u64>> {
        calls::list_own(id(limiter), &key)
    }

    fn next_step(ticket: u64) -> Step {
        engine(|engine| engine.next_step(TicketId::from_bits(ticket))).into()
    }

    fn answer_ask(ticket: u64, reply: Reply) {
        engine_now(|engine, now| engine.reply(TicketId::from_bits(ticket), reply.into(), now));
    }

    fn note_blocked(ticket: u64) {
        engine_now(|engine, now| engine.note_blocked(TicketId::from_bits(ticket), now));
    }

    fn take_samples() -> Vec<Sample> {
        iter::from_fn(|| engine(|engine| engine.next_sample())).map(keep).collect()
    }

    fn adapt(sample: u64, limit: Option<u64>) {
        if let Some((sample, limit)) = SAMPLES.with_borrow_mut(|samples| samples.remove(&sample)).zip(limit) {
            engine_now(|engine, now| engine.adapt(&sample, limit, now));
        }
    }
}

fn live_table(table: u64) -> Result<MemberId> {
    match engine(|engine| engine.describe(MemberId::from_bits(table))) {
        Some(member) if member.kind == MemberKind::Partitioned => Ok(member.id),
        Some(_) => {
            Err(error(ErrorKind::InvalidRequest, "the member is not partitioned; pass a need's table"))
        }
        None => {
            Err(error(ErrorKind::Closed, "the table is closed, or the number is not that of a need's table"))
        }
    }
}

fn keep(sample: paceline::Sample) -> Sample {
    let paceline::Sample { member, outcome, limit, in_flight, rtt, is_stale, .. } = sample;
    let outcome = match outcome {
        Outcome::Success => Ending::Success,
        Outcome::Throttled => Ending::Throttled,
        _ => Ending::Failure,
    };
    let id = LAST_SAMPLE.get() + 1;
    LAST_SAMPLE.set(id);
    SAMPLES.with_borrow_mut(|samples| samples.insert(id, sample));
    Sample { id, member: member.to_bits(), outcome, limit, in_flight, rtt, stale: is_stale }
}
