//! What the host keeps for one instance of a guest.

use std::sync::Arc;

use paceline::{Answer, Error, ErrorKind, Plan, Result, native};
use wasmtime::component::{Resource, ResourceTable};

use super::caps::Caps;
use super::hold::Hold;
use super::lock;
use super::tenant::Tenant;

/// The resource `limiter`, as the guest holds it.
pub struct Limiter(());

/// The resource `lease`, as the guest holds it.
pub struct Lease {
    /// Until the guest releases it.
    pub(super) hold: Option<Hold>,
    pub(super) answer: Answer,
    pub(super) permits: u64,
    pub(super) _place: Place,
}

/// Counts a lease or a wait against its tenant's cap, and against its store's.
pub(super) type Place = (native::Lease<'static>, Arc<()>);

/// One tenant's use of a limiter. Keep it in the guest's store; dropping the store releases all the guest held.
///
/// A clone is for another instance of the same tenant. It has leases of its own, and shares the [`Caps`].
pub struct Quota {
    pub(super) tenant: Arc<Tenant>,
    pub(super) table: ResourceTable,
    /// Has a further reference for each open lease or wait of this instance.
    open: Arc<()>,
}

impl Quota {
    /// Lets a guest draw on `limiter`, always under `key`, and within the default [`Caps`].
    pub fn new(limiter: crate::Limiter, key: Option<&str>) -> Self {
        Self::with_caps(limiter, key, Caps::default()).expect("the default caps are valid")
    }

    /// The same within other caps. The shares are of the limits that the members have now.
    pub fn with_caps(limiter: crate::Limiter, key: Option<&str>, caps: Caps) -> Result<Self> {
        Ok(Self::of(Arc::new(Tenant::new(limiter, key, caps)?)))
    }

    fn of(tenant: Arc<Tenant>) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(usize::MAX);
        Self { tenant, table, open: Arc::default() }
    }

    /// Sets the plan of the tenant's later requests, for this quota and its clones. A guest cannot give one itself.
    /// If it does not fit the limiter, that is an error, and the plan stays as it was.
    pub fn set_plan(&self, plan: Option<Plan>) -> Result<()> {
        self.tenant.statistics_under(plan.as_ref())?;
        *lock(&self.tenant.plan) = plan;
        Ok(())
    }

    /// A `limiter` to pass to the guest.
    pub fn lend(&mut self) -> wasmtime::Result<Resource<Limiter>> {
        Ok(self.table.push(Limiter(()))?)
    }

    /// Takes a lease that the guest has handed over, if it paid for at least `permits`, and has neither been
    /// released nor expired. Report the work's outcome on the result.
    pub fn redeem(&mut self, lease: Resource<Lease>, permits: u64) -> Result<crate::Lease> {
        if !lease.owned() {
            return Err(invalid("the lease must be handed over, not borrowed"));
        }
        let lease = self.table.delete(lease).map_err(|_| invalid("the lease is not of this quota"))?;
        if lease.permits < permits {
            let paid = lease.permits;
            return Err(invalid(&format!("the lease paid for {paid} permits, and this takes {permits}")));
        }
        let hold = lease.hold.ok_or_else(|| invalid("the lease was released"))?;
        hold.redeem().ok_or_else(|| invalid("the lease expired before it was redeemed"))
    }

    /// Room for one more lease or wait, in a store that traps past `max_handles`.
    pub(super) fn place(&self, max_handles: usize) -> Option<Place> {
        // A wait that has just been granted has two handles, and the guest needs some for other things.
        if Arc::strong_count(&self.open) > max_handles / 3 {
            return None;
        }
        let slot = self.tenant.open.attempt(()).ok().filter(native::Lease::is_granted)?;
        Some((slot.into_owned(), self.open.clone()))
    }
}

impl Clone for Quota {
    fn clone(&self) -> Self {
        Self::of(self.tenant.clone())
    }
}

pub(super) fn invalid(message: &str) -> Error {
    Error::new(ErrorKind::InvalidRequest, message)
}
