//! The write that a full cache makes most often: one value comes, and another as heavy goes.
//!
//! Then the accounts stay as they are, and the table keeps its size. So this skips the `Writer`, and
//! leaves the shard as `Writer::insert` would.
//!
//! Model: `loom_hit_against_evict`.

use super::room::richer_shard;
use crate::entry::{Kind, Node};
use crate::listener::Removed;
use crate::rules::Terms;
use crate::shard::State;
use crate::store::Store;

impl Store {
    /// Stores `new`, whose key has no entry, in the place of the policy's victim. Returns the victim,
    /// to be retired after unlocking; or `None`, with nothing stored, if it takes a `Writer`.
    ///
    /// The caller updates the shard's summary.
    #[inline(always)]
    pub(crate) fn exchange(&self, state: &mut State, new: Node, terms: Terms) -> Option<Removed> {
        let part = &mut state.parts[Kind::Found as usize];
        let is_simple = new.is_unweighted_value()
            && !terms.is_pinned
            && self.replicas.is_none()
            && self.listener.is_none()
            && self.budget(Kind::Found).is_just_full()
            && part.spare == 0
            && state.holds.is_empty()
            && state.deadlines.earliest() > terms.now;
        if !is_simple || richer_shard(self, part, Kind::Found, false).is_some() {
            return None;
        }
        let victim = part.policy.victim(|node| node.take_reference())?;
        part.policy.evict(victim);
        part.evictions += 1;
        part.policy.admit(new, false, false);
        state.table.remove(victim);
        let bucket = state.table.insert(new);
        state.add_deadline(&self.expiry, new, bucket);
        Some(Removed {
            node: victim,
            heft: 1,
        })
    }
}
