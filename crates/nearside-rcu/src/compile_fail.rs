//! Programs that must not compile, each beside a twin that does.

nearside_sync::compile_fail_tests! {
    rcu_is_send_only_if_its_value_is_sync: E0277
    { type T = }
    accepts { u8 } refuses { std::cell::Cell<u8> }
    { ; fn check<X: Send>() {} check::<nearside_rcu::Rcu<T>>(); }

    rcu_is_sync_only_if_its_value_is_sync: E0277
    { type T = }
    accepts { u8 } refuses { std::cell::Cell<u8> }
    { ; fn check<X: Sync>() {} check::<nearside_rcu::Rcu<T>>(); }

    rcu_is_sync_only_if_its_value_is_send: E0277
    { type T = }
    accepts { u8 } refuses { std::sync::MutexGuard<'static, u8> }
    { ; fn check<X: Sync>() {} check::<nearside_rcu::Rcu<T>>(); }

    rcu_is_invariant: E0597
    { let text = String::new(); let lent: &str = }
    accepts { "" } refuses { &text }
    { ; fn pair<'a>(_: &nearside_rcu::Rcu<&'a str>, _: &'a str) {}
      pair(&<nearside_rcu::Rcu<&'static str>>::default(), lent); }

    rcu_stores_nothing_borrowed: E0597
    { let text = String::new(); let lent: &str = }
    accepts { "" } refuses { &text }
    { ; nearside_rcu::Rcu::new(lent).store(lent); }

    a_ref_borrows_its_rcu: E0505
    { let rcu = nearside_rcu::Rcu::new(1); let value = rcu.load(); }
    accepts {} refuses { drop(rcu); }
    { assert_eq!(*value, 1); }

    rcu_get_borrows_the_guard: E0505
    { let (rcu, guard) = (nearside_rcu::Rcu::new(1), nearside_rcu::pin());
      let value = rcu.get(&guard); }
    accepts {} refuses { drop(guard); }
    { assert_eq!(*value, 1); }

    rcu_get_borrows_the_container: E0505
    { let (rcu, guard) = (nearside_rcu::Rcu::new(1), nearside_rcu::pin());
      let value = rcu.get(&guard); }
    accepts {} refuses { drop(rcu); }
    { assert_eq!(*value, 1); }

    replicated_is_send_only_if_its_value_is_sync: E0277
    { type T = }
    accepts { u8 } refuses { std::cell::Cell<u8> }
    { ; fn check<X: Send>() {} check::<nearside_rcu::ReplicatedRcu<T>>(); }

    replicated_is_sync_only_if_its_value_is_sync: E0277
    { type T = }
    accepts { u8 } refuses { std::cell::Cell<u8> }
    { ; fn check<X: Sync>() {} check::<nearside_rcu::ReplicatedRcu<T>>(); }

    replicated_is_sync_only_if_its_value_is_send: E0277
    { type T = }
    accepts { u8 } refuses { std::sync::MutexGuard<'static, u8> }
    { ; fn check<X: Sync>() {} check::<nearside_rcu::ReplicatedRcu<T>>(); }

    replicated_is_invariant: E0597
    { let text = String::new(); let lent: &str = }
    accepts { "" } refuses { &text }
    { ; fn pair<'a>(_: &nearside_rcu::ReplicatedRcu<&'a str>, _: &'a str) {}
      pair(&<nearside_rcu::ReplicatedRcu<&'static str>>::default(), lent); }

    replicated_stores_nothing_borrowed: E0597
    { let text = String::new(); let lent: &str = }
    accepts { "" } refuses { &text }
    { ; nearside_rcu::ReplicatedRcu::new(lent).store(lent); }

    a_ref_borrows_its_replicated: E0505
    { let rcu = nearside_rcu::ReplicatedRcu::new(1); let value = rcu.load(); }
    accepts {} refuses { drop(rcu); }
    { assert_eq!(*value, 1); }

    replicated_get_borrows_the_guard: E0505
    { let (rcu, guard) = (nearside_rcu::ReplicatedRcu::new(1), nearside_rcu::pin());
      let value = rcu.get(&guard); }
    accepts {} refuses { drop(guard); }
    { assert_eq!(*value, 1); }

    replicated_get_borrows_the_container: E0505
    { let (rcu, guard) = (nearside_rcu::ReplicatedRcu::new(1), nearside_rcu::pin());
      let value = rcu.get(&guard); }
    accepts {} refuses { drop(rcu); }
    { assert_eq!(*value, 1); }

    a_guard_is_not_send: E0277
    { fn check<X: Send>() {} type T = }
    accepts { nearside_rcu::Reclaimer } refuses { nearside_rcu::Guard }
    { ; check::<T>(); }

    a_guard_is_not_sync: E0277
    { fn check<X: Sync>() {} type T = }
    accepts { nearside_rcu::Reclaimer } refuses { nearside_rcu::Guard }
    { ; check::<T>(); }

    a_ref_is_send_only_if_its_value_is_sync: E0277
    { type T = }
    accepts { std::sync::MutexGuard<'static, u8> } refuses { std::cell::Cell<u8> }
    { ; fn check<X: Send>() {} check::<nearside_rcu::Ref<T>>(); }

    a_ref_is_sync_only_if_its_value_is_sync: E0277
    { type T = }
    accepts { std::sync::MutexGuard<'static, u8> } refuses { std::cell::Cell<u8> }
    { ; fn check<X: Sync>() {} check::<nearside_rcu::Ref<T>>(); }

    a_projection_is_send_only_if_the_whole_is_sync: E0277
    { type T = }
    accepts { u8 } refuses { std::cell::Cell<u8> }
    { ; fn check<X: Send>() {} check::<nearside_rcu::Projection<T, u8>>(); }

    a_borrow_ends_with_its_ref: E0505
    { let rcu = nearside_rcu::Rcu::new(1); let held = rcu.load(); let value = &*held; }
    accepts {} refuses { drop(held); }
    { assert_eq!(*value, 1); }

    a_narrowed_ref_still_borrows: E0505
    { let rcu = nearside_rcu::Rcu::new((1, 2));
      let part = nearside_rcu::Ref::map(rcu.load(), |it| &it.0); }
    accepts {} refuses { drop(rcu); }
    { assert_eq!(*part, 1); }

    narrowing_lends_nothing_to_keep: E0521
    { let rcu = nearside_rcu::Rcu::new(1); let mut kept: Option<&u8> = None; }
    accepts { nearside_rcu::Ref::map(rcu.load(), |it| { kept = Some(&1); it }); }
    refuses { nearside_rcu::Ref::map(rcu.load(), |it| { kept = Some(it); it }); }
    {}

    only_what_is_send_is_deferred: E0277
    { let value = }
    accepts { std::sync::Arc::new(1) } refuses { std::rc::Rc::new(1) }
    { ; nearside_rcu::defer_drop(value); }

    nothing_borrowed_is_deferred: E0597
    { let text = String::new(); let lent: &str = }
    accepts { "" } refuses { &text }
    { ; nearside_rcu::defer_drop(lent); }
}
