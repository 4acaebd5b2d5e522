//! A table in memory, for tests and simulations.

use alloc::{collections::BTreeMap, string::String, vec::Vec};
use core::ops::Bound::Excluded;

use super::{Call, PAGE_ROWS, Read, Reply, Result, Row, Write};
use crate::units::{MILLISECOND, Nanos};

/// A store in a map.
#[derive(Clone, Debug, Default)]
pub struct MemoryTable {
    /// By id: the state, and the Unix millisecond at which it expires.
    pub rows: BTreeMap<String, (Vec<u8>, u64)>,
}

impl MemoryTable {
    /// Does a call to its end.
    pub fn run(&mut self, mut call: Call, now: Nanos) -> Result<Reply> {
        loop {
            let rows: Vec<Row> = call.reads().into_iter().flat_map(|read| self.fetch(read)).collect();
            let outcome = call.step(&rows, now)?;
            for write in outcome.writes {
                match write {
                    Write::Put { id, state, expires_ms } => self.rows.insert(id, (state, expires_ms)),
                    Write::Delete { id } => self.rows.remove(&id),
                };
            }
            if let Some(reply) = outcome.reply {
                return Ok(reply);
            }
        }
    }

    /// Deletes the rows that have expired.
    pub fn sweep(&mut self, now: Nanos) {
        self.rows.retain(|_, (_, expires_ms)| *expires_ms > now / MILLISECOND);
    }

    fn fetch(&self, read: Read) -> Vec<Row> {
        let row = |(id, (state, _)): (&String, &(Vec<u8>, u64))| Row { id: id.clone(), state: state.clone() };
        match read {
            Read::Row(id) => self.rows.get_key_value(&id).map(row).into_iter().collect(),
            Read::Page { after, before } => {
                self.rows.range((Excluded(after), Excluded(before))).take(PAGE_ROWS).map(row).collect()
            }
        }
    }
}
