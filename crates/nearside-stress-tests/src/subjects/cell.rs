//! `Rcu` and `ReplicatedRcu`.

use std::sync::Arc;

use nearside::rcu::{Rcu, Ref, ReplicatedRcu, pin};

use crate::history::{Access, Content};
use crate::{Rng, Value};

/// One published value. It starts as 0, which stands for nothing.
pub trait Published: Sync {
    /// Makes one.
    fn empty() -> Self;
    /// Makes any of the calls that read.
    fn read(&self, rng: &mut Rng) -> Access;
    /// Makes any of the calls that write, offering `new`.
    fn write(&self, new: u64, rng: &mut Rng) -> Access;
}

fn content(value: &Value) -> Content {
    Some(value.get()).filter(|&number| number != 0)
}

/// The writes that both types have.
macro_rules! shared_writes {
    ($cell:ident, $new:ident, $rng:ident) => {{
        let (mut old, agrees) = (None, $rng.bool());
        let mut change = |value: &Value| {
            old = content(value);
            Value::new($new)
        };
        match $rng.u8(..4) {
            0 => {
                $cell.store(Value::new($new));
                return Access::Store(Some($new));
            }
            1 => old = content(&$cell.swap(Value::new($new))),
            2 => $cell.update(change),
            _ => {
                let result = $cell.try_update(|it| Some(change(it)).filter(|_| agrees).ok_or(()));
                assert_eq!(result.is_ok(), agrees);
                if !agrees {
                    return Access::Left(old);
                }
            }
        }
        Access::Swap(old, Some($new))
    }};
}

impl Published for Rcu<Value> {
    fn empty() -> Self {
        Self::new(Value::new(0))
    }

    fn read(&self, rng: &mut Rng) -> Access {
        Access::Read(match rng.u8(..4) {
            0 => content(&self.load()),
            1 => content(&self.load_owned()),
            2 => content(self.get(&pin())),
            _ => {
                // A load that finds the thread's first slot taken goes another way.
                let first = Ref::map(self.load(), |value| value);
                let second = self.load();
                content(&first.clone());
                content(&second)
            }
        })
    }

    fn write(&self, new: u64, rng: &mut Rng) -> Access {
        match rng.u8(..6) {
            0 => {
                self.store_arc(Arc::new(Value::new(new)));
                Access::Store(Some(new))
            }
            1 => {
                let seen = self.load();
                match self.compare_and_swap(&seen, Value::new(new)) {
                    Ok(old) => {
                        assert_eq!(*old, *seen);
                        Access::Swap(content(&old), Some(new))
                    }
                    Err(back) => {
                        assert_eq!(back.get(), new);
                        // No value comes back, so the refusal was wrong if it is still there.
                        let now = self.load();
                        assert_ne!(*now, *seen);
                        Access::Left(content(&now))
                    }
                }
            }
            _ => shared_writes!(self, new, rng),
        }
    }
}

impl Published for ReplicatedRcu<Value> {
    fn empty() -> Self {
        Self::new(Value::new(0))
    }

    fn read(&self, rng: &mut Rng) -> Access {
        Access::Read(match rng.bool() {
            true => content(&self.load()),
            false => content(self.get(&pin())),
        })
    }

    fn write(&self, new: u64, rng: &mut Rng) -> Access {
        shared_writes!(self, new, rng)
    }
}
