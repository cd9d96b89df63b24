//! A cache beside its model, and the calls that return at once.

use std::cell::{RefCell, RefMut};
use std::mem;
use std::time::Duration;

use arbitrary::Arbitrary;
use nearside::cache::{Admission, Clock, ManualClock, RemovalCause};
use nearside_fuzz::Tracked;

use crate::model::{Model, Wishes};
use crate::setup::{Heard, Setup, Subject, Terms};

/// Low keys are likely to meet again.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Key(u8);

impl Key {
    pub fn word(self) -> u64 {
        u64::from(self.0 >> (self.0 % 8))
    }
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Call {
    Get(Key),
    Insert(Key, Terms),
    InsertPinned(Key, Terms),
    InsertWithTtl(Key, Terms, u8),
    InsertAbsent(Key),
    Invalidate(Key),
    InvalidateMultiplesOf(u8),
    InvalidateAll,
    Remove(Key),
    Upsert(Key, Terms),
    /// Withholds the key for as long as it takes to try to insert it.
    Withhold(Key),
    Upkeep,
    SetBudget {
        negative: bool,
        to: u8,
    },
    Wait(u8),
    /// Looks at every key, by lookup and by iteration.
    Audit,
}

pub struct World<'a> {
    pub cache: Subject,
    setup: &'a Setup,
    clock: ManualClock,
    heard: Heard,
    model: RefCell<Model<'a>>,
}

impl<'a> World<'a> {
    pub fn new(setup: &'a Setup) -> Self {
        let (clock, heard) = (ManualClock::new(), Heard::default());
        let cache = setup.build(clock.clone(), heard.clone());
        Self {
            cache,
            setup,
            clock,
            heard,
            model: RefCell::new(Model::new(setup)),
        }
    }

    pub fn model(&self) -> RefMut<'_, Model<'a>> {
        self.model.borrow_mut()
    }

    pub fn settle(&self) {
        let heard = mem::take(&mut *self.heard.lock().unwrap());
        self.model().settle(heard, self.cache.stats());
    }

    pub fn peek(&self, key: u64) {
        self.model()
            .check_lookup(key, self.cache.peek(&key).map(|it| it.get()));
    }

    pub fn flush(&self) {
        self.cache.flush().unwrap();
        self.settle();
        self.model().check_flushed();
    }

    fn insert(&self, key: u64, terms: Option<Terms>, wishes: Wishes) {
        self.model().overwrite(key, RemovalCause::Replaced);
        let answer = terms.map(|terms| self.model().number(terms));
        let admission = match (answer.map(Tracked::new), wishes.life) {
            (None, _) => self.cache.insert_absent(key),
            (Some(value), Some(life)) => {
                self.cache
                    .insert_with_ttl(key, value, Duration::from_secs(life))
            }
            (Some(value), None) if wishes.pinned => self.cache.insert_pinned(key, value),
            (Some(value), None) => self.cache.insert(key, value),
        };
        if admission == Admission::Kept {
            self.model().keep(key, answer, wishes);
        }
        self.settle();
        self.peek(key);
    }

    fn upsert(&self, key: u64, terms: Terms) {
        let known = self.cache.peek(&key).found().map(|it| it.get());
        let pinned = known.is_some() && self.model().is_pinned(key);
        self.model().overwrite(key, RemovalCause::Replaced);
        let (number, refusals) = (
            self.model().number(terms),
            self.cache.stats().refused_too_large,
        );
        self.cache.upsert(key, |old| {
            assert_eq!(old.map(Tracked::get), known);
            Tracked::new(number)
        });
        if self.cache.stats().refused_too_large == refusals {
            self.model()
                .keep(key, Some(number), Wishes { pinned, life: None });
        }
    }

    /// A load that this overtakes gains waiters until it ends, so it is for when there is none.
    pub fn invalidate_tag(&self, key: u64) {
        self.cache.invalidate_tag(Setup::tag(key));
        self.invalidate_where(|&other| Setup::tag(other) == Setup::tag(key));
        self.settle();
    }

