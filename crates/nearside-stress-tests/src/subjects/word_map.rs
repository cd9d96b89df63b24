//! `WordMap`.

use nearside::map::WordMap;

use super::Map;
use super::map::{kept, updated, upserted, whole_map_calls};
use crate::Rng;
use crate::history::{Access, Content};

/// The top byte of the values that are stored out of line.
const OUT_OF_LINE: u64 = 0xF9 << 56;

impl Map for WordMap<u64, u64> {
    fn read(&self, key: u64, rng: &mut Rng) -> Access {
        match rng.u8(..4) {
            0 => Access::Holds(self.contains_key(key)),
            1 => Access::Read(self.get_many([!key, key]).last().unwrap()),
            _ => Access::Read(self.get(key)),
        }
    }

    fn write(&self, key: u64, new: u64, rng: &mut Rng) -> Access {
        let new = if rng.u8(..4) == 0 {
            new | OUT_OF_LINE
        } else {
            new
        };
        let compared = |call: &dyn Fn(u64) -> Result<u64, Content>, left| {
            let expected = self.get(key).unwrap_or(new);
            match call(expected) {
                Ok(old) => {
                    assert_eq!(old, expected);
                    Access::Swap(Some(old), left)
                }
                Err(found) => {
                    assert_ne!(found, Some(expected));
                    Access::Left(found)
                }
            }
        };
        match rng.u8(..8) {
            0 => Access::Swap(self.insert(key, new), Some(new)),
            1 => Access::removal(self.remove(key)),
            2 => match self.try_insert(key, new) {
                Ok(()) => Access::Swap(None, Some(new)),
                Err(current) => Access::Left(Some(current)),
            },
            3 => kept(self.get_or_insert(key, new), new),
            4 => {
                let mut old = None;
                let result = self.update(key, |seen| {
                    old = Some(seen);
                    new
                });
                updated(result, old, new)
            }
            5 => upserted(new, |update| self.update_or_insert(key, update, new)),
            6 => compared(&|old| self.compare_and_swap(key, old, new), Some(new)),
            _ => compared(&|old| self.compare_and_remove(key, old), None),
        }
    }

    fn entries(&self, _: &mut Rng) -> Vec<(u64, u64)> {
        self.iter().collect()
    }

    fn get(&self, key: u64) -> Content {
        self.get(key)
    }

    fn insert(&self, key: u64, new: u64) -> Content {
        self.insert(key, new)
    }

    fn remove(&self, key: u64) -> Content {
        self.remove(key)
    }

    fn retain(&self, keep: impl Fn(u64, u64) -> bool) {
        self.retain(keep);
    }

    whole_map_calls!();
}
