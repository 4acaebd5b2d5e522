//! One operation on its way: the script calls that it takes.

use alloc::{string::String, sync::Arc, vec, vec::Vec};

use super::Finished;
use super::call::{Args, Call, Purpose, UserKey, micros_up};
use super::check::MICROSECOND;
use super::layout::Layout;
use super::layouts::Layouts;
use crate::store::{
    Action, CountAction, CountOperation, CountReply, Operation, PerLimit, StoreCorrection, StoreKey,
    StoreReply, ToJson,
};
use crate::store_error::{StoreError, StoreErrorKind};
use crate::units::{MAX_COUNT, Nanos};

pub(super) struct Task {
    pub id: u64,
    pub layout: Arc<Layout>,
    /// The calls that are ready to be sent.
    pub calls: Vec<Call>,
    pub unanswered: usize,
    pub result: Result<Finished, StoreError>,
    /// A control call that waits to hear whether its members are known.
    pub held: Option<Operation>,
    /// What a reply alone does not tell: that a scan is for a reset, or that a count is a hit.
    pub is_change: bool,
}

impl Task {
    fn new(id: u64, layout: Arc<Layout>, result: Finished) -> Self {
        Self {
            id,
            layout,
            calls: Vec::with_capacity(1),
            unanswered: 0,
            result: Ok(result),
            held: None,
            is_change: false,
        }
    }

    pub fn count(id: u64, layout: Arc<Layout>, CountOperation { action, key }: CountOperation) -> Self {
        let mut task = Self::new(id, layout, Finished::Count(CountReply::default()));
        let count = |amount, window, max| {
            let args = Args::default().number(Some(amount)).time(window).number(max);
            Call::new(Purpose::Count, "count", String::new(), &args.0)
        };
        task.is_change = matches!(action, CountAction::Hit { .. });
        let call = match action {
            CountAction::Hit { amount, window, max } => count(amount, window, max),
            CountAction::Read => count(0, 0, None),
            CountAction::Clear => Call::new(Purpose::Done, "clear", String::new(), "").once(true),
        };
        task.push(Call { shard: task.layout.shard(&key.stored), keys: vec![key.into()], ..call });
        task
    }

    pub fn run(
        id: u64,
        layout: Arc<Layout>,
        operation: Operation,
        layouts: &mut Layouts,
        now: Nanos,
    ) -> Self {
        let mut task = Self::new(id, layout, Finished::Run(StoreReply::default()));
        let Operation { action, keys, .. } = &operation;
        let is_control = match action {
            Action::Reset | Action::Adjust { .. } => true,
            Action::Pause { .. } | Action::Resume => !keys.is_empty(),
            _ => false,
        };
        if let Err(problem) = task.check(&operation) {
            task.result = Err(StoreError::new(StoreErrorKind::Unusable, problem));
        } else if is_control && !layouts.is_known(&task.layout, now) {
            let members = task.layout.members(&|at| keys.get(at).is_none_or(Option::is_some));
            task.push(Call::new(Purpose::Known, "known", String::new(), &Args::default().json(&members).0));
            task.held = Some(operation);
        } else {
            let mut args = Args::default();
            if let Action::Settle { grant, .. }
            | Action::Refund { grant, .. }
            | Action::Release { grant, .. }
            | Action::Renew { grant, .. } = action
            {
                args = args.grant(grant).numbers(layouts.terms_of_grant(&task.layout, grant));
            }
            task.start(operation, args);
        }
        task
    }

