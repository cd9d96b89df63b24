//! Programs that must not compile. Rustdoc does not check why one fails, so each follows a twin
//! that compiles, and differs from it in one place.
//!
//! A `Ref` borrows the cache.
//!
//! ```
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(cache: Cache<u8, u8>) { let it = cache.get(&1); drop(it); drop(cache) }
//! ```
//! ```compile_fail,E0505
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(cache: Cache<u8, u8>) { let it = cache.get(&1); drop(cache); drop(it) }
//! ```
//!
//! So does one that was loaded, and then narrowed.
//!
//! ```
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f<'c>(cache: &'c Cache<u8, u8>) -> Ref<'c, u8> {
//!     Ref::map(cache.get_or_load(&1, || Err(())).unwrap().unwrap(), |it| it)
//! }
//! ```
//! ```compile_fail
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f<'c>(cache: &'c Cache<u8, u8>) -> Ref<'static, u8> {
//!     Ref::map(cache.get_or_load(&1, || Err(())).unwrap().unwrap(), |it| it)
//! }
//! ```
//!
//! So does an entry from an iterator.
//!
//! ```
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(cache: Cache<u8, u8>) { let it = cache.iter().next(); drop(it); drop(cache) }
//! ```
//! ```compile_fail,E0505
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(cache: Cache<u8, u8>) { let it = cache.iter().next(); drop(cache); drop(it) }
//! ```
//!
//! A value does not outlive its `Ref`.
//!
//! ```
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(value: Ref<'_, String>) { let it = value.as_str(); drop(it); drop(value) }
//! ```
//! ```compile_fail,E0505
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(value: Ref<'_, String>) { let it = value.as_str(); drop(value); drop(it) }
//! ```
//!
//! A `Ref` cannot be narrowed to a local.
//!
//! ```
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(value: Ref<'_, u8>) -> Ref<'_, u8> { let local = 1; Ref::map(value, |it| it) }
//! ```
//! ```compile_fail,E0597
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(value: Ref<'_, u8>) -> Ref<'_, u8> { let local = 1; Ref::map(value, |it| &local) }
//! ```
//!
//! A `Ref` crosses threads only if its target is `Sync`.
//!
//! ```
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(value: Ref<'_, u8>) -> impl Send { value }
//! ```
//! ```compile_fail,E0277
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(value: Ref<'_, Cell<u8>>) -> impl Send { value }
//! ```
//!
//! Any thread may read a value.
//!
//! ```
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(_: Cache<u8, Mutex<u8>>) {}
//! ```
//! ```compile_fail,E0277
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(_: Cache<u8, Cell<u8>>) {}
//! ```
//!
//! Any thread may drop a key.
//!
//! ```
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(_: Cache<&'static Mutex<u8>, u8>) {}
//! ```
//! ```compile_fail,E0277
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(_: Cache<MutexGuard<'static, u8>, u8>) {}
//! ```
//!
//! It may be dropped at any later time.
//!
//! ```
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f<'a>(text: &'static str) { Cache::builder().max_entries(1).build().unwrap().insert(1, text); }
//! ```
//! ```compile_fail,E0521
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f<'a>(text: &'a str) { Cache::builder().max_entries(1).build().unwrap().insert(1, text); }
//! ```
//!
//! A cache is invariant, or a function could be stored as one that takes any lifetime.
//!
//! ```
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(cache: &Cache<u8, fn(&u8)>) -> &Cache<u8, fn(&u8)> { cache }
//! ```
//! ```compile_fail,E0308
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(cache: &Cache<u8, fn(&u8)>) -> &Cache<u8, fn(&'static u8)> { cache }
//! ```
//!
//! A cache is shared only if its hasher can be.
//!
//! ```
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(cache: Cache<u8, u8, Mutex<u8>>) -> impl Sync { cache }
//! ```
//! ```compile_fail,E0277
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(cache: Cache<u8, u8, Cell<u8>>) -> impl Sync { cache }
//! ```
//!
//! Other threads get a loader's error.
//!
//! ```
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(cache: Cache<u8, u8>) { _ = cache.get_or_load(&1, || Err(Arc::new(1))); }
//! ```
//! ```compile_fail,E0277
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(cache: Cache<u8, u8>) { _ = cache.get_or_load(&1, || Err(Rc::new(1))); }
//! ```
//!
//! A load is `Send` only if its loader is.
//!
//! ```
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(cache: &Cache<u8, u8>, one: Arc<u8>) -> impl Send {
//!     cache.get_or_load_async(&1, || async move { Err(*one) })
//! }
//! ```
//! ```compile_fail,E0277
//! # use {nearside_cache::*, std::{cell::Cell, rc::Rc, sync::*}};
//! fn f(cache: &Cache<u8, u8>, one: Rc<u8>) -> impl Send {
//!     cache.get_or_load_async(&1, || async move { Err(*one) })
//! }
//! ```
