//! Writing plans, calendars, zones and overrides.

use alloc::string::String;

use super::write::{Object, ToJson, whole_millis, write_list};
use crate::store::definition::Millis;
use crate::store::{Calendar, MemberPlan, StoreNumbers, StoreOverride, Zone};

impl ToJson for MemberPlan {
    fn write_json(&self, out: &mut String) {
        Object::write(out, &|object| {
            object.optional("limit", self.limit).optional("per", self.per.map(|per| Millis(per.length)));
            object.optional("months", self.per.map(|per| u64::from(per.months)).filter(|&it| it > 0));
            object.optional("burst", self.burst).optional("startDay", self.start_day.map(u64::from));
            object.optional("zone", self.zone.as_deref());
        });
    }
}

impl ToJson for &Calendar {
    fn write_json(&self, out: &mut String) {
        Object::write(out, &|object| {
            if self.months > 0 {
                object.field("months", &u64::from(self.months)).field("startDay", &u64::from(self.start_day));
            }
            object.optional("zone", self.zone.as_deref());
        });
    }
}

impl ToJson for &Zone {
    fn write_json(&self, out: &mut String) {
        Object::write(out, &|object| {
            object.field("name", &self.name);
            if !self.offsets.is_empty() {
                object.field("offsets", &self.offsets);
                object.field("from", &self.known.start).field("until", &self.known.end);
            }
        });
    }
}

impl ToJson for (i64, i32) {
    fn write_json(&self, out: &mut String) {
        write_list(out, &mut [&self.0 as &dyn ToJson, &i64::from(self.1)].into_iter());
    }
}

impl ToJson for StoreNumbers {
    fn write_json(&self, out: &mut String) {
        Object::write(out, &|object| {
            object.field("limit", &self.limit).field("capacity", &self.capacity);
            object.optional("per", self.per.map(Millis));
        });
    }
}

impl ToJson for StoreOverride {
    fn write_json(&self, out: &mut String) {
        Object::write(out, &|object| {
            object.field("at", &(self.at as u64)).field("key", &self.key).field("plan", &self.plan);
            object.optional("leftMs", self.left.map(whole_millis));
        });
    }
}