    fn invalidate_where(&self, matches: impl Fn(&u64) -> bool) {
        let mut model = self.model();
        for key in model.keys().into_iter().filter(matches) {
            model.overwrite(key, RemovalCause::Invalidated);
        }
    }

    fn set_budget(&self, negative: bool, amount: usize) {
        let result = match (negative, self.setup.bytes) {
            (false, false) => self.cache.set_max_entries(amount),
            (false, true) => self.cache.set_max_bytes(amount),
            (true, false) => self.cache.set_max_negative_entries(amount),
            (true, true) => self.cache.set_max_negative_bytes(amount),
        };
        match result {
            Ok(()) => self.model().budgets[usize::from(negative)] = amount as u64,
            Err(error) => assert!(!negative && self.model().has_pinned(), "{error}"),
        }
    }

    fn audit(&self) {
        let mut visited = Vec::from_iter(
            self.cache
                .iter()
                .map(|it| (*it.key(), it.value().map(Tracked::get))),
        );
        visited.sort_unstable();
        let keys = self.model().keys();
        let found = keys.into_iter().filter_map(|key| {
            self.peek(key);
            let lookup = self.cache.peek(&key).map(|it| it.get());
            (!lookup.is_unknown()).then(|| (key, lookup.found()))
        });
        assert_eq!(visited, Vec::from_iter(found));
    }

    pub fn call(&self, call: Call) {
        let plain = Wishes::default();
        match call {
            Call::Get(key) => {
                let lookup = self.cache.get(&key.word()).map(|it| it.get());
                self.model().check_lookup(key.word(), lookup);
                self.model().touch(key.word(), !lookup.is_unknown());
            }
            Call::Insert(key, terms) => self.insert(key.word(), Some(terms), plain),
            Call::InsertPinned(key, terms) => self.insert(
                key.word(),
                Some(terms),
                Wishes {
                    pinned: true,
                    ..plain
                },
            ),
            Call::InsertWithTtl(key, terms, life) => {
                let life = Some(u64::from(life % 8));
                self.insert(key.word(), Some(terms), Wishes { life, ..plain });
            }
            Call::InsertAbsent(key) => self.insert(key.word(), None, plain),
            Call::Invalidate(key) => {
                let known = !self.cache.peek(&key.word()).is_unknown();
                assert_eq!(self.cache.invalidate(&key.word()), known);
                self.model()
                    .overwrite(key.word(), RemovalCause::Invalidated);
            }
            Call::InvalidateMultiplesOf(divisor) => {
                let matches = |key: &u64| key.is_multiple_of(u64::from(divisor % 8) + 2);
                self.cache.invalidate_if(matches);
                self.invalidate_where(matches);
            }
            Call::InvalidateAll => {
                self.cache.invalidate_all();
                self.invalidate_where(|_| true);
            }
            Call::Remove(key) => {
                let known = self.cache.peek(&key.word()).found().map(|it| it.get());
                assert_eq!(self.cache.remove(&key.word()).map(|it| it.get()), known);
                self.model()
                    .overwrite(key.word(), RemovalCause::Invalidated);
            }
            Call::Upsert(key, terms) => self.upsert(key.word(), terms),
            Call::Withhold(key) => {
                let _guard = self.cache.withhold(&key.word());
                self.model()
                    .overwrite(key.word(), RemovalCause::Invalidated);
                assert_eq!(self.cache.insert_absent(key.word()), Admission::Withheld);
            }
            Call::Upkeep => {
                self.cache.upkeep();
                self.settle();
                self.model().check_flushed();
            }
            Call::SetBudget { negative, to } => self.set_budget(negative, self.setup.amount(to)),
            Call::Wait(seconds) => {
                self.clock
                    .advance(Duration::from_secs(u64::from(seconds % 4)));
                self.model().now = self.clock.now().as_secs();
            }
            Call::Audit => self.audit(),
        }
        self.settle();
    }
}
