//! Programs that must not compile, each beside a twin that does.

nearside_sync::compile_fail_tests! {
    per_node_is_send_only_if_its_values_are: E0277
    { type T = }
    accepts { std::cell::Cell<u8> } refuses { std::sync::MutexGuard<'static, u8> }
    { ; fn check<X: Send>() {} check::<nearside_numa::PerNode<T>>(); }

    per_node_is_sync_only_if_its_values_are: E0277
    { type T = }
    accepts { std::sync::MutexGuard<'static, u8> } refuses { std::cell::Cell<u8> }
    { ; fn check<X: Sync>() {} check::<nearside_numa::PerNode<T>>(); }

    entered_stays_on_its_thread: E0277
    { fn check<X: Send>() {} type T = }
    accepts { nearside_numa::Topology } refuses { nearside_numa::Entered }
    { ; check::<T>(); }

    a_value_borrows_per_node: E0505
    { let values = nearside_numa::PerNode::new(|node| node); let value = values.local(); }
    accepts {} refuses { drop(values); }
    { let _ = *value + 1; }

    per_node_is_dropped_before_what_it_borrows: E0597
    {}
    accepts { let text; let _values; } refuses { let _values; let text; }
    { text = String::new(); _values = nearside_numa::PerNode::new(|_| &text); }

    bytes_borrow_their_buffer: E0505
    { let buffer = nearside_numa::Buffer::zeroed(1, Default::default()).unwrap();
      let bytes = &buffer[..]; }
    accepts {} refuses { drop(buffer); }
    { assert_eq!(bytes, [0]); }
}
