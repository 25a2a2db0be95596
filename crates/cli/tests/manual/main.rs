//! Holds the manual against the product. `PICOJOULE_REWRITE_MANUAL=1` renews the shown output and the generated lists.
#![cfg(test)]

mod columns;
mod commands;
mod guides;
mod links;
mod page;
mod shown;
