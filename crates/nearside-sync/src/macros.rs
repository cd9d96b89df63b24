//! Declarations that are constant with std and made anew for each execution with loom, and the
//! form of the other crates' compile-fail tests.

/// Declares a function that is `const` except under loom, whose constructors are not.
#[macro_export]
macro_rules! const_unless_loom {
    ($(#[$attr:meta])* $vis:vis fn $($rest:tt)*) => {
        #[cfg(not(loom))]
        $(#[$attr])* $vis const fn $($rest)*
        #[cfg(loom)]
        $(#[$attr])* $vis fn $($rest)*
    };
}

/// Declares thread-locals with constant initialisers: `static NAME: Type = const { .. };`.
///
/// Under loom they belong to the model's threads, and all of a thread's locals are gone by the
/// time the first of their destructors runs: use `try_with` there.
#[macro_export]
macro_rules! thread_local {
    ($($(#[$attr:meta])* $vis:vis static $name:ident: $ty:ty = const $init:block;)+) => {$(
        #[cfg(not(any(loom, nearside_lines)))]
        $crate::imp::thread_local!($(#[$attr])* $vis static $name: $ty = const $init);
        #[cfg(loom)]
        $crate::imp::thread_local!(#[allow(unused_braces)] $(#[$attr])* $vis static $name: $ty = $init);
        #[cfg(nearside_lines)]
        $(#[$attr])* $vis static $name: $crate::lines::LocalKey<$ty> = {
            ::std::thread_local!(static REAL: $ty = const $init);
            $crate::lines::LocalKey::new(|| const $init, &REAL)
        };
    )+};
}

/// Declares a `static`. Under loom it is made on first use in each execution, and dropped when
/// the model's closure returns, which is before any thread-local destructor of the main thread.
#[macro_export]
macro_rules! global {
    ($(#[$attr:meta])* static $name:ident: $ty:ty = $init:expr;) => {
        #[cfg(not(loom))]
        $(#[$attr])* static $name: $ty = $init;
        #[cfg(loom)]
        $crate::imp::lazy_static! { $(#[$attr])* static ref $name: $ty = $init; }
    };
}

/// Declares pairs of doctests that differ in one place, as
/// `name: ERROR { before } accepts { tokens } refuses { tokens } { after }`.
///
/// Stable rustdoc ignores error codes, so the twin that runs is what shows that the other fails to
/// compile for the intended reason. With `RUSTC_BOOTSTRAP=1`, rustdoc checks the code too.
#[macro_export]
macro_rules! compile_fail_tests {
    ($(
        $name:ident: $error:ident
        { $($before:tt)* } accepts { $($good:tt)* } refuses { $($bad:tt)* } { $($after:tt)* }
    )*) => {$(
        mod $name {
            #[doc = concat!("```\n", stringify!($($before)* $($good)* $($after)*), "\n```")]
            mod accepted {}

            #[doc = concat!("```compile_fail,", stringify!($error), "\n")]
            #[doc = concat!(stringify!($($before)* $($bad)* $($after)*), "\n```")]
            mod refused {}
        }
    )*};
}
