//! Joins the kernels that the readings cannot tell apart.
//!
//! If two kernels always run together, whatever the prior takes from one it gives to the other. Its hold on their sum
//! cancels, and that is how they are found.

use crate::posterior::{Posterior, Share};

/// A kernel with less of another's time than this does not make a group of that one.
const LEAST_COMPANION_SHARE: f64 = 0.01;
/// Of the smaller hold, the share that must cancel.
const LEAST_CANCELLED_SHARE: f64 = 0.5;

pub struct Group {
    /// Places among the model's kernels.
    pub kernels: Vec<usize>,
    pub share: Share,
    pub is_known: bool,
}

impl Group {
    fn take_in(&mut self, other: Self, posterior: &Posterior) {
        self.kernels.extend(other.kernels);
        self.share.add(&other.share);
        self.is_known = posterior.is_known(&self.share);
    }
}

/// The joules by which the prior's hold on two groups shrinks if they are joined, if that is a reason to join them.
fn gain_j(host: &Group, guest: &Group) -> Option<f64> {
    let is_slight = guest.share.time_s() < LEAST_COMPANION_SHARE * host.share.time_s();
    if guest.is_known || (host.is_known && host.kernels.len() == 1 && is_slight) {
        return None;
    }
    let holds = host.share.holds_j.iter().zip(&guest.share.holds_j);
    let cancelled_j: f64 = holds.map(|(own, other)| own.abs() + other.abs() - (own + other).abs()).sum();
    // A group that is known already must itself become surer.
    let least_j = if host.is_known { (1.0 + LEAST_CANCELLED_SHARE) * guest.share.hold_j() } else { 0.0 };
    Some(cancelled_j).filter(|cancelled_j| *cancelled_j > least_j)
}

/// The groups that are known, and then one of all other kernels, if there are any.
pub fn groups(kernels: Vec<Share>, posterior: &Posterior) -> Vec<Group> {
    let alone = |(at, share): (usize, Share)| Group { kernels: vec![at], is_known: posterior.is_known(&share), share };
    let mut groups: Vec<Group> = kernels.into_iter().enumerate().map(alone).collect();
    loop {
        let pairs = (0..groups.len()).flat_map(|host| (0..groups.len()).map(move |guest| [host, guest]));
        let gains = pairs.filter(|[host, guest]| host != guest).filter_map(|pair| {
            let [host, guest] = pair.map(|at| &groups[at]);
            Some((gain_j(host, guest)? / (host.share.hold_j() * guest.share.hold_j()).sqrt(), pair))
        });
        let Some((_, [host, guest])) = gains.max_by(|a, b| a.0.total_cmp(&b.0)) else { break };
        let joining = groups.remove(guest);
        groups[host - usize::from(guest < host)].take_in(joining, posterior);
    }
    let (mut known, unknown): (Vec<Group>, Vec<Group>) = groups.into_iter().partition(|group| group.is_known);
    known.extend(unknown.into_iter().reduce(|mut rest, group| {
        rest.take_in(group, posterior);
        rest
    }));
    known
}
