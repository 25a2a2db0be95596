//! Every kernel of the suite is emulated at a small size, and must give what the host works out.
#![cfg(test)]

mod bench;

/// Makes a test of each check, which is named after its kernel, and lists the kernels.
macro_rules! checks {
    ($($kernel:ident),* $(,)?) => {
        pub const CHECKED: &[&str] = &[$(stringify!($kernel)),*];

        mod agrees_with_the_host {
            $(#[test]
            fn $kernel() {
                super::$kernel(&mut crate::bench::Bench::new(stringify!($kernel)));
            })*
        }
    };
}

mod matmul;
mod memory;
mod scientific;
#[path = "../../../ptx/tests/shared/mod.rs"]
mod shared;
mod transformer;

use std::collections::BTreeSet;

#[test]
fn every_kernel_that_is_launched_has_a_check() {
    let cases = picojoule_predict::suite::cases().unwrap();
    let launched: BTreeSet<_> = cases.iter().map(|case| case.kernel.as_str()).collect();
    let checked = [matmul::CHECKED, memory::CHECKED, scientific::CHECKED, transformer::CHECKED].concat();
    assert_eq!(launched, checked.into_iter().collect());
}
