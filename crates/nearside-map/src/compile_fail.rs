//! Programs that must not compile, each beside a twin that does.

nearside_sync::compile_fail_tests! {
    a_map_is_sync_only_if_entries_are_sync: E0277
    { type T = }
    accepts { u8 } refuses { std::cell::Cell<u8> }
    { ; fn check<X: Sync>() {} check::<nearside_map::HashMap<u8, T>>(); }

    a_map_is_send_only_if_entries_are_send: E0277
    { type T = }
    accepts { u8 } refuses { std::sync::MutexGuard<'static, u8> }
    { ; fn check<X: Send>() {} check::<nearside_map::HashMap<u8, T>>(); }

    a_map_is_invariant: E0597
    { let text = String::new(); let lent: &str = }
    accepts { "" } refuses { &text }
    { ; fn pair<'a>(_: &nearside_map::HashMap<u8, &'a str>, _: &'a str) {}
      pair(&<nearside_map::HashMap<u8, &'static str>>::default(), lent); }

    a_map_stores_nothing_borrowed: E0597
    { let text = String::new(); let lent: &str = }
    accepts { "" } refuses { &text }
    { ; nearside_map::HashMap::new().insert(1, lent); }

    the_view_of_a_map_is_not_send: E0277
    { fn check<X: Send>() {} type T = }
    accepts { nearside_map::HashMap<u8, u8> } refuses { nearside_map::HashMapRef<'static, u8, u8> }
    { ; check::<T>(); }

    a_ref_borrows_a_map: E0505
    { let map = nearside_map::HashMap::from([(1, 1)]); let value = map.get(&1).unwrap(); }
    accepts {} refuses { drop(map); }
    { assert_eq!(*value, 1); }

    a_lookup_borrows_the_view_of_a_map: E0505
    { let map = nearside_map::HashMap::from([(1, 1)]);
      let view = map.pin(); let value = view.get(&1); }
    accepts {} refuses { drop(view); }
    { assert_eq!(value, Some(&1)); }

    an_iterator_borrows_the_view_of_a_map: E0505
    { let map = nearside_map::HashMap::from([(1, 1)]);
      let view = map.pin(); let entries = view.iter(); }
    accepts {} refuses { drop(view); }
    { assert_eq!(entries.count(), 1); }

    an_iterator_borrows_a_map: E0505
    { let map = nearside_map::HashMap::from([(1, 1)]); let entries = map.iter(); }
    accepts {} refuses { drop(map); }
    { assert_eq!(entries.count(), 1); }

    a_set_is_sync_only_if_entries_are_sync: E0277
    { type T = }
    accepts { u8 } refuses { std::cell::Cell<u8> }
    { ; fn check<X: Sync>() {} check::<nearside_map::HashSet<T>>(); }

    a_set_is_send_only_if_entries_are_send: E0277
    { type T = }
    accepts { u8 } refuses { std::sync::MutexGuard<'static, u8> }
    { ; fn check<X: Send>() {} check::<nearside_map::HashSet<T>>(); }

    a_set_is_invariant: E0597
    { let text = String::new(); let lent: &str = }
    accepts { "" } refuses { &text }
    { ; fn pair<'a>(_: &nearside_map::HashSet<&'a str>, _: &'a str) {}
      pair(&<nearside_map::HashSet<&'static str>>::default(), lent); }

    a_set_stores_nothing_borrowed: E0597
    { let text = String::new(); let lent: &str = }
    accepts { "" } refuses { &text }
    { ; nearside_map::HashSet::new().insert(lent); }

    the_view_of_a_set_is_not_send: E0277
    { fn check<X: Send>() {} type T = }
    accepts { nearside_map::HashSet<u8> } refuses { nearside_map::HashSetRef<'static, u8> }
    { ; check::<T>(); }

    a_ref_borrows_a_set: E0505
    { let map = nearside_map::HashSet::from([1]); let value = map.get(&1).unwrap(); }
    accepts {} refuses { drop(map); }
    { assert_eq!(*value, 1); }

    a_lookup_borrows_the_view_of_a_set: E0505
    { let map = nearside_map::HashSet::from([1]); let view = map.pin(); let value = view.get(&1); }
    accepts {} refuses { drop(view); }
    { assert_eq!(value, Some(&1)); }

    an_iterator_borrows_the_view_of_a_set: E0505
    { let map = nearside_map::HashSet::from([1]); let view = map.pin(); let entries = view.iter(); }
    accepts {} refuses { drop(view); }
    { assert_eq!(entries.count(), 1); }

    an_iterator_borrows_a_set: E0505
    { let map = nearside_map::HashSet::from([1]); let entries = map.iter(); }
    accepts {} refuses { drop(map); }
    { assert_eq!(entries.count(), 1); }

    a_replicated_map_is_sync_only_if_entries_are_sync: E0277
    { type T = }
    accepts { u8 } refuses { std::cell::Cell<u8> }
    { ; fn check<X: Sync>() {} check::<nearside_map::ReplicatedMap<u8, T>>(); }

    a_replicated_map_is_send_only_if_entries_are_send: E0277
    { type T = }
    accepts { u8 } refuses { std::sync::MutexGuard<'static, u8> }
    { ; fn check<X: Send>() {} check::<nearside_map::ReplicatedMap<u8, T>>(); }

    a_replicated_map_is_invariant: E0597
    { let text = String::new(); let lent: &str = }
    accepts { "" } refuses { &text }
    { ; fn pair<'a>(_: &nearside_map::ReplicatedMap<u8, &'a str>, _: &'a str) {}
      pair(&<nearside_map::ReplicatedMap<u8, &'static str>>::default(), lent); }

    a_replicated_map_stores_nothing_borrowed: E0597
    { let text = String::new(); let lent: &str = }
    accepts { "" } refuses { &text }
    { ; nearside_map::ReplicatedMap::new().insert(1, lent); }

    the_view_of_a_replicated_map_is_not_send: E0277
    { fn check<X: Send>() {} type T = }
    accepts { nearside_map::ReplicatedMap<u8, u8> }
    refuses { nearside_map::ReplicatedMapRef<'static, u8, u8> }
    { ; check::<T>(); }

    a_ref_borrows_a_replicated_map: E0505
    { let map = nearside_map::ReplicatedMap::from([(1, 1)]); let value = map.get(&1).unwrap(); }
    accepts {} refuses { drop(map); }
    { assert_eq!(*value, 1); }

    a_lookup_borrows_the_view_of_a_replicated_map: E0505
    { let map = nearside_map::ReplicatedMap::from([(1, 1)]);
      let view = map.pin(); let value = view.get(&1); }
    accepts {} refuses { drop(view); }
    { assert_eq!(value, Some(&1)); }

    an_iterator_borrows_the_view_of_a_replicated_map: E0505
    { let map = nearside_map::ReplicatedMap::from([(1, 1)]);
      let view = map.pin(); let entries = view.iter(); }
    accepts {} refuses { drop(view); }
    { assert_eq!(entries.count(), 1); }

    an_iterator_borrows_a_replicated_map: E0505
    { let map = nearside_map::ReplicatedMap::from([(1, 1)]); let entries = map.iter(); }
    accepts {} refuses { drop(map); }
    { assert_eq!(entries.count(), 1); }

    a_map_is_sync_only_if_entries_are_send: E0277
    { type T = }
    accepts { u8 } refuses { std::sync::MutexGuard<'static, u8> }
    { ; fn check<X: Sync>() {} check::<nearside_map::HashMap<T, u8>>(); }

    a_map_is_sync_only_if_its_hasher_is: E0277
    { type T = }
    accepts { u8 } refuses { std::cell::Cell<u8> }
    { ; fn check<X: Sync>() {} check::<nearside_map::HashMap<u8, u8, T>>(); }

    a_view_is_not_sync: E0277
    { fn check<X: Sync>() {} type T = }
    accepts { nearside_map::HashMap<u8, u8> } refuses { nearside_map::HashMapRef<'static, u8, u8> }
    { ; check::<T>(); }

    the_iterator_of_a_view_is_send_only_if_entries_are_sync: E0277
    { fn check<X: Send>() {} type T = }
    accepts { u8 } refuses { std::cell::Cell<u8> }
    { ; check::<nearside_map::map::Iter<'static, u8, T>>(); }

    an_iterator_is_send_only_if_the_hasher_is_sync: E0277
    { fn check<X: Send>() {} type T = }
    accepts { u8 } refuses { std::cell::Cell<u8> }
    { ; check::<nearside_map::map::Refs<'static, u8, u8, T>>(); }

    only_an_owned_view_is_send: E0277
    { fn check(_: impl Send + Sync) {} let map = nearside_map::HashMap::<u8, u8>::new(); }
    accepts { check(map.pin_owned()); } refuses { check(map.pin()); } {}

    a_guarded_map_is_not_made_for_borrowed_values: E0597
    { let text = String::new(); let lent: &str = }
    accepts { "" } refuses { &text }
    { ; let map = nearside_map::guarded::HashMap::new(); map.insert(1, lent, &map.guard()); }

    nor_is_a_map_of_them_borrowed_as_one: E0597
    { let text = String::new(); let lent: &str = }
    accepts { "" } refuses { &text }
    { ; let map = nearside_map::HashMap::new(); map.guarded().insert(1, lent, &map.guard()); }

    a_guard_borrows_its_map: E0505
    { let map = nearside_map::guarded::HashMap::from([(1, 1)]);
      let guard = map.owned_guard(); let value = map.get(&1, &guard); }
    accepts {} refuses { drop(map); }
    { assert_eq!(value, Some(&1)); }

    a_lookup_borrows_its_guard: E0502
    { let map = nearside_map::guarded::HashMap::from([(1, 1)]);
      let mut guard = map.guard(); let value = map.get(&1, &guard); }
    accepts {} refuses { guard.refresh(); }
    { assert_eq!(value, Some(&1)); }

    a_view_borrows_its_map: E0505
    { let map = nearside_map::HashMap::from([(1, 1)]); let view = map.pin(); }
    accepts {} refuses { drop(map); }
    { assert_eq!(view.len(), 1); }

    a_removed_value_borrows_the_view: E0505
    { let map = nearside_map::HashMap::from([(1, 1)]);
      let view = map.pin(); let value = view.remove(&1); }
    accepts {} refuses { drop(view); }
    { assert_eq!(value, Some(&1)); }

    get_many_borrows_the_view: E0505
    { let map = nearside_map::HashMap::from([(1, 1)]);
      let view = map.pin(); let values = Vec::from_iter(view.get_many([&1])); }
    accepts {} refuses { drop(view); }
    { assert_eq!(values, [Some(&1)]); }

    what_compute_lends_borrows_the_view: E0505
    { let map = nearside_map::HashMap::from([(1, 1)]); let view = map.pin(); let mut seen = None;
      view.compute(1, |entry| { seen = entry; nearside_map::Operation::Abort(()) }); }
    accepts {} refuses { drop(view); }
    { assert_eq!(seen, Some((&1, &1))); }

    a_word_map_is_invariant: E0597
    { let text = String::new(); let lent: &str = }
    accepts { "" } refuses { &text }
    { ; fn pair<'a>(_: &nearside_map::WordMap<u8, &'a str>, _: &'a str) {}
      pair(&<nearside_map::WordMap<u8, &'static str>>::default(), lent); }

    an_iterator_borrows_a_word_map: E0505
    { let map = nearside_map::WordMap::from([(1u8, 1u8)]); let entries = map.iter(); }
    accepts {} refuses { drop(map); }
    { assert_eq!(entries.count(), 1); }
}
