//! The `kv_store` example.

#[path = "../examples/kv_store/bank.rs"]
mod bank;
#[path = "../examples/kv_store/catalog.rs"]
mod catalog;
#[path = "../examples/kv_store/error.rs"]
mod error;
#[path = "../examples/kv_store/rows.rs"]
mod rows;
#[path = "../examples/kv_store/store.rs"]
mod store;

use std::thread;
use std::time::Duration;

use bank::{Bank, OPENING_BALANCE, TABLE};
use error::Error;
use store::{Settings, Store};

#[test]
fn every_snapshot_has_the_same_total_and_no_transfer_is_lost() {
    const TELLERS: u64 = 4;
    const TRANSFERS: usize = 1500;
    for accounts in [2, 50] {
        let store = Store::new().unwrap();
        let bank = Bank::open(&store, accounts).unwrap();
        let total = accounts as i64 * OPENING_BALANCE;
        let totals = bank.run(TELLERS, TRANSFERS).unwrap();
        assert!(totals.iter().all(|&it| it == total), "{totals:?}");

        let mut expected: Vec<_> = (0..accounts).map(|it| (it, OPENING_BALANCE)).collect();
        for (from, to, amount) in (0..TELLERS).flat_map(|it| bank.orders(it).take(TRANSFERS)) {
            expected[from as usize].1 -= amount;
            expected[to as usize].1 += amount;
        }
        (0..2).for_each(|_| _ = store.vacuum().unwrap());
        assert_eq!(store.read().scan(TABLE).unwrap(), expected);
        let stats = store.stats();
        assert_eq!(stats.versions as u64, accounts);
        assert!(stats.statuses < 5, "{stats:?}");
    }
}

#[test]
fn vacuum_keeps_what_a_snapshot_needs() {
    let store = Store::new().unwrap();
    let bank = Bank::open(&store, 3).unwrap();
    let old = store.read();
    bank.transfer(0, 1, 10).unwrap();
    let mut writer = store.write().unwrap();
    writer.set(TABLE, 2, None).unwrap();
    writer.commit().unwrap();
    store.write().unwrap().set(TABLE, 9, Some(1)).unwrap();

    (0..3).for_each(|_| assert_eq!(store.vacuum().unwrap(), 0));
    assert_eq!(old.scan(TABLE).unwrap(), [(0, 1000), (1, 1000), (2, 1000)]);
    drop(old);
    assert_eq!(store.vacuum().unwrap(), 5);
    assert_eq!(store.read().scan(TABLE).unwrap(), [(0, 990), (1, 1010)]);
}

#[test]
fn the_first_writer_wins_unless_it_aborts() {
    let store = Store::new().unwrap();
    let patience = Duration::from_secs(200);
    store.settings.store(Settings { patience });
    store.create_table("t").unwrap();
    for (key, commits) in [(1, true), (2, false)] {
        let [mut older, mut first, mut younger] = [(); 3].map(|()| store.write().unwrap());
        first.set("t", key, Some(1)).unwrap();
        assert_eq!(first.get("t", key).unwrap(), Some(1));
        assert_eq!(older.get("t", key).unwrap(), None);
        assert!(matches!(
            younger.set("t", key, Some(3)),
            Err(Error::Conflict)
        ));
        thread::scope(|scope| {
            let waiter =
                scope.spawn(move || older.set("t", key, Some(2)).and_then(|()| older.commit()));
            if commits {
                first.commit().unwrap();
            } else {
                drop(first);
            }
            assert_eq!(waiter.join().unwrap().is_err(), commits);
        });
    }
    assert_eq!(store.read().scan("t").unwrap(), [(1, 1), (2, 2)]);
    assert_eq!(store.stats().conflicts, 3);
}

#[test]
fn the_catalog_forgets_a_miss_when_the_table_is_created() {
    let store = Store::new().unwrap();
    for name in (0..200).map(|number| format!("table {number}")) {
        assert!(matches!(
            store.read().get(&name, 1),
            Err(Error::NoSuchTable(_))
        ));
        store.create_table(&name).unwrap();
        let mut writer = store.write().unwrap();
        assert_eq!(writer.scan(&name).unwrap(), []);
        writer.set(&name, 1, Some(1)).unwrap();
        writer.commit().unwrap();
    }
    assert!(matches!(
        store.create_table("table 150"),
        Err(Error::TableExists(_))
    ));
    for name in ["", &"x".repeat(64)] {
        assert!(matches!(store.create_table(name), Err(Error::BadName(_))));
    }
}
