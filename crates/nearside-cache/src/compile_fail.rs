//! Programs that must not compile, each beside a twin that does.

nearside_sync::compile_fail_tests! {
    a_ref_borrows_its_cache: E0505
    { let cache = nearside_cache::Cache::<u8, u8>::builder().max_entries(1).build().unwrap();
      let held = cache.get(&1); }
    accepts {} refuses { drop(cache); }
    { drop(held); }

    a_loaded_and_narrowed_ref_borrows_its_cache: E0505
    { let cache = nearside_cache::Cache::<u8, u8>::builder().max_entries(1).build().unwrap();
      let loaded = cache.get_or_load(&1, || Ok::<_, ()>(Some(1))).unwrap().unwrap();
      let held = nearside_cache::Ref::map(loaded, |value| value); }
    accepts {} refuses { drop(cache); }
    { drop(held); }

    an_entry_borrows_its_cache: E0505
    { let cache = nearside_cache::Cache::<u8, u8>::builder().max_entries(1).build().unwrap();
      let held = cache.iter().next(); }
    accepts {} refuses { drop(cache); }
    { drop(held); }

    a_guard_borrows_its_cache: E0505
    { let cache = nearside_cache::Cache::<u8, u8>::builder().max_entries(1).build().unwrap();
      let held = cache.withhold(&1); }
    accepts {} refuses { drop(cache); }
    { drop(held); }

    a_value_borrows_its_ref: E0505
    { let cache = nearside_cache::Cache::<u8, u8>::builder().max_entries(1).build().unwrap();
      let found = cache.get(&1).found(); let held = found.as_deref(); }
    accepts {} refuses { drop(found); }
    { assert!(held.is_none()); }

    a_ref_is_not_narrowed_to_a_local: E0597
    { let cache = nearside_cache::Cache::<u8, u8>::builder().max_entries(1).build().unwrap();
      let local = 1; let part: &u8 = }
    accepts { &1 } refuses { &local }
    { ; cache.get(&1).map(|value| nearside_cache::Ref::map(value, |_| part)); }

    a_ref_is_send_only_if_its_target_is_sync: E0277
    { type T = }
    accepts { u8 } refuses { std::cell::Cell<u8> }
    { ; fn check<X: Send>() {} check::<nearside_cache::Ref<'static, T>>(); }

    a_ref_is_sync_only_if_its_target_is: E0277
    { type T = }
    accepts { u8 } refuses { std::cell::Cell<u8> }
    { ; fn check<X: Sync>() {} check::<nearside_cache::Ref<'static, T>>(); }

    values_are_sync: E0277
    { type T = }
    accepts { u8 } refuses { std::cell::Cell<u8> }
    { ; _ = nearside_cache::Cache::<u8, T>::builder().max_entries(1).build(); }

    keys_are_send: E0277
    { type T = }
    accepts { u8 } refuses { std::marker::PhantomData<std::sync::MutexGuard<'static, u8>> }
    { ; _ = nearside_cache::Cache::<T, u8>::builder().max_entries(1).build(); }

    a_cache_stores_nothing_borrowed: E0597
    { let text = String::new(); let lent: &str = }
    accepts { "" } refuses { &text }
    { ; _ = nearside_cache::Cache::builder().max_entries(1).build().unwrap().insert(1, lent); }

    a_cache_is_invariant: E0308
    { type T = }
    accepts { fn(&u8) } refuses { fn(&'static u8) }
    { ; use nearside_cache::Cache;
      fn narrow(cache: &Cache<u8, fn(&u8)>) -> &Cache<u8, T> { cache } }

    a_cache_is_sync_only_if_its_hasher_is: E0277
    { type T = }
    accepts { u8 } refuses { std::cell::Cell<u8> }
    { ; fn check<X: Sync>() {} check::<nearside_cache::Cache<u8, u8, T>>(); }

    a_loaders_error_is_shared_among_threads: E0277
    { type T = }
    accepts { std::sync::Arc<u8> } refuses { std::rc::Rc<u8> }
    { ; let cache = nearside_cache::Cache::<u8, u8>::builder().max_entries(1).build().unwrap();
      _ = cache.get_or_load(&1, || Err(T::new(1))); }

    a_load_is_send_only_if_its_loader_is: E0277
    { type T = }
    accepts { std::sync::Arc<u8> } refuses { std::rc::Rc<u8> }
    { ; let cache = nearside_cache::Cache::<u8, u8>::builder().max_entries(1).build().unwrap();
      fn check(_: impl Send) {} let one = T::new(1);
      check(cache.get_or_load_async(&1, || async move { Err(*one) })); }
}
