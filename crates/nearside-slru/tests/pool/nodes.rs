//! Frames on the node of the thread that reads a page in.

use std::time::Duration;

use nearside_numa::{Topology, pin_to_node};
use nearside_slru::{Error, Pool, WordPool};

use crate::support::*;

const NODES: [u32; 3] = [0, 2, 5];

fn machine() -> Topology {
    let nodes = Topology::builder().node(0, 0..2).node(2, 2..4);
    nodes.node(5, 4..6).build().unwrap()
}

#[test]
fn a_page_gets_a_frame_on_its_readers_node_and_evicts_only_there() {
    let _entered = machine().enter(0).unwrap();
    // The larger pool has several shards, and neither divides evenly.
    for frames in [31, 7001] {
        let pool = builder(frames).local_frames(true).build(Numbered).unwrap();
        let pages = |node: u32, count| (0..count as u64).map(move |it| u64::from(node) << 32 | it);
        for (node, count) in NODES.into_iter().zip([frames / 3, frames / 3, 3 * frames]) {
            pin_to_node(node).unwrap();
            for page in pages(node, count) {
                assert_eq!(stamp_of(&pool.write(page).unwrap()), page);
                assert_eq!(pool.node_of(page), Some(node));
            }
        }
        for page in pages(0, frames / 3).chain(pages(2, frames / 3)) {
            assert_eq!(stamp_of(&pool.try_read(page).unwrap()), page);
        }
        assert_eq!((pool.stats().resident, pool.node_of(0)), (frames, Some(0)));
        assert_eq!(pool.discard(..).unwrap(), frames);
        assert_eq!((get(&pool, 0), pool.node_of(0)), (0, Some(5)));
    }
}

#[test]
fn a_node_whose_frames_are_all_in_use_borrows_anothers() {
    let _entered = machine().enter(2).unwrap();
    let builder = builder(6).local_frames(true).frame_timeout(Duration::ZERO);
    let pool: Pool<_> = builder.build(Numbered).unwrap();
    let held: Vec<_> = (0..6).map(|page| pool.read(page).unwrap()).collect();
    let nodes = (0..6).filter_map(|page| pool.node_of(page));
    assert!(nodes.eq([2, 2, 5, 5, 0, 0]));
    assert!(held.iter().map(|bytes| stamp_of(bytes)).eq(0..6));
    assert!(matches!(pool.read(6), Err(Error::NoFreeFrame { .. })));
}

#[test]
fn words_are_local_too_and_interleaved_frames_have_no_node() {
    let _entered = machine().enter(0).unwrap();
    for local in [true, false] {
        let builder = WordPool::builder().frames(7).page_size(PAGE);
        let pool = builder.local_frames(local).build(Numbered).unwrap();
        for (node, first) in NODES.into_iter().zip([0, 10, 20]) {
            pin_to_node(node).unwrap();
            for page in first..first + 10 {
                assert_eq!(pool.update(page, 7, |_| Some(1)).unwrap(), Ok(page));
                assert_eq!([0, 7].map(|it| pool.load(page, it).unwrap()), [page, 1]);
                assert_eq!(pool.node_of(page), local.then_some(node));
            }
        }
    }
}
