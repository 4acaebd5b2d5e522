//! Runs the guest in `host-tests/wasmtime/puppet`, one command at a time. The tenants benchmark uses it too.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::path::Path;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::{env, mem};

use paceline_wasmtime::guest::{self, Quota};
use wasmtime::component::{Accessor, Component, HasSelf, Linker, Resource};
use wasmtime::{Engine, Store};

mod generated {
    wasmtime::component::bindgen!({
        path: ["../../wit", "../../host-tests/wasmtime/puppet/puppet.wit"],
        world: "paceline:puppet/puppet",
        with: {
            "paceline:limiter/contract.limiter": paceline_wasmtime::guest::Limiter,
            "paceline:limiter/contract.lease": paceline_wasmtime::guest::Lease,
        },
    });
}
use generated::PuppetPre;
pub use generated::paceline::limiter::types;
use generated::paceline::puppet::script;
pub use script::{Calls, Command, Ending, Outcome};

static PUPPET: LazyLock<PuppetPre<Host>> = LazyLock::new(|| {
    let path =
        Path::new(&env::var("CARGO_TARGET_DIR").expect("`make` sets it")).join("component/puppet.wasm");
    let engine = Engine::default();
    let mut linker = Linker::new(&engine);
    guest::add_to_linker(&mut linker, |host: &mut Host| &mut host.quota).unwrap();
    script::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host).unwrap();
    let component = Component::from_file(&engine, path).expect("`make puppet` builds it");
    PuppetPre::new(linker.instantiate_pre(&component).unwrap()).unwrap()
});

pub struct Host {
    quota: Quota,
    script: Arc<Mutex<Script>>,
}

#[derive(Default)]
struct Script {
    commands: VecDeque<Command>,
    reader: Option<Waker>,
    outcomes: Vec<Outcome>,
}

impl<T: Send> script::HostWithStore<T> for HasSelf<Host> {
    async fn next(store: &Accessor<T, Self>) -> Command {
        let script = store.with(|mut store| store.get().script.clone());
        poll_fn(|context| {
            let mut script = script.lock().unwrap();
            script.reader = Some(context.waker().clone());
            script.commands.pop_front().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

impl script::Host for Host {
    fn report(&mut self, outcome: Outcome) {
        self.script.lock().unwrap().outcomes.push(outcome);
    }

    fn work(&mut self, payment: Resource<guest::Lease>, permits: u64) -> Result<(), String> {
        self.quota.redeem(payment, permits).map(|lease| lease.success()).map_err(|error| error.to_string())
    }
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// An instance in a store of its own, which runs only inside these methods.
pub struct Guest {
    script: Arc<Mutex<Script>>,
    running: Pin<Box<dyn Future<Output = wasmtime::Result<()>> + Send>>,
    woken: Arc<Woken>,
}

impl Guest {
    pub fn new(quota: Quota) -> Self {
        Self::in_store(quota, |_| {})
    }

    pub fn in_store(quota: Quota, configure: impl FnOnce(&mut Store<Host>)) -> Self {
        let script = Arc::<Mutex<Script>>::default();
        let mut store = Store::new(PUPPET.engine(), Host { quota, script: script.clone() });
        configure(&mut store);
        let running = Box::pin(async move {
            let puppet = PUPPET.instantiate_async(&mut store).await?;
            let lent = store.data_mut().quota.lend()?;
            store.run_concurrent(async |store| puppet.call_run(store, lent).await).await?
        });
        let mut guest = Self { script, running, woken: Arc::new(Woken(true.into())) };
        guest.run();
        guest
    }

    /// Runs it until it has nothing to do, and returns what it has reported. A trap is a panic.
    pub fn run(&mut self) -> Vec<Outcome> {
        let waker = self.woken.clone().into();
        while self.woken.0.swap(false, SeqCst) {
            if let Poll::Ready(end) = self.running.as_mut().poll(&mut Context::from_waker(&waker)) {
                panic!("the guest stopped: {end:?}");
            }
        }
        mem::take(&mut self.script.lock().unwrap().outcomes)
    }

    pub fn tell(&mut self, command: Command) -> Vec<Outcome> {
        let mut script = self.script.lock().unwrap();
        script.commands.push_back(command);
        script.reader.take().into_iter().for_each(Waker::wake);
        drop(script);
        self.run()
    }
}

/// So many requests of one cost, whose leases the guest keeps.
pub fn keep(permits: u64, times: u32) -> Calls {
    let (cost, key) = (types::Cost::Permits(permits), types::Key::None);
    Calls {
        request: types::Request { cost, key, priority: 0, timeout: None, plan: None },
        times,
        redeems: false,
    }
}

/// The same, with each lease redeemed at once.
pub fn spend(permits: u64, times: u32) -> Calls {
    Calls { redeems: true, ..keep(permits, times) }
}

pub fn granted(outcomes: &[Outcome]) -> usize {
    outcomes.iter().filter(|outcome| matches!(outcome, Outcome::Granted(_))).count()
}
