//! Programs that must not compile, each beside a twin that does.

nearside_sync::compile_fail_tests! {
    a_shared_guard_borrows_its_pool: E0505
    { use nearside_slru::{MemoryStore, Pool};
      let pool = Pool::builder().frames(4).build(MemoryStore::new()).unwrap();
      let held = pool.read(0); }
    accepts {} refuses { drop(pool); }
    { drop(held); }

    an_exclusive_guard_borrows_its_pool: E0505
    { use nearside_slru::{MemoryStore, Pool};
      let pool = Pool::builder().frames(4).build(MemoryStore::new()).unwrap();
      let held = pool.create(0); }
    accepts {} refuses { drop(pool); }
    { drop(held); }

    a_downgraded_guard_borrows_its_pool: E0505
    { use nearside_slru::{MemoryStore, Pool};
      let pool = Pool::builder().frames(4).build(MemoryStore::new()).unwrap();
      let held = pool.create(0).unwrap().downgrade(); }
    accepts {} refuses { drop(pool); }
    { drop(held); }

    a_pin_borrows_its_pool: E0505
    { use nearside_slru::{MemoryStore, Pool};
      let pool = Pool::builder().frames(4).build(MemoryStore::new()).unwrap();
      let held = pool.pin(0); }
    accepts {} refuses { drop(pool); }
    { drop(held); }

    bytes_are_not_read_across_an_upgrade: E0505
    { use nearside_slru::{MemoryStore, Pool};
      let pool = Pool::builder().frames(4).build(MemoryStore::new()).unwrap();
      let page = pool.create(0).unwrap().downgrade(); let bytes = &page[..]; }
    accepts {} refuses { _ = pool.upgrade(page); }
    { assert_eq!(bytes[0], 0); }

    bytes_borrow_their_guard: E0505
    { use nearside_slru::{MemoryStore, Pool};
      let pool = Pool::builder().frames(4).build(MemoryStore::new()).unwrap();
      let page = pool.create(0).unwrap().downgrade(); let bytes = &page[..]; }
    accepts {} refuses { drop(page); }
    { assert_eq!(bytes[0], 0); }

    bytes_are_not_written_after_a_downgrade: E0505
    { use nearside_slru::{MemoryStore, Pool};
      let pool = Pool::builder().frames(4).build(MemoryStore::new()).unwrap();
      let mut page = pool.create(0).unwrap(); let bytes = &mut page[..]; }
    accepts {} refuses { page.downgrade(); }
    { bytes[0] = 1; }

    a_shared_guard_lends_nothing_to_write: E0594
    { use nearside_slru::{MemoryStore, Pool};
      let pool = Pool::builder().frames(4).build(MemoryStore::new()).unwrap();
      let mut page = pool.create(0).unwrap() }
    accepts {} refuses { .downgrade() }
    { ; page[0] = 1; }

    an_exclusive_guard_is_not_send: E0277
    { type T = }
    accepts { nearside_slru::PageRef<'static> } refuses { nearside_slru::PageMut<'static> }
    { ; fn check<X: Send>() {} check::<T>(); }

    a_pool_borrows_its_store_until_it_is_dropped: E0505
    { let store = nearside_slru::MemoryStore::new();
      let _pool = nearside_slru::Pool::builder().frames(4).build(&store); }
    accepts {} refuses { drop(store); }
    {}

    the_hook_is_shared_among_threads: E0277
    { type T = }
    accepts { std::sync::Arc<u8> } refuses { std::rc::Rc<u8> }
    { ; use nearside_slru::{MemoryStore, Pool}; let log = T::new(1);
      _ = Pool::<MemoryStore>::builder().before_write(move |_, _| Ok(drop(log.clone()))); }

    the_store_is_shared_among_threads: E0277
    { type T = }
    accepts { std::sync::Arc<u8> } refuses { std::rc::Rc<u8> }
    { ; use std::io::Result; struct Store(T);
      impl nearside_slru::PageStore for Store {
          fn read(&self, _: u64, _: &mut [u8]) -> Result<()> { Ok(()) }
          fn write(&self, _: u64, _: &[u8]) -> Result<()> { Ok(()) }
          fn sync(&self) -> Result<()> { Ok(()) }
      } }
}
