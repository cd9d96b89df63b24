//! Programs that must not compile, each beside a twin that does.

nearside_sync::compile_fail_tests! {
    a_map_is_sync_only_if_values_are_sync: E0277
    { type T = }
    accepts { u8 } refuses { std::cell::Cell<u8> }
    { ; fn check<X: Sync>() {} check::<nearside_map::LockMap<u8, T>>(); }

    a_map_is_sync_only_if_keys_are_send: E0277
    { type T = }
    accepts { u8 } refuses { std::sync::MutexGuard<'static, u8> }
    { ; fn check<X: Sync>() {} check::<nearside_map::LockSet<T>>(); }

    a_map_is_send_only_if_values_are_send: E0277
    { type T = }
    accepts { std::cell::Cell<u8> } refuses { std::rc::Rc<u8> }
    { ; fn check<X: Send>() {} check::<nearside_map::LockMap<u8, T>>(); }

    a_read_guard_is_send_only_if_the_value_is_sync: E0277
    { type T = }
    accepts { u8 } refuses { std::cell::Cell<u8> }
    { ; fn check<X: Send>() {} check::<nearside_map::mapref::one::Ref<'static, u8, T>>(); }

    a_write_guard_is_send_only_if_the_value_is_send: E0277
    { type T = }
    accepts { u8 } refuses { std::sync::MutexGuard<'static, u8> }
    { ; fn check<X: Send>() {} check::<nearside_map::mapref::one::RefMut<'static, u8, T>>(); }

    a_write_guard_is_send_only_if_the_key_is_sync: E0277
    { type T = }
    accepts { u8 } refuses { std::cell::Cell<u8> }
    { ; fn check<X: Send>() {} check::<nearside_map::mapref::one::RefMut<'static, T, u8>>(); }

    a_part_is_send_only_if_it_is_sync: E0277
    { type T = }
    accepts { u8 } refuses { std::cell::Cell<u8> }
    { ; fn check<X: Send>() {} check::<nearside_map::mapref::one::MappedRef<'static, u8, u8, T>>(); }

    an_iterator_is_send_only_if_the_map_is_sync: E0277
    { type T = }
    accepts { u8 } refuses { std::cell::Cell<u8> }
    { ; fn check<X: Send>() {} check::<nearside_map::iter::Iter<'static, u8, T>>(); }

    a_value_borrows_its_guard: E0505
    { let map = nearside_map::LockMap::from([(1, 1)]);
      let guard = map.get(&1).unwrap(); let value = guard.value(); }
    accepts {} refuses { drop(guard); }
    { assert_eq!(*value, 1); }

    a_guard_borrows_its_map: E0505
    { let map = nearside_map::LockMap::from([(1, 1)]); let guard = map.get(&1).unwrap(); }
    accepts {} refuses { drop(map); }
    { assert_eq!(*guard, 1); }

    a_part_cannot_escape_from_its_closure: E0521
    { let map = nearside_map::LockMap::from([(1, 1)]); let mut kept: Option<&u8> = None;
      let guard = map.get(&1).unwrap(); }
    accepts { guard.map(|value| { kept = Some(&0); value }); }
    refuses { guard.map(|value| { kept = Some(value); value }); }
    { assert!(kept.is_some()); }

    a_read_part_does_not_outlive_what_it_borrows: E0505
    { let (map, text) = (nearside_map::LockMap::from([(1, 1)]), String::from("x"));
      let lent = text.as_str();
      let part = map.get(&1).unwrap().map(|_| &*Box::leak(Box::new(lent))).map(|it| *it); }
    accepts {} refuses { drop(text); }
    { assert_eq!(&*part, "x"); }

    a_written_part_does_not_outlive_what_it_borrows: E0505
    { let (map, mut text) = (nearside_map::LockMap::from([(1, 1)]), String::from("x"));
      let lent = text.as_mut_str();
      let part = map.get_mut(&1).unwrap().map(|_| Box::leak(Box::new(lent))).map(|it| &mut **it); }
    accepts {} refuses { drop(text); }
    { assert_eq!(&*part, "x"); }

    a_map_is_invariant: E0597
    { let text = String::new(); let lent: &str = }
    accepts { "" } refuses { &text }
    { ; fn pair<'a>(_: &nearside_map::LockMap<u8, &'a str>, _: &'a str) {}
      pair(&<nearside_map::LockMap<u8, &'static str>>::new(), lent); }

    a_write_guard_is_invariant: E0597
    { let text = String::new(); let lent: &str = }
    accepts { "" } refuses { &text }
    { ; fn set<'a>(mut to: nearside_map::mapref::one::RefMut<'_, u8, &'a str>, it: &'a str) { *to = it; }
      let map = nearside_map::LockMap::<u8, &'static str>::new();
      set(map.entry(1).or_default(), lent); }

    a_written_part_is_invariant: E0597
    { let text = String::new(); let lent: &str = }
    accepts { "" } refuses { &text }
    { ; use nearside_map::mapref::one::MappedRefMut;
      fn set<'a, V>(mut to: MappedRefMut<'_, u8, V, &'a str>, it: &'a str) { *to = it; }
      let map = nearside_map::LockMap::<u8, (&'static str,)>::new();
      set(map.entry(1).or_default().map(|it| &mut it.0), lent); }

    a_map_does_not_outlive_what_it_borrows: E0505
    { let text = String::new(); let map = nearside_map::LockMap::from([(1, text.as_str())]); }
    accepts { drop(map); } refuses {}
    { drop(text); }
}
