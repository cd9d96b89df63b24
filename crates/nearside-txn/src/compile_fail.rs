//! Programs that must not compile. Rustdoc does not check why one fails, so each follows a twin
//! that compiles, and differs from it in one place.
//!
//! A transaction ends once.
//!
//! ```
//! # use {nearside_txn::*, std::{rc::Rc, sync::Arc}};
//! fn f(txn: Txn) { txn.id(); txn.abort(); }
//! ```
//! ```compile_fail,E0382
//! # use {nearside_txn::*, std::{rc::Rc, sync::Arc}};
//! fn f(txn: Txn) { txn.commit(); txn.abort(); }
//! ```
//!
//! A savepoint is rolled back once.
//!
//! ```
//! # use {nearside_txn::*, std::{rc::Rc, sync::Arc}};
//! fn f(txn: &mut Txn, [a, b]: [Savepoint; 2]) { _ = (txn.rollback_to(a), txn.rollback_to(b)); }
//! ```
//! ```compile_fail,E0382
//! # use {nearside_txn::*, std::{rc::Rc, sync::Arc}};
//! fn f(txn: &mut Txn, [a, b]: [Savepoint; 2]) { _ = (txn.rollback_to(a), txn.rollback_to(a)); }
//! ```
//!
//! A shared transaction cannot make savepoints.
//!
//! ```
//! # use {nearside_txn::*, std::{rc::Rc, sync::Arc}};
//! fn f(txn: &mut Txn) { _ = txn.savepoint(); }
//! ```
//! ```compile_fail,E0596
//! # use {nearside_txn::*, std::{rc::Rc, sync::Arc}};
//! fn f(txn: &Txn) { _ = txn.savepoint(); }
//! ```
//!
//! A wait borrows the `Transactions`.
//!
//! ```
//! # use {nearside_txn::*, std::{rc::Rc, sync::Arc}};
//! fn f(txns: Transactions) { let it = txns.wait_async(3); drop(it); drop(txns) }
//! ```
//! ```compile_fail,E0505
//! # use {nearside_txn::*, std::{rc::Rc, sync::Arc}};
//! fn f(txns: Transactions) { let it = txns.wait_async(3); drop(txns); drop(it) }
//! ```
//!
//! Any thread may run the hook.
//!
//! ```
//! # use {nearside_txn::*, std::{rc::Rc, sync::Arc}};
//! fn f(log: Arc<u8>) -> Builder<CommitLog> {
//!     CommitLog::builder().write_ahead(move |_| Ok(drop(log.clone())))
//! }
//! ```
//! ```compile_fail,E0277
//! # use {nearside_txn::*, std::{rc::Rc, sync::Arc}};
//! fn f(log: Rc<u8>) -> Builder<CommitLog> {
//!     CommitLog::builder().write_ahead(move |_| Ok(drop(log.clone())))
//! }
//! ```
//!
//! It may do so for as long as any snapshot lives.
//!
//! ```
//! # use {nearside_txn::*, std::{rc::Rc, sync::Arc}};
//! fn f<'a>(log: &'static u8) -> Builder<Transactions> {
//!     Transactions::builder().write_ahead(move |_| Ok(drop(*log)))
//! }
//! ```
//! ```compile_fail,E0521
//! # use {nearside_txn::*, std::{rc::Rc, sync::Arc}};
//! fn f<'a>(log: &'a u8) -> Builder<Transactions> {
//!     Transactions::builder().write_ahead(move |_| Ok(drop(*log)))
//! }
//! ```
