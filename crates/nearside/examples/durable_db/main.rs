//! A small durable database: how the pool, the cache and the transactions work together.
//!
//! ```sh
//! cargo run --release -p nearside --example durable_db -- DIRECTORY
//! ```
//!
//! Each run adds to the same ledger. Kill one at any moment, and the next recovers.
//!
//! | File | Shows |
//! |---|---|
//! | `session.rs` | The commit protocol; CREATE and DROP through the shared `Cache` |
//! | `db.rs` | Recovery, the checkpoint with its redo point, vacuum and truncation |
//! | `heap.rs` | Tables as relations in one `Pool`; visibility, write conflicts and freezing |
//! | `page.rs`, `wal.rs` | The layout of a page, and a write-ahead log |

#![cfg_attr(not(unix), allow(unused))]

#[cfg(unix)]
mod db;
mod error;
#[cfg(unix)]
mod heap;
mod page;
#[cfg(unix)]
mod session;
mod wal;

#[cfg(unix)]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use error::Error;
    use session::Session;

    const ACCOUNTS: u64 = 16;
    const TELLERS: u64 = 4;
    const DEPOSITS_EACH: u64 = 200;

    let directory = std::env::args_os().nth(1).ok_or("name a directory")?;
    let db = db::Db::open(directory.as_ref(), 256)?;

    let mut session = Session::begin(&db)?;
    match session.create_table("ledger") {
        Ok(()) | Err(Error::TableExists(_)) => session.commit()?,
        Err(error) => return Err(error.into()),
    }

    let deposit = |account| {
        let mut session = Session::begin(&db)?;
        let balance = session.get("ledger", account)?.unwrap_or(0);
        session.set("ledger", account, Some(balance + 1))?;
        session.commit()
    };
    let teller = |number: u64| {
        for turn in 0..DEPOSITS_EACH {
            while let Err(error) = deposit((number + turn) % ACCOUNTS) {
                match error {
                    Error::Conflict => std::thread::yield_now(),
                    Error::PageFull => _ = db.vacuum()?,
                    error => return Err(error),
                }
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let tellers = Vec::from_iter((0..TELLERS).map(|it| scope.spawn(move || teller(it))));
        (tellers.into_iter()).try_for_each(|it| it.join().expect("no teller panics"))
    })?;

    // A session that is dropped leaves no trace, in the catalog either.
    Session::begin(&db)?.drop_table("ledger")?;

    let removed = db.vacuum()?;
    let total: i64 = Session::begin(&db)?.scan("ledger")?.values().sum();
    println!("the ledger has {total} deposits; the last vacuum removed {removed} versions");
    Ok(())
}

#[cfg(not(unix))]
fn main() {
    eprintln!("this example needs Unix");
}
