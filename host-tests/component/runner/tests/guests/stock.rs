//! What `wac plug` and `wasmtime run` do, in tokio's paused time.

use std::path::PathBuf;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::time::Instant;
use wac_graph::{CompositionGraph, EncodeOptions, types::Package};
use wasmtime::component::{Component, ComponentNamedList, Instance, Lift, Linker, ResourceTable};
use wasmtime::{Config, Engine, OptLevel, RegallocAlgorithm, Result, Store};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtx, WasiCtxView, WasiView};

/// Half past an hour, in seconds since the Unix epoch.
const START: i64 = 1_800_001_800;

/// The Python guest is 19 MB, so the time to compile matters more than the code's speed.
pub static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let mut config = Config::new();
    config.cranelift_opt_level(OptLevel::None).cranelift_regalloc_algorithm(RegallocAlgorithm::SinglePass);
    Engine::new(&config).unwrap()
});

pub fn paceline() -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../../../dist/paceline-wasi.wasm"].iter().collect()
}

/// A guest that `make test-guests` has built.
pub fn guest(name: &str) -> PathBuf {
    [env!("CARGO_TARGET_TMPDIR"), "../component", name].iter().collect()
}

pub fn composed(name: &str) -> Result<Component> {
    let mut graph = CompositionGraph::new();
    let [plug, socket] = [("plug", paceline()), ("socket", guest(name))].map(|(name, path)| {
        let package = Package::from_file(name, None, path, graph.types_mut()).unwrap();
        graph.register_package(package).unwrap()
    });
    wac_graph::plug(&mut graph, vec![plug], socket)?;
    Component::new(&ENGINE, graph.encode(EncodeOptions { validate: false, ..EncodeOptions::default() })?)
}

pub struct App {
    pub store: Store<Wasi>,
    pub instance: Instance,
    pub clock: Clock,
}

impl App {
    pub async fn start(component: &Component) -> Result<Self> {
        Self::start_on(component, Linker::new(&ENGINE), Clock::start()).await
    }

    /// With what `paceline.wasm` imports, too.
    pub async fn start_with_host(component: &Component) -> Result<Self> {
        let (mut linker, clock) = (Linker::new(&ENGINE), Clock::start());
        let mut host = linker.instance("paceline:limiter/host@0.2.0")?;
        for name in ["monotonic-now", "wall-now", "seed"] {
            let clock = clock.clone();
            host.func_wrap(name, move |_, ()| Ok((HostWallClock::now(&clock).as_nanos() as u64,)))?;
        }
        Self::start_on(component, linker, clock).await
    }

    async fn start_on(component: &Component, mut linker: Linker<Wasi>, clock: Clock) -> Result<Self> {
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi::p3::add_to_linker(&mut linker)?;
        let context = WasiCtx::builder()
            .inherit_stderr()
            .wall_clock(clock.clone())
            .monotonic_clock(clock.clone())
            .build();
        let mut store = Store::new(&ENGINE, Wasi(context, ResourceTable::new()));
        let instance = linker.instantiate_async(&mut store, component).await?;
        Ok(Self { store, instance, clock })
    }

    pub async fn call<T: Send + Sync + 'static>(&mut self, name: &str) -> Result<T>
    where
        (T,): ComponentNamedList + Lift,
    {
        let function = self.instance.get_typed_func::<(), (T,)>(&mut self.store, name)?;
        Ok(self.store.run_concurrent(async |store| function.call_concurrent(store, ()).await).await??.0)
    }
}

pub struct Wasi(WasiCtx, ResourceTable);

impl WasiView for Wasi {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.0, table: &mut self.1 }
    }
}

#[derive(Clone)]
pub struct Clock {
    start: Instant,
    stepped: Arc<AtomicI64>,
}

impl Clock {
    fn start() -> Self {
        Self { start: Instant::now(), stepped: Arc::default() }
    }

    /// Moves the wall clock alone, as a sleep of the machine or a correction does.
    pub fn step_wall(&self, seconds: i64) {
        self.stepped.fetch_add(seconds, Relaxed);
    }

    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }
}

impl HostWallClock for Clock {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        Duration::from_secs((START + self.stepped.load(Relaxed)) as u64) + self.elapsed()
    }
}

impl HostMonotonicClock for Clock {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        self.elapsed().as_nanos() as u64
    }
}
