//! Programs that must not compile, each beside a twin that does.

nearside_sync::compile_fail_tests! {
    a_transaction_ends_once: E0382
    { let mut txn = nearside_txn::Transactions::in_memory().begin().unwrap(); }
    accepts {} refuses { txn.commit().unwrap(); }
    { txn.abort(); }

    a_prepared_transaction_is_decided_once: E0382
    { let txn = nearside_txn::Transactions::in_memory().begin().unwrap().prepare().unwrap(); }
    accepts {} refuses { txn.abort().unwrap(); }
    { txn.commit().unwrap(); }

    a_savepoint_is_rolled_back_once: E0382
    { let mut txn = nearside_txn::Transactions::in_memory().begin().unwrap();
      let point = txn.savepoint().unwrap(); }
    accepts {} refuses { _ = txn.rollback_to(point); }
    { txn.rollback_to(point).unwrap(); }

    a_shared_transaction_makes_no_savepoint: E0596
    { let mut txn = nearside_txn::Transactions::in_memory().begin().unwrap();
      let lent = }
    accepts { &mut txn } refuses { &txn }
    { ; lent.savepoint().unwrap(); }

    a_wait_borrows_its_transactions: E0505
    { let txns = nearside_txn::Transactions::in_memory(); let held = txns.wait_async(3); }
    accepts {} refuses { drop(txns); }
    { drop(held); }

    the_hook_is_shared_among_threads: E0277
    { type T = }
    accepts { std::sync::Arc<u8> } refuses { std::rc::Rc<u8> }
    { ; let log = T::new(1);
      _ = nearside_txn::CommitLog::builder().write_ahead(move |_| Ok(drop(log.clone()))); }

    the_hook_borrows_nothing: E0597
    { let text = String::new(); let lent: &str = }
    accepts { "" } refuses { &text }
    { ; _ = nearside_txn::Transactions::builder().write_ahead(move |_| Ok(drop(lent.len()))); }
}
