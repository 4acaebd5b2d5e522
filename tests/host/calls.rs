//! Each caller takes the steps of its own ticket, one at a time, so that others can act in between.

use paceline::{
    Acquired, Cost, Key, Lease, LimiterId, MemberId, Mode, Outcome, Request, Status, Step, Ticket,
};

use super::own::{Pending, reply_of};
use super::{Entry, Host};

/// What the manual promises: how long a lease is kept while a member is asked, at first. A silent member's
/// short waits can pass for round trips.
fn patience(manner: super::Manner) -> u64 {
    let round_trip = if manner.is_silent { 600_000_000 } else { manner.delay };
    (2 * round_trip + 25_000_000).max(250_000_000)
}

#[derive(Clone, Debug)]
pub struct Job {
    pub limiter: LimiterId,
    pub mode: Mode,
    pub key: Option<String>,
    pub cost: u64,
    pub priority: i32,
    pub timeout: Option<u64>,
    /// How long it runs once granted, and how its lease then ends.
    pub work: u64,
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug)]
pub enum Ending {
    Report(Outcome),
    Settle(u64),
    Refund,
}

pub struct Call {
    pub job: Job,
    pub since: u64,
    /// How it was answered, and when.
    pub answer: Option<(Status, u64)>,
    pub hand_backs: u32,
    ticket: Option<Ticket>,
    has_step: bool,
    /// The own members that it meets.
    owns: Vec<MemberId>,
    pending: Option<(MemberId, Pending)>,
    /// Own leases, each with when it arrived.
    held: Vec<(MemberId, Lease, u64)>,
    lease: Option<Lease>,
}

impl Job {
    /// Waits for one permit, and is done with it at once.
    pub fn new(limiter: LimiterId, key: Option<&str>) -> Self {
        let (mode, key, ending) = (Mode::Acquire, key.map(String::from), Ending::Report(Outcome::Success));
        Self { limiter, mode, key, cost: 1, priority: 0, timeout: None, work: 0, ending }
    }

    pub fn request(&self) -> Request<'_> {
        let mut request = Request::new().cost(self.cost).priority(self.priority);
        (request.key, request.timeout) = (self.key.as_deref().map_or(Key::None, Key::One), self.timeout);
        request
    }

    pub fn key_text(&self) -> &str {
        self.key.as_deref().unwrap_or_default()
    }
}

impl Call {
    pub fn granted_at(&self) -> Option<u64> {
        self.answer.filter(|&(status, _)| status == Status::Granted).map(|(_, at)| at)
    }

    pub fn is_asking(&self) -> bool {
        self.pending.is_some()
    }

    /// When its member's answer arrives, or its work ends.
    pub(super) fn due(&self) -> Option<u64> {
        match self.pending {
            Some((_, Pending::Answered(_, due))) => Some(due),
            _ => self.granted_at().map(|at| at + self.job.work),
        }
    }
}

impl Host {
    pub fn start(&mut self, job: Job) -> usize {
        let (index, limiter, request) = (self.calls.len(), job.limiter, job.request());
        let acquired = self
            .supplying(job.key_text(), |engine, now| engine.request(limiter, &request, job.mode, now))
            .unwrap();
        let owns = match acquired {
            Acquired::Ready(ref lease) if !lease.is_granted() => Vec::new(),
            _ => self
                .supplying(job.key_text(), |engine, _| engine.outside_members(limiter, request.key))
                .unwrap(),
        };
        self.open.push(index);
        self.calls.push(Call {
            job,
            since: self.now,
            answer: None,
            hand_backs: 0,
            ticket: None,
            has_step: true,
            owns,
            pending: None,
            held: Vec::new(),
            lease: None,
        });
        match acquired {
            Acquired::Ready(lease) => self.answer(index, lease),
            Acquired::Waiting(ticket) => self.calls[index].ticket = Some(ticket),
        }
        index
    }

    pub fn cancel(&mut self, index: usize) {
        if let Some(ticket) = self.calls[index].ticket.take() {
            let lease = self.engine.cancel(&ticket, self.now).expect("a ticket that was not collected");
            self.cancel_ask(index);
            self.end_own_leases(index, true);
            self.answer(index, lease);
        }
    }

    /// Polls, and then takes one step or delivers one answer. Returns whether there was any.
    pub fn act(&mut self) -> bool {
        let now = self.now;
        while let Some(id) = self.engine.poll(now) {
            let has_ticket =
                |&&call: &&usize| self.calls[call].ticket.as_ref().is_some_and(|it| it.id() == id);
            let index = *self.open.iter().find(has_ticket).expect("a ticket that is open");
            self.calls[index].has_step = true;
        }
        self.take_notices();
        while self.own_limiters.engine.poll(now).is_some() {}
        let mut choices = Vec::new();
        for &index in &self.open {
            let call = &mut self.calls[index];
            choices.extend(
                (call.has_step && call.ticket.is_some()).then_some((index, Self::step as fn(&mut _, _))),
            );
            if let Some((member, pending)) = &mut call.pending {
                self.own_limiters.update(self.owns[member], pending, now);
                choices.extend(call.due().filter(|&due| due <= now).map(|_| (index, Self::deliver as _)));
            }
        }
        let choice = if self.shuffle == 0 {
            choices.iter().find(|&&(index, _)| index > self.last_turn).or(choices.first())
        } else {
            self.shuffle = self.shuffle.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            choices.get((self.shuffle >> 33) as usize % choices.len().max(1))
        };
        let Some(&(index, action)) = choice else { return false };
        self.last_turn = index;
        action(self, index);
        true
    }

