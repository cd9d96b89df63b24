//! Work whose outcome can be checked after a crash, and the check.
//!
//! Each worker numbers its transactions, and stores the number in the same transaction. A teller's
//! also moves money between two accounts. The builder's replaces its table with a new one.

use std::collections::BTreeMap;
use std::path::Path;
use std::thread;
use std::time::Duration;

use super::db::Db;
use super::error::Error;
use super::session::Session;

pub const WORKERS: usize = 4;
const BUILDER: u64 = 0;
const ACCOUNTS: u64 = 40;
/// Far fewer than there are pages, so that pages are written at any moment.
const FRAMES: usize = 12;

pub fn create(directory: &Path) -> Result<(), Error> {
    let db = Db::open(directory, FRAMES)?;
    let mut session = Session::begin(&db)?;
    (["bank", "numbers", "t0"].iter()).try_for_each(|name| session.create_table(name))?;
    session.set("t0", 0, Some(0))?;
    session.commit()
}

/// The accounts of a teller's transaction.
fn accounts(worker: u64, number: i64) -> [u64; 2] {
    let mut random = fastrand::Rng::with_seed(worker << 32 | number as u64);
    [(); 2].map(|()| random.u64(..ACCOUNTS))
}

fn attempt(db: &Db, worker: u64, commits: bool) -> Result<i64, Error> {
    let mut session = Session::begin(db)?;
    let number = session.get("numbers", worker * 4)?.unwrap_or(0) + 1;
    session.set("numbers", worker * 4, Some(number))?;
    if worker == BUILDER {
        session.drop_table(&format!("t{}", number - 1))?;
        session.create_table(&format!("t{number}"))?;
        session.set(
            &format!("t{number}"),
            0,
            Some(if commits { number } else { -1 }),
        )?;
    } else {
        for (account, change) in accounts(worker, number).into_iter().zip([-number, number]) {
            let balance = session.get("bank", account)?.unwrap_or(0);
            session.set("bank", account, Some(balance + change))?;
        }
    }
    match commits {
        true => session.commit().map(|()| number),
        false => Err(Error::Conflict),
    }
}

/// Recovers, and works until the process is killed or its output is closed.
pub fn run(directory: &Path, seed: u64) -> ! {
    println!("\nrecovering");
    let db = &Db::open(directory, FRAMES).unwrap();
    println!("recovered");
    thread::scope(|scope| {
        for worker in 0..WORKERS as u64 {
            let mut random = fastrand::Rng::with_seed(seed + worker);
            scope.spawn(move || {
                let _exit = nearside_testkit::on_drop(|| std::process::exit(1));
                loop {
                    match attempt(db, worker, random.u8(..4) > 0) {
                        Ok(number) => println!("committed {worker} {number}"),
                        Err(Error::Conflict) => thread::yield_now(),
                        Err(Error::PageFull) => _ = db.vacuum().unwrap(),
                        Err(error) => panic!("{error}"),
                    }
                }
            });
        }
        let _exit = nearside_testkit::on_drop(|| std::process::exit(1));
        let mut random = fastrand::Rng::with_seed(seed);
        loop {
            thread::sleep(Duration::from_millis(random.u64(..40)));
            match random.bool() {
                true => db.checkpoint().unwrap(),
                false => _ = db.vacuum().unwrap(),
            }
        }
    })
}

/// Checks that the database is exactly what each worker's first transactions make it, and that
/// those are the `acknowledged` ones, or one more. Returns their numbers.
pub fn check(directory: &Path, acknowledged: [i64; WORKERS]) -> Result<[i64; WORKERS], String> {
    let found = read(directory).map_err(|error| error.to_string())?;
    let numbers = found.numbers;
    if (numbers.iter().zip(acknowledged)).any(|(&has, acked)| has != acked && has != acked + 1) {
        return Err(format!(
            "{acknowledged:?} were acknowledged, and {numbers:?} are there"
        ));
    }
    let mut bank = BTreeMap::new();
    for worker in (0..WORKERS as u64).filter(|&it| it != BUILDER) {
        for number in 1..=numbers[worker as usize] {
            for (account, change) in accounts(worker, number).into_iter().zip([-number, number]) {
                *bank.entry(account).or_insert(0) += change;
            }
        }
    }
    let built = numbers[BUILDER as usize];
    let expected = Contents {
        numbers,
        bank,
        tables: vec![(built, Some(built))],
    };
    match found == expected {
        true => Ok(numbers),
        false => Err(format!("found {found:?}, expected {expected:?}")),
    }
}

#[derive(Debug, PartialEq)]
struct Contents {
    numbers: [i64; WORKERS],
    bank: BTreeMap<u64, i64>,
    /// The builder's tables, each with its row.
    tables: Vec<(i64, Option<i64>)>,
}

fn read(directory: &Path) -> Result<Contents, Error> {
    let db = Db::open(directory, FRAMES)?;
    // It meets every version, so it fails if the status of one has been truncated.
    db.vacuum()?;
    let session = Session::begin(&db)?;
    let rows = session.scan("numbers")?;
    let numbers = std::array::from_fn(|it| rows.get(&(it as u64 * 4)).copied().unwrap_or(0));
    let mut tables = Vec::new();
    for number in 0..=numbers[BUILDER as usize] + 2 {
        match session.get(&format!("t{number}"), 0) {
            Err(Error::NoSuchTable(_)) => {}
            row => tables.push((number, row?)),
        }
    }
    let bank = session.scan("bank")?;
    Ok(Contents {
        numbers,
        bank,
        tables,
    })
}
