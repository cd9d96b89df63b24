//! Published values.

use nearside_rcu::{Rcu, ReplicatedRcu};

use crate::memory::Meter;
use crate::report::{Section, Unit};
use crate::subjects::values::{Cached, Published, Smr, Swapped};
use crate::sweep::case::{Built, Case, Contender, Roles, Setup, Site, Studied, Suite, looping};

const MANY: u64 = 1_000;

pub fn add(suite: &mut Suite) {
    let store = Case::new("rcu/store", "stores to one value").writes(1.0);
    let cases = [
        Case::new("rcu/read", "loads of one value").alias("load/1 load/2"),
        Case::new("rcu/mixed", "loads of one value, 0.1% stores").writes(0.001),
        store.alias("store/1").threads(&[1]).extra(),
    ];
    let contenders = [
        Contender::ours(Rcu::NAME, one::<Rcu<u64>>),
        Contender::ours(ReplicatedRcu::NAME, one::<ReplicatedRcu<u64>>),
        Contender::peer(Swapped::NAME, one::<Swapped>),
        Contender::peer(Cached::NAME, one::<Cached>),
        Contender::peer(Smr::NAME, one::<Smr>),
    ];
    suite.family(cases, contenders);

    let bystander = "threads that only compute, while one stores to any of 1,000 values";
    let cases = [
        Case::new("rcu/many", "stores to any of 1,000 values"),
        Case::new("rcu/bystander", bystander).roles(Roles::Bystanders),
    ];
    let contenders = [
        Contender::ours(Rcu::NAME, many::<Rcu<u64>>),
        Contender::peer(Swapped::NAME, many::<Swapped>),
    ];
    suite.family(cases, contenders);

    let about = "memory while a reader keeps the first of many values of 1 KiB";
    suite.study("rcu/parked", about, parked);
}

pub fn one<P: Published + 'static>(_: &Site) -> Built {
    looping(P::new(1), |cell, thread| {
        let mut load = cell.reader();
        thread.drive(
            1,
            #[inline(always)]
            move |key, is_write| {
                if is_write {
                    cell.store(key);
                    0
                } else {
                    load()
                }
            },
        )
    })
}

fn many<P: Published + 'static>(_: &Site) -> Built {
    looping(Vec::from_iter((0..MANY).map(P::new)), |cells, thread| {
        // Each has had a reader, as it would in a server.
        cells.iter().for_each(|cell| _ = cell.reader()());
        thread.drive(MANY, |key, _| {
            cells[key as usize].store(key);
            0
        })
    })
}

fn parked(setup: &Setup, table: Section) -> Studied {
    let mut table =
        table
            .column("stores", "stores", Unit::Count)
            .column("peak", "most memory", Unit::Bytes);
    let rcu = Rcu::new(vec![0u8; 1024]);
    let (_parked, meter, stores) = (rcu.load(), Meter::start(), setup.size(200_000));
    let after_a_store = |_| {
        rcu.store(vec![1; 1024]);
        meter.bytes()
    };
    table.row([stores.into(), (0..stores).map(after_a_store).max().into()]);
    Ok(table)
}