    pub(super) fn end_due_work(&mut self) -> bool {
        let is_due = |&call: &usize| self.calls[call].due().is_some_and(|due| due <= self.now);
        let Some(index) = self.open.iter().position(is_due).map(|at| self.open.remove(at)) else {
            return false;
        };
        let (mut lease, ending) = (self.calls[index].lease.take().unwrap(), self.calls[index].job.ending);
        match ending {
            Ending::Report(outcome) => lease.report(&mut self.engine, outcome, self.now),
            Ending::Settle(real) => lease.settle(&mut self.engine, Cost::Permits(real), self.now).unwrap(),
            Ending::Refund => lease.refund(&mut self.engine, self.now),
        }
        lease.abandon(&mut self.engine, self.now);
        self.end_own_leases(index, matches!(ending, Ending::Refund));
        self.note(Entry::Ended(index));
        true
    }

    fn step(&mut self, index: usize) {
        let call = &mut self.calls[index];
        let ticket = call.ticket.as_mut().unwrap();
        match self.engine.next_step(ticket.id()) {
            Step::Ask(member) => self.ask(index, member),
            Step::CancelAsk => {
                assert!(call.pending.is_some(), "there is no call to cancel");
                self.cancel_ask(index);
            }
            Step::HandBack => {
                assert!(!call.held.is_empty(), "there is nothing to hand back");
                call.hand_backs += 1;
                self.end_own_leases(index, true);
            }
            Step::Wait => call.has_step = false,
            Step::Done => {
                let lease = self.engine.collect(ticket).expect("a ticket that is done has its answer");
                call.ticket = None;
                self.answer(index, lease);
            }
        }
    }

    fn ask(&mut self, index: usize, member: MemberId) {
        self.note(Entry::Asked(index));
        let (call, own) = (&mut self.calls[index], self.owns[&member]);
        assert!(call.pending.is_none(), "two members are asked at once");
        assert!(call.held.iter().all(|&(held, ..)| held != member), "a member is asked for a second lease");
        let mut request = Request::new().cost(call.job.cost);
        request.timeout = call.job.timeout.map(|timeout| (call.since + timeout).saturating_sub(self.now));
        let pending = self.own_limiters.ask(own, request, call.job.key_text(), call.job.mode, self.now);
        if matches!(pending, Pending::Waiting(_)) && !own.manner.is_silent {
            self.engine.note_blocked(call.ticket.as_ref().unwrap().id(), self.now);
        }
        call.pending = Some((member, pending));
    }

    fn deliver(&mut self, index: usize) {
        let call = &mut self.calls[index];
        let Some((member, Pending::Answered(lease, _))) = call.pending.take() else { unreachable!() };
        self.engine.reply(call.ticket.as_ref().unwrap().id(), reply_of(&lease), self.now);
        call.held.extend(lease.is_granted().then_some((member, lease, self.now)));
        call.has_step = true;
    }

    fn answer(&mut self, index: usize, lease: Lease) {
        let call = &mut self.calls[index];
        assert!(call.pending.is_none(), "a call to a member was left under way");
        assert_ne!(lease.retry_after, Some(0));
        call.answer = Some((lease.status, self.now));
        if !lease.is_granted() {
            assert!(call.held.is_empty(), "a refusal kept an own lease");
            return self.open.retain(|&open| open != index);
        }
        let mut held: Vec<_> = call.held.iter().map(|&(member, ..)| member).collect();
        held.sort();
        call.owns.sort();
        assert_eq!(held, call.owns, "a grant has one lease of each own member");
        // An attempt waits for no member, so its leases age only by round trips.
        let longest = held.iter().map(|member| patience(self.owns[member].manner)).max().unwrap_or(0);
        let patience = longest << call.hand_backs.saturating_sub(2).min(20);
        for (later, &(.., arrived)) in
            (0..).zip(call.held.iter().rev()).filter(|_| call.job.mode == Mode::Acquire)
        {
            assert!(self.now - arrived <= later * patience, "an own permit aged, so calls could bunch");
        }
        call.lease = Some(lease);
        self.note(Entry::Granted(index));
    }

    fn cancel_ask(&mut self, index: usize) {
        if let Some((member, pending)) = self.calls[index].pending.take() {
            self.own_limiters.cancel(self.owns[&member], pending, self.now);
        }
    }

    fn end_own_leases(&mut self, index: usize, refunds: bool) {
        while let Some((member, lease, _)) = self.calls[index].held.pop() {
            self.own_limiters.end(self.owns[&member], lease, refunds, self.now);
        }
    }
}
