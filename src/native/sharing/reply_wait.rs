//! Waiting until stores have answered some calls, or those have timed out.

use core::task::{Context, Poll, Waker};
use std::vec::Vec;

use super::links::Links;
use crate::engine::{CallResult, Engine, LimiterId};
use crate::error::Result;
use crate::native::driver::{Driver, Locked};
use crate::native::{Limiter, Map};
use crate::request::Key;

#[derive(Default)]
pub(super) struct ReplyWaits {
    open: Map<u64, Progress>,
    last: u64,
    pub woken: Vec<Waker>,
}

#[derive(Default)]
struct Progress {
    unheard: usize,
    heard: Vec<CallResult>,
    waker: Option<Waker>,
}

/// One caller's wait. Dropping it stops no call.
pub(super) struct ReplyWait<'a> {
    driver: &'a Driver,
    pub number: u64,
}

impl ReplyWaits {
    pub fn expect(&mut self, reply_wait: u64) {
        if let Some(progress) = self.open.get_mut(&reply_wait) {
            progress.unheard += 1;
        }
    }

    pub fn hear(&mut self, reply_wait: u64, heard: &CallResult) {
        let Some(progress) = self.open.get_mut(&reply_wait) else { return };
        progress.heard.push(heard.clone());
        progress.unheard -= 1;
        if progress.unheard == 0 {
            self.woken.extend(progress.waker.take());
        }
    }
}

impl<'a> ReplyWait<'a> {
    /// Sends the calls that have been left since the lock was taken, and waits for those. It must outlast the lock.
    pub fn begin(driver: &'a Driver, locked: &mut Locked) -> Self {
        let now = locked.now();
        let (engine, links) = sharing(locked);
        links.reply_waits.last += 1;
        let number = links.reply_waits.last;
        links.reply_waits.open.insert(number, Progress::default());
        links.send_all(engine, &[number], now);
        Self { driver, number }
    }

    /// What was heard of each call.
    pub async fn finish(self) -> Vec<CallResult> {
        core::future::poll_fn(|context| self.poll(context)).await
    }

    fn poll(&self, context: &Context) -> Poll<Vec<CallResult>> {
        let mut waker = Some(context.waker().clone());
        let mut locked = self.driver.lock_as_waiter();
        let progress =
            sharing(&mut locked).1.reply_waits.open.get_mut(&self.number).expect("open until dropped");
        if progress.unheard == 0 {
            return Poll::Ready(core::mem::take(&mut progress.heard));
        }
        core::mem::swap(&mut progress.waker, &mut waker);
        Poll::Pending
    }
}

impl Drop for ReplyWait<'_> {
    fn drop(&mut self) {
        let _dropped_unlocked =
            sharing(&mut self.driver.lock_as_waiter()).1.reply_waits.open.remove(&self.number);
    }
}

/// Makes a call to the engine, and waits for the store's answers to the calls that it leaves.
pub(super) async fn ask(
    limiter: &Limiter,
    call: impl Fn(&mut Locked, LimiterId) -> Result<()>,
) -> Result<Vec<CallResult>> {
    let begin =
        |locked: &mut Locked, id| call(locked, id).map(|()| ReplyWait::begin(limiter.0.driver(), locked));
    let reply_wait = limiter.0.call(Key::None, begin)?;
    Ok(reply_wait.finish().await)
}

pub(super) fn sharing<'a>(locked: &'a mut Locked) -> (&'a mut Engine, &'a mut Links) {
    locked.backend.sharing().expect("only a local engine has shared limiters")
}
