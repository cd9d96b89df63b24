//! The main calls of every crate, written as a user would, through the facade. Programs that
//! look like these must keep compiling.

use std::error::Error;
use std::io;

use nearside::cache::{Cache, LoadError, Lookup};
use nearside::map::{HashMap, ReplicatedMap, WordMap};
use nearside::numa::Placement;
use nearside::rcu::{Rcu, flush, pin};
use nearside::slru::{PageStore, Pool};
use nearside::txn::Transactions;

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

#[test]
fn published_values() -> Outcome {
    let rcu = Rcu::new(1);
    rcu.store(2);
    rcu.update(|old: &i32| -> i32 { old + 1 });
    let owned: std::sync::Arc<i32> = rcu.load_owned();
    assert_eq!((*rcu.load(), *owned, *rcu.get(&pin())), (3, 3, 3));
    Ok(flush()?)
}

#[test]
fn maps() -> Outcome {
    let map = HashMap::<String, u8>::builder()
        .placement(Placement::Interleaved)
        .build()?;
    map.pin().insert("a".to_owned(), 1);
    map.shrink_to_fit();
    assert_eq!((map.pin().get("a"), map.len()), (Some(&1), 1));

    let keyed = HashMap::with_capacity_and_hasher(4, std::hash::RandomState::new());
    assert_eq!(keyed.pin().get_or_insert_with(1, || 2), &2);

    let words = WordMap::<u64, u32>::with_capacity(4);
    assert_eq!(
        (words.insert(1, 2), words.update(1, |old: u32| old + 1)),
        (None, Some(3))
    );
    assert_eq!(
        (words.get(1), words.remove(1), words.len()),
        (Some(3), Some(3), 0)
    );

    let replicas = ReplicatedMap::<u8, u8>::new();
    _ = replicas.insert(1, 2);
    assert_eq!(replicas.pin().get(&1), Some(&2));
    replicas.remove(&1);
    assert_eq!(replicas.pin().get(&1), None);
    Ok(())
}

#[test]
fn caches() -> Outcome {
    let cache = Cache::<String, Vec<u8>>::builder()
        .max_bytes(1 << 20)
        .weigher(|key: &String, value: &Vec<u8>| -> usize { key.len() + value.len() })
        .max_negative_bytes(1 << 16)
        .build()?;
    _ = cache.insert("a".to_owned(), vec![1]);
    _ = cache.insert_absent("b".to_owned());
    assert!(matches!(cache.get("a"), Lookup::Found(value) if *value == [1]));
    assert!(matches!(cache.get("b"), Lookup::Absent));

    let failed: Result<_, LoadError<io::Error>> =
        cache.get_or_load("c", || Err(io::Error::other("no")));
    assert!(failed.is_err());
    cache.invalidate("a");
    cache.invalidate_if(|key: &String| -> bool { key == "b" });
    assert!(matches!(
        (cache.get("a"), cache.get("b")),
        (Lookup::Unknown, Lookup::Unknown)
    ));
    cache.invalidate_all();
    Ok(())
}

/// Every page reads as its own number, and writes go nowhere.
struct Numbered;

impl PageStore for Numbered {
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
        buf.fill(page as u8);
        Ok(())
    }

    fn write(&self, _page: u64, _buf: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn pools() -> Outcome {
    let pool = Pool::builder().frames(4).build(Numbered)?;
    pool.create(1)?[0] = 9;
    pool.write(2)?[1] = 8;
    let mut bytes = [0u8; 2];
    pool.read_at(2, 0, &mut bytes)?;
    assert_eq!(
        (bytes, &pool.read(1)?[..2], pool.read(3)?.len()),
        ([2, 8], &[9, 0][..], 8192)
    );
    Ok(pool.checkpoint()?)
}

#[test]
fn transactions() -> Outcome {
    let txns = Transactions::in_memory();
    let (kept, undone) = (txns.begin()?, txns.begin()?);
    let (id, other, before) = (kept.id(), undone.id(), txns.snapshot());
    assert!(kept.snapshot().sees(id)?);
    kept.commit()?;
    undone.abort();
    let after = txns.snapshot();
    assert_eq!(
        (before.sees(id)?, after.sees(id)?, after.sees(other)?),
        (false, true, false)
    );
    assert!(txns.horizon() <= id);
    Ok(txns.checkpoint()?)
}
