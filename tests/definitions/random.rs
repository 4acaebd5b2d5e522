//! Seeded definitions of every shape.

use serde_json::{Value, json};

use crate::rig::with;

pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % bound
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize].clone()
    }

    pub fn limiter(&mut self, depth: u32) -> Value {
        let limiter = match self.below(3) {
            0 if depth > 0 => json!({ "chain": self.members(depth - 1) }),
            _ => self.member(),
        };
        let limiter = self.maybe(limiter, "name", &[json!("a"), json!("b"), json!("c \"\u{1f}é")]);
        let queues = [
            json!({ "fair": true }),
            json!({ "limit": 3 }),
            json!({ "limit": 2, "overflow": "drop-oldest" }),
            json!({ "permits": 6, "overflow": "drop-lowest-priority" }),
        ];
        self.maybe(limiter, "queue", &queues)
    }

    pub fn members(&mut self, depth: u32) -> Vec<Value> {
        (0..=self.below(3)).map(|_| self.limiter(depth)).collect()
    }

    fn member(&mut self) -> Value {
        let (limit, per) = (2 + self.below(6), self.pick(&["1s", "250ms", "1.5 Seconds"]));
        let rate = |policy| json!({ "policy": policy, "limit": limit, "per": per });
        let member = match self.below(12) {
            0 => return json!({ "policy": "pacer", "spec": self.pick(&["50", "1e1, 2", "12.5,500.0"]) }),
            1 => return json!({ "policy": "dual-bucket", "requests": limit, "tokens": 20, "per": per }),
            2 => return json!({ "policy": "preset", "provider": "anthropic", "requests": limit, "per": per }),
            3 => self.maybe(rate("token-bucket"), "burst", &[json!(3), json!("9")]),
            4 => rate("leaky-bucket"),
            5 => self.maybe(rate("fixed-window"), "align", &[json!("first-hit")]),
            6 => self.maybe(rate("sliding-log"), "countFrom", &[json!("release")]),
            7 => rate("sliding-counter"),
            8 => self.maybe(rate("segmented-window"), "segments", &[json!(2)]),
            9 => json!({ "policy": "circuit-breaker", "failureRatio": 0.125 }),
            10 => json!({ "policy": "adaptive-concurrency", "decrease": "0.75" }),
            _ => json!({ "policy": "concurrency", "limit": limit }),
        };
        let member = self.maybe(member, "by", &[json!("user"), json!("team")]);
        let member = self.maybe(member, "unit", &[json!("requests"), json!("tokens")]);
        self.maybe(member, "enforce", &[json!(true), json!("false")])
    }

    fn maybe(&mut self, limiter: Value, name: &str, values: &[Value]) -> Value {
        if self.below(3) == 0 { with(limiter, name, self.pick(values)) } else { limiter }
    }
}
