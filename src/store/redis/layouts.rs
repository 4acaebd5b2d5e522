//! The definitions that a driver has met, and when it last told the server of each.

use alloc::{sync::Arc, vec::Vec};

use super::check::check;
use super::layout::Layout;
use crate::store::SharedDefinition;
use crate::store_error::{StoreError, StoreErrorKind};
use crate::units::{Nanos, SECOND};

/// Names can come from requests, so what is kept for them is bounded.
const MAX_LAYOUTS: usize = 1000;
/// How often a definition may be stored ahead of its time, because another of its name has decided since.
const EARLY_TURNS: u8 = 3;

struct Entry {
    layout: Arc<Layout>,
    stored_at: Option<Nanos>,
    is_latest: bool,
    early_turns: u8,
}

/// In the order of their names.
#[derive(Default)]
pub(super) struct Layouts(Vec<Entry>);

impl Layouts {
    pub fn get(
        &mut self,
        definition: &SharedDefinition,
        prefix: &str,
        shards: u32,
    ) -> Result<Arc<Layout>, StoreError> {
        if let Some(entry) =
            self.named(&definition.name).iter().find(|it| it.layout.definition == *definition)
        {
            return Ok(entry.layout.clone());
        }
        check(definition).map_err(|error| StoreError::new(StoreErrorKind::Unusable, error.message()))?;
        if self.0.len() == MAX_LAYOUTS {
            self.0.clear();
        }
        let layout = Arc::new(Layout::new(definition, prefix, shards));
        let entry = Entry { layout: layout.clone(), stored_at: None, is_latest: false, early_turns: 0 };
        self.0.insert(self.start(&definition.name), entry);
        Ok(layout)
    }

    /// The terms under which a grant was made, if its limiter has been given others since; else none.
    pub fn terms_of_grant(&mut self, current: &Layout, grant: &str) -> &[Option<u64>] {
        let is_its =
            |layout: &Layout| grant.ends_with(&layout.grant_suffix) && layout.record_of == current.record_of;
        let earlier = self.named(&current.definition.name).iter().find(|entry| is_its(&entry.layout));
        earlier.filter(|_| !is_its(current)).map_or(&[], |entry| &entry.layout.terms)
    }

    /// Whether the server must still know its members.
    pub fn is_known(&mut self, layout: &Arc<Layout>, now: Nanos) -> bool {
        let is_recent =
            |entry: &Entry| entry.stored_at.is_some_and(|at| now.abs_diff(at) < layout.memory() / 2);
        self.named(&layout.definition.name).iter().any(|it| Arc::ptr_eq(&it.layout, layout) && is_recent(it))
    }

    /// Whether a definition that decides is due to be stored, which it is then taken to be.
    pub fn take_turn(&mut self, layout: &Arc<Layout>, now: Nanos) -> bool {
        // With shards it takes a command of its own.
        let interval = if layout.shards == 1 { SECOND } else { 10 * SECOND };
        let entries = self.named(&layout.definition.name);
        let Some(entry) = entries.iter_mut().find(|it| Arc::ptr_eq(&it.layout, layout)) else { return true };
        if entry.stored_at.is_none_or(|at| now.abs_diff(at) >= interval) {
            (entry.stored_at, entry.early_turns) = (Some(now), EARLY_TURNS);
        } else if !entry.is_latest && entry.early_turns > 0 {
            entry.early_turns -= 1;
        } else {
            return false;
        }
        entries.iter_mut().for_each(|entry| entry.is_latest = Arc::ptr_eq(&entry.layout, layout));
        true
    }

    /// Notes that storing a definition failed.
    pub fn forget_turn(&mut self, layout: &Arc<Layout>) {
        let entries = self.named(&layout.definition.name).iter_mut();
        entries.filter(|it| Arc::ptr_eq(&it.layout, layout)).for_each(|entry| entry.is_latest = false);
    }

    fn start(&self, name: &str) -> usize {
        self.0.partition_point(|entry| *entry.layout.definition.name < *name)
    }

    fn named(&mut self, name: &str) -> &mut [Entry] {
        let start = self.start(name);
        let count = self.0[start..].iter().take_while(|entry| entry.layout.definition.name == name).count();
        &mut self.0[start..start + count]
    }
}
