//! Lends a limiter to a plugin that is not trusted: `untrusted_guest PLUGIN.wasm`.
//!
//! The plugin in `guest/` imports `paceline:limiter/contract`, and tries to send more than it may.

use paceline_wasmtime::guest::{self, Quota};
use paceline_wasmtime::{Kind, Options};
use wasmtime::component::{Component, HasSelf, Linker, Resource};
use wasmtime::{Engine, Store, ensure, format_err};

wasmtime::component::bindgen!({
    path: ["wit", "examples/untrusted_guest/plugin.wit"],
    world: "example:plugin/plugin",
    with: {
        "paceline:limiter/contract.limiter": guest::Limiter,
        "paceline:limiter/contract.lease": guest::Lease,
    },
});

const QUOTA: u64 = 5;

struct Tenant {
    quota: Quota,
    sent: u64,
}

impl example::plugin::mail::Host for Tenant {
    fn send(&mut self, payment: Resource<guest::Lease>, _text: String) -> Result<(), String> {
        let lease = self.quota.redeem(payment, 1).map_err(|error| error.to_string())?;
        self.sent += 1;
        lease.success();
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> wasmtime::Result<()> {
    let path = std::env::args().nth(1).ok_or_else(|| format_err!("usage: untrusted_guest PLUGIN.wasm"))?;
    let engine = Engine::default();
    let component = Component::from_file(&engine, path)?;
    let mut linker = Linker::new(&engine);
    guest::add_to_linker(&mut linker, |tenant: &mut Tenant| &mut tenant.quota)?;
    example::plugin::mail::add_to_linker::<_, HasSelf<_>>(&mut linker, |tenant| tenant)?;

    let options = Options::new()
        .with("limit", QUOTA)
        .with("per", "1h")
        .with("by", "tenant")
        .with("replenish", "manual");
    let limiter = paceline_wasmtime::Limiter::new(Kind::TokenBucket, options)?;
    let [first, second] = ["tenant-1", "tenant-2"].map(|key| Quota::new(limiter.clone(), Some(key)));

    // Each instance gets a clone of its tenant's quota.
    let run = async |quota: &Quota| -> wasmtime::Result<u64> {
        let mut store = Store::new(&engine, Tenant { quota: quota.clone(), sent: 0 });
        let plugin = Plugin::instantiate_async(&mut store, &component, &linker).await?;
        let lent = store.data_mut().quota.lend()?;
        let report = store.run_concurrent(async |store| plugin.call_run(store, lent).await).await??;
        println!("sent {}\n  {}", store.data().sent, report.join("\n  "));
        Ok(store.data().sent)
    };

    // The plugin wastes one permit on the lease that it releases.
    ensure!(run(&first).await? == QUOTA - 1, "the plugin should get its quota and no more");
    ensure!(run(&first).await? == 0, "a new instance should not get a new quota");
    ensure!(run(&second).await? == QUOTA - 1, "one tenant should not spend another's quota");
    limiter.replenish()?;
    ensure!(run(&first).await? == QUOTA - 1, "the host should be able to replenish");
    Ok(())
}
