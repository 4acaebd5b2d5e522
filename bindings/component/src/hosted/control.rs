use std::cell::RefCell;

use super::id;
use crate::Component;
use crate::shared::calls;
use crate::shared::instance::engine;
use crate::shared::values::Result;
use crate::wit::engine_control::{Guest, Setting, Target};

thread_local! {
    /// The pieces of a snapshot so far.
    static PIECES: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

impl Guest for Component {
    fn reconfigure(limiter: u64, changes: Vec<Setting>) -> Result<()> {
        calls::reconfigure(id(limiter), changes)
    }

    fn pause(limiter: u64, duration: u64, target: Target) -> Result<()> {
        calls::pause(id(limiter), duration, &target)
    }

    fn resume(limiter: u64, target: Target) -> Result<()> {
        calls::resume(id(limiter), &target)
    }

    fn adjust(limiter: u64, delta: i64, target: Target) -> Result<()> {
        calls::adjust(id(limiter), delta, &target)
    }

    fn reset(limiter: u64, target: Target) -> Result<()> {
        calls::reset(id(limiter), &target)
    }

    fn sync(
        limiter: u64,
        fields: Vec<(String, String)>,
        target: Target,
        settings: Vec<Setting>,
    ) -> Result<()> {
        calls::sync(id(limiter), &fields, &target, settings)
    }

    fn restore(limiter: u64, piece: Vec<u8>, is_last: bool) -> Result<()> {
        // Taken out, so that an error leaves nothing behind for the next snapshot.
        let mut snapshot = PIECES.take();
        snapshot.try_reserve(piece.len()).map_err(paceline::Error::from)?;
        snapshot.extend_from_slice(&piece);
        if is_last {
            return calls::restore(id(limiter), &snapshot);
        }
        PIECES.set(snapshot);
        Ok(())
    }

    fn watch(limiter: u64, on: bool) -> Result<()> {
        Ok(engine(|engine| engine.watch(id(limiter), on))?)
    }

    fn note_retry(limiter: u64, delay: u64) {
        engine(|engine| engine.note_retry(id(limiter), delay));
    }
}
