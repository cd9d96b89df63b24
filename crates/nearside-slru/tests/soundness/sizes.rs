//! Pages and stores of unusual size and alignment.

use std::io;

use nearside_slru::{MemoryStore, PageStore, Pool, WordPool};

use crate::support::{Numbered, get, pool, stamp, stamp_of};

#[test]
fn pages_of_any_size_do_not_overlap() {
    for size in [8, 24, 4104, (1 << 20) + 8] {
        let builder = Pool::builder().frames(4).page_size(size);
        let pool = builder.build(MemoryStore::new()).unwrap();
        let pages = [0, 1, u64::MAX - 1, u64::MAX];
        let mut guards = pages.map(|page| pool.create(page).unwrap());
        for guard in &mut guards {
            let page = guard.page();
            stamp(guard, !page);
        }
        drop(guards);
        (5..9).for_each(|page| drop(pool.create(page).unwrap()));
        for page in pages {
            let bytes = pool.read(page).unwrap();
            assert_eq!((bytes.len(), stamp_of(&bytes)), (size, !page));
            pool.read_at(page, size, &mut []).unwrap();
            for offset in [size, usize::MAX] {
                assert!(pool.read_at(page, offset, &mut [0]).is_err());
            }
        }
    }
}

#[test]
fn a_word_index_cannot_reach_another_frame() {
    let builder = WordPool::builder().frames(4).page_size(8);
    let pool = builder.build(Numbered).unwrap();
    for page in 0..4 {
        assert_eq!(pool.load(page, 0).unwrap(), page);
        for index in [1, usize::MAX / 8 + 1, usize::MAX] {
            assert!(pool.load(page, index).is_err());
            assert!(pool.update(page, index, |_| Some(9)).is_err());
        }
    }
}

#[test]
fn a_store_may_be_zero_sized_or_over_aligned() {
    #[repr(align(4096))]
    struct Aligned(Numbered);
    impl PageStore for Aligned {
        fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
            assert!(std::ptr::from_ref(self).is_aligned());
            self.0.read(page, buf)
        }
        fn write(&self, page: u64, buf: &[u8]) -> io::Result<()> {
            self.0.write(page, buf)
        }
        fn sync(&self) -> io::Result<()> {
            self.0.sync()
        }
    }
    assert_eq!(get(&pool(4, Numbered), 7), 7);
    assert_eq!(get(&pool(4, Aligned(Numbered)), 7), 7);
}