    /// The engine sends no operation that fails this, but a caller of the store may.
    fn check(&self, Operation { action, keys, .. }: &Operation) -> Result<(), &'static str> {
        let record_of = &self.layout.record_of;
        let lengths = match action {
            Action::Decide { costs, .. } | Action::Peek { costs } => [costs.len(), keys.len()],
            Action::Settle { charged, real, .. } if charged.len() == real.len() => [real.len(), keys.len()],
            Action::Settle { .. } => [usize::MAX; 2],
            Action::Refund { charged, .. } => [charged.len(), keys.len()],
            Action::Sync { corrections, .. } if !keys.is_empty() => [corrections.len(), keys.len()],
            _ if keys.is_empty() => [record_of.len(); 2],
            _ => [keys.len(); 2],
        };
        if record_of.is_empty() || lengths != [record_of.len(); 2] {
            return Err("an operation needs an entry for each of the definition's limits");
        }
        let given =
            || keys.iter().zip(record_of).filter_map(|(key, record)| Some((&key.as_ref()?.stored, record)));
        if given()
            .any(|(key, record)| given().find(|other| other.1 == record).is_some_and(|first| first.0 != key))
        {
            return Err("limits with the same \"by\" need the same key");
        }
        Ok(())
    }

    /// `args` has those of the grant, if the operation is on one.
    pub fn start(&mut self, Operation { action, keys, .. }: Operation, args: Args) {
        let (verb, all) = (action.as_str(), &|_| true);
        match &action {
            Action::Decide { costs, within, .. } if *within > 0 => {
                let args = args.numbers(costs).number(Some(within / MICROSECOND));
                self.send(Purpose::Readings, verb, keys, all, args, false);
            }
            Action::Decide { costs, .. } | Action::Peek { costs } => {
                self.send(Purpose::Readings, verb, keys, all, args.numbers(costs), false);
            }
            Action::Statistics => self.send(Purpose::Readings, verb, keys, all, args, false),
            Action::Settle { charged, real, .. } => {
                let is_changed =
                    |at| item(real, at).is_some_and(|real| real != item(charged, at).unwrap_or(0));
                let args = args.numbers(charged).numbers(real);
                self.send(Purpose::Done, verb, keys, &is_changed, args, true);
            }
            Action::Refund { charged, .. } => {
                self.send(Purpose::Done, verb, keys, all, args.numbers(charged), true);
            }
            Action::Release { grant, charged } | Action::Renew { grant, charged } => {
                let (layout, mut purpose) = (self.layout.clone(), Purpose::Done);
                if let (Action::Renew { .. }, Ok(Finished::Run(reply))) = (&action, &mut self.result) {
                    (reply.grant, purpose) = (Some(grant.clone()), Purpose::Renewal);
                }
                let holds = |at: usize| {
                    item(charged, at) > Some(0) && layout.definition.limits[at].rule.expire_after().is_some()
                };
                self.send(purpose, verb, keys, &holds, args, false);
            }
            Action::Adjust { delta } => {
                let args = args.json(&(*delta).clamp(-(MAX_COUNT as i64), MAX_COUNT as i64).to_json());
                self.send(Purpose::Done, verb, keys, all, args, *delta > 0);
            }
            Action::Pause { duration } => self.pause(keys, *duration),
            Action::Resume if keys.is_empty() => self.send_all(Purpose::Done, "resume-all", "", true),
            Action::Reset if keys.is_empty() => self.reset_all(),
            Action::Resume | Action::Reset => self.send(Purpose::Done, verb, keys, all, args, true),
            Action::Sync { pause, pauses_keys, corrections } => {
                if *pause > 0 {
                    self.pause(if *pauses_keys { keys.clone() } else { Vec::new() }, *pause);
                }
                self.correct(keys, corrections);
            }
            Action::Keys => self.send_all(Purpose::Scan, "scan", ",\"0\"", false),
            Action::ResetMember { .. } | Action::Override { .. } | Action::Overrides => {
                self.result =
                    Err(StoreError::new(StoreErrorKind::Unusable, "the script lacks this operation"));
            }
        }
    }

    fn correct(&mut self, keys: PerLimit<StoreKey>, corrections: &[Option<StoreCorrection>]) {
        let column = |read: fn(StoreCorrection) -> Option<u64>| -> Vec<_> {
            corrections.iter().map(|correction| read(correction.unwrap_or_default())).collect()
        };
        let rations = column(|it| Some(it.ration?.0));
        let times = column(|it| it.ration.unzip().1.or(it.hold).map(micros_up));
        let args = Args::default().numbers(&column(|it| it.remaining)).numbers(&rations).numbers(&times);
        if corrections.iter().any(Option::is_some) {
            let is_once = rations.iter().any(Option::is_some);
            self.send(Purpose::Done, "correct", keys, &|at| item(corrections, at).is_some(), args, is_once);
        }
    }

    fn pause(&mut self, keys: PerLimit<StoreKey>, duration: Nanos) {
        let args = Args::default().time(duration);
        if keys.is_empty() {
            self.send_all(Purpose::Done, "pause-all", &args.0, false);
        } else {
            self.send(Purpose::Done, "pause", keys, &|_| true, args, false);
        }
    }

    /// Only keyed limits need searching for.
    fn reset_all(&mut self) {
        self.is_change = true;
        self.send_all(Purpose::Done, "resume-all", "", true);
        let limits = &self.layout.definition.limits;
        let keys: PerLimit<_> =
            limits.iter().map(|limit| limit.by.is_none().then(StoreKey::default)).collect();
        if keys.iter().any(Option::is_none) {
            self.send_all(Purpose::Scan, "scan", ",\"0\"", false);
        }
        if keys.iter().any(Option::is_some) {
            self.send(Purpose::Done, "wipe", keys, &|_| true, Args::default(), true);
        }
    }

    fn send(
        &mut self,
        purpose: Purpose,
        verb: &str,
        keys: PerLimit<StoreKey>,
        is_meant: &dyn Fn(usize) -> bool,
        args: Args,
        is_once: bool,
    ) {
        let Layout { record_of, records, .. } = &*self.layout;
        let shard = self.layout.shard(keys.iter().flatten().next().map_or("", |key| &key.stored));
        let is_in = |at| keys.get(at).is_some_and(Option::is_some) && is_meant(at);
        let mut mask = String::new();
        if !(0..record_of.len()).all(is_in) {
            mask.extend((0..record_of.len()).map(|at| if is_in(at) { '1' } else { '0' }));
        }
        let mut own = vec![UserKey::default(); records.len()];
        for (key, &record) in keys.into_iter().zip(record_of) {
            if let Some(key) = key.filter(|_| own[record].stored.is_none()) {
                own[record] = key.into();
            }
        }
        self.push(Call { shard, keys: own, is_once, ..Call::new(purpose, verb, mask, &args.0) });
    }

    fn send_all(&mut self, purpose: Purpose, verb: &str, args: &str, is_once: bool) {
        for shard in 0..self.layout.shards {
            let shard = (self.layout.shards > 1).then_some(shard);
            self.push(Call { shard, is_once, ..Call::new(purpose, verb, String::new(), args) });
        }
    }

    pub fn push(&mut self, call: Call) {
        self.unanswered += 1;
        self.calls.push(call);
    }
}

fn item<T: Copy>(list: &[Option<T>], at: usize) -> Option<T> {
    *list.get(at)?
}
