//! Futures for a guest's waits, since the guest decides when they are polled and when they are dropped.

use std::future::poll_fn;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use super::lock;
use super::timers::{RuntimeClock, Timer};

type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// How long a wait that has been woken is left for its store to poll.
const GRACE: Duration = Duration::from_millis(100);

/// Awaits `ask`. If this is dropped, `ask` first collects any grant that it has, which is then not refunded.
pub(super) async fn without_refund<'a, T>(ask: impl Future<Output = T> + Send + 'a) -> T {
    struct Collect<'a, T>(Option<Boxed<'a, T>>);

    impl<T> Drop for Collect<'_, T> {
        fn drop(&mut self) {
            if let Some(ask) = &mut self.0 {
                // An own member may panic, as it does if it needs Tokio and the store is dropped outside it.
                let poll = || ask.as_mut().poll(&mut Context::from_waker(Waker::noop()));
                _ = catch_unwind(AssertUnwindSafe(poll));
            }
        }
    }

    let mut collect = Collect(Some(Box::pin(ask)));
    poll_fn(|context| {
        let mut ask = collect.0.take().expect("not polled once ready");
        let poll = ask.as_mut().poll(context);
        collect.0 = poll.is_pending().then_some(ask);
        poll
    })
    .await
}

/// A wait that goes on even while its store is not run. Otherwise a grant that it never collected would
/// never expire.
pub(super) struct Wait<T>(Arc<Task<T>>);

struct Task<T> {
    state: Mutex<State<T>>,
    /// The store's waker, and the timer that stands in for the store.
    wakeup: Mutex<(Waker, Option<Timer>)>,
    clock: RuntimeClock,
    /// An own member may need it.
    tokio: Option<tokio::runtime::Handle>,
}

enum State<T> {
    Running(Boxed<'static, T>),
    Done(T),
    Gone,
}

impl<T: Send + 'static> Wait<T> {
    pub fn new(clock: RuntimeClock, wait: impl Future<Output = T> + Send + 'static) -> Self {
        Self(Arc::new(Task {
            state: Mutex::new(State::Running(Box::pin(wait))),
            wakeup: Mutex::new((Waker::noop().clone(), None)),
            clock,
            tokio: tokio::runtime::Handle::try_current().ok(),
        }))
    }
}

impl<T: Send + 'static> Future for Wait<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<T> {
        lock(&self.0.wakeup).0.clone_from(context.waker());
        if !self.0.advance() {
            return Poll::Pending;
        }
        let State::Done(output) = self.0.take_state() else { unreachable!("it is done") };
        Poll::Ready(output)
    }
}

impl<T> Drop for Wait<T> {
    fn drop(&mut self) {
        self.0.take_state();
    }
}

impl<T> Task<T> {
    fn take_state(&self) -> State<T> {
        mem::replace(&mut *lock(&self.state), State::Gone)
    }
}

impl<T: Send + 'static> Task<T> {
    /// Polls the wait, and returns whether it is done.
    fn advance(self: &Arc<Self>) -> bool {
        lock(&self.wakeup).1 = None;
        let mut state = lock(&self.state);
        if let State::Running(wait) = &mut *state
            && let Poll::Ready(output) = wait.as_mut().poll(&mut Context::from_waker(&self.clone().into()))
        {
            *state = State::Done(output);
        }
        matches!(*state, State::Done(_))
    }

    fn advance_for_store(self: Arc<Self>) {
        let _context = self.tokio.as_ref().map(tokio::runtime::Handle::enter);
        if self.advance() {
            let waker = lock(&self.wakeup).0.clone();
            waker.wake();
        }
    }
}

impl<T: Send + 'static> Wake for Task<T> {
    fn wake(self: Arc<Self>) {
        let task = Arc::downgrade(&self);
        let advance = move || task.upgrade().into_iter().for_each(Self::advance_for_store);
        let mut wakeup = lock(&self.wakeup);
        wakeup.1.get_or_insert_with(|| Timer::set(&self.clock, GRACE, advance));
        let waker = wakeup.0.clone();
        drop(wakeup);
        waker.wake();
    }
}
