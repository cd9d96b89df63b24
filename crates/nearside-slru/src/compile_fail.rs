//! Programs that must not compile. Rustdoc does not check why one fails, so each follows a twin
//! that compiles, and differs from it in one place.
//!
//! A shared guard borrows the pool.
//!
//! ```
//! # use {nearside_slru::*, std::{io::Result, rc::Rc, sync::Arc}};
//! fn f(pool: Pool<MemoryStore>) { let it = pool.read(0); drop(it); drop(pool) }
//! ```
//! ```compile_fail,E0505
//! # use {nearside_slru::*, std::{io::Result, rc::Rc, sync::Arc}};
//! fn f(pool: Pool<MemoryStore>) { let it = pool.read(0); drop(pool); drop(it) }
//! ```
//!
//! So does an exclusive one, also once it is downgraded.
//!
//! ```
//! # use {nearside_slru::*, std::{io::Result, rc::Rc, sync::Arc}};
//! fn f<'p>(pool: &'p Pool<MemoryStore>) -> PageRef<'p> { pool.write(0).unwrap().downgrade() }
//! ```
//! ```compile_fail
//! # use {nearside_slru::*, std::{io::Result, rc::Rc, sync::Arc}};
//! fn f<'p>(pool: &'p Pool<MemoryStore>) -> PageRef<'static> { pool.write(0).unwrap().downgrade() }
//! ```
//!
//! The bytes do not outlive their guard.
//!
//! ```
//! # use {nearside_slru::*, std::{io::Result, rc::Rc, sync::Arc}};
//! fn f(page: PageRef<'_>) { let it = &page[..]; drop(it); drop(page) }
//! ```
//! ```compile_fail,E0505
//! # use {nearside_slru::*, std::{io::Result, rc::Rc, sync::Arc}};
//! fn f(page: PageRef<'_>) { let it = &page[..]; drop(page); drop(it) }
//! ```
//!
//! Nor do they stay writable after a downgrade.
//!
//! ```
//! # use {nearside_slru::*, std::{io::Result, rc::Rc, sync::Arc}};
//! fn f(mut page: PageMut<'_>) { let bytes = &mut page[..]; bytes[0] = 1; page.downgrade(); }
//! ```
//! ```compile_fail,E0505
//! # use {nearside_slru::*, std::{io::Result, rc::Rc, sync::Arc}};
//! fn f(mut page: PageMut<'_>) { let bytes = &mut page[..]; page.downgrade(); bytes[0] = 1; }
//! ```
//!
//! A shared guard lends nothing to write.
//!
//! ```
//! # use {nearside_slru::*, std::{io::Result, rc::Rc, sync::Arc}};
//! fn f(mut page: PageMut<'_>) { page[0] = 1; }
//! ```
//! ```compile_fail,E0594
//! # use {nearside_slru::*, std::{io::Result, rc::Rc, sync::Arc}};
//! fn f(mut page: PageRef<'_>) { page[0] = 1; }
//! ```
//!
//! An exclusive guard stays on its thread.
//!
//! ```
//! # use {nearside_slru::*, std::{io::Result, rc::Rc, sync::Arc}};
//! fn f(page: PageRef<'_>) -> impl Send { page }
//! ```
//! ```compile_fail,E0277
//! # use {nearside_slru::*, std::{io::Result, rc::Rc, sync::Arc}};
//! fn f(page: PageMut<'_>) -> impl Send { page }
//! ```
//!
//! A store that is borrowed outlives the pool, which writes to it when dropped.
//!
//! ```
//! # use {nearside_slru::*, std::{io::Result, rc::Rc, sync::Arc}};
//! fn f(store: MemoryStore) { let pool = Pool::builder().build(&store); drop(pool); drop(store) }
//! ```
//! ```compile_fail,E0505
//! # use {nearside_slru::*, std::{io::Result, rc::Rc, sync::Arc}};
//! fn f(store: MemoryStore) { let pool = Pool::builder().build(&store); drop(store) }
//! ```
//!
//! Any thread may run the hook.
//!
//! ```
//! # use {nearside_slru::*, std::{io::Result, rc::Rc, sync::Arc}};
//! fn f(log: Arc<u8>) -> Builder<Pool<MemoryStore>> {
//!     Pool::builder().before_write(move |_, _| Ok(drop(log.clone())))
//! }
//! ```
//! ```compile_fail,E0277
//! # use {nearside_slru::*, std::{io::Result, rc::Rc, sync::Arc}};
//! fn f(log: Rc<u8>) -> Builder<Pool<MemoryStore>> {
//!     Pool::builder().before_write(move |_, _| Ok(drop(log.clone())))
//! }
//! ```
//!
//! Any thread may call the store.
//!
//! ```
//! # use {nearside_slru::*, std::{io::Result, rc::Rc, sync::Arc}};
//! struct Store(Arc<u8>);
//! impl PageStore for Store {
//!     fn read(&self, _: u64, _: &mut [u8]) -> Result<()> { Ok(()) }
//!     fn write(&self, _: u64, _: &[u8]) -> Result<()> { Ok(()) }
//!     fn sync(&self) -> Result<()> { Ok(()) }
//! }
//! ```
//! ```compile_fail,E0277
//! # use {nearside_slru::*, std::{io::Result, rc::Rc, sync::Arc}};
//! struct Store(Rc<u8>);
//! impl PageStore for Store {
//!     fn read(&self, _: u64, _: &mut [u8]) -> Result<()> { Ok(()) }
//!     fn write(&self, _: u64, _: &[u8]) -> Result<()> { Ok(()) }
//!     fn sync(&self) -> Result<()> { Ok(()) }
//! }
//! ```
